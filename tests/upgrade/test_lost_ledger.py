"""With no ledger, DeepTutor's copy is imported once and whole. An older ledger harms nothing there."""

import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.state.learners import learners_with_a_ledger
from tests.support.anki import Anki
from tests.support.client import over_http
from tests.support.entries import entry_of, questions_in
from tests.support.ledger import delivered, rows
from tests.support.material import imported
from tests.support.relay import Exchange, down, relay_to
from tests.support.study import TALK, cards, finish, fronts
from tests.support.upgrades import (
    READS,
    WHOLE_LESSON,
    assert_unchanged,
    copy_in,
    deck_with_pictures,
    everything_read,
    media_named_in,
    media_names,
)

ALL_READS = READS | {"list_cards": {}, "get_study_history": {"session_id": "chat-1"}}
# This needs each review, and the copy has only their outcome.
NOT_COPIED = ("recall_by_week",)
ITEMS = "SELECT id, front, back, tags, is_suspended, schedule, due_at FROM items WHERE deleted_at IS NULL ORDER BY id"


@pytest.fixture
def service(serve, signed_in, deeptutor, make_settings, new_workspace, api, state):
    """`service.add(name)` makes a learner and gives their API. `service.start()` gives a client for each learner."""
    keys = {}
    clients = ExitStack()

    def add(name):
        workspace = new_workspace()
        keys[name] = Administration(make_settings()).add(name, workspace=workspace)
        return api.within(workspace).after_deliveries_of(state)

    def start():
        url = serve(**signed_in | {"DEEPTUTOR_BASE_URL": relay.url}, DEEPTUTOR_MCP_RATE_LIMIT=0).base_url
        clients.callback(serve.stop)
        opened = [clients.enter_context(over_http(f"{url}/mcp", key)) for key in keys.values()]
        for client in opened:
            client.url = f"{url}/mcp"
        return opened

    def stop():
        delivered(state)
        clients.close()

    with relay_to(deeptutor.url) as relay, clients:
        yield SimpleNamespace(add=add, start=start, stop=stop, relay=relay)


def study(pupil):
    pupil.write("set_study_goal", subject="Spanish", goal="Order a meal", deadline="2040-01-01")
    pupil.write("log_benchmark", measures=[{"name": "Words", "value": 40}])
    pupil.write("finish_session", **WHOLE_LESSON, session_id="chat-1")
    pupil.write("log_cards", cards=[{"front": "cinco", "back": "five", "example": "e.g.", "tags": ["number"]}])
    pupil.write("edit_card", card="dos", suspended=True)
    pupil.write("edit_subject", subject="Spanish", name="Español")


def test_a_lost_state_folder_is_rebuilt_whole_and_nothing_is_sent_again(service, state):
    api = service.add("pupil")
    (pupil,) = service.start()
    study(pupil)
    pupil.write("log_cards", cards=cards("deleted"))
    finish(pupil, 2, session_id="private", transcript=TALK, new_cards=cards("secret"))
    finish(pupil, 3, subject="Latin", new_cards=cards("amo"))
    delivered(state)
    pupil.write("edit_card", subject="Español", card="deleted", delete=True)
    pupil.write("forget_session", session_id="private")
    pupil.write("edit_subject", subject="Latin", archived=True)
    pupil.write("edit_subject", subject="Latin", delete=True)
    read_before = everything_read(pupil, ALL_READS, NOT_COPIED, subject="Spanish")
    service.stop()
    items_before = rows(state, ITEMS)
    copy_before = copy_in(api)

    shutil.rmtree(state / "learners")
    (pupil,) = service.start()
    assert_unchanged(everything_read(pupil, ALL_READS, NOT_COPIED, subject="Spanish"), read_before)
    assert rows(state, ITEMS) == items_before
    assert rows(state, "SELECT name FROM subjects") == [("Español",)]
    assert copy_in(api) == copy_before
    service.stop()

    paths = []
    service.relay.behave = lambda exchange: paths.append(exchange.path) or exchange.pass_on()
    (pupil,) = service.start()
    assert pupil.call("list_cards")["total"] == 6
    assert [path for path in paths if "/api/notebooks" in path or "/api/sessions/" in path] == []


def test_the_cards_in_focus_come_back(service, state):
    service.add("pupil")
    (pupil,) = service.start()
    pupil.write("log_cards", cards=cards(*(f"word {letter}" for letter in "abcdefghijkl")))
    pupil.write("update_focus", practise_next=["word l", "word k"])
    in_focus = sorted(fronts(pupil.call("start_session")["plan"]["focus"]))
    assert "word l" in in_focus
    service.stop()

    shutil.rmtree(state / "learners")
    (pupil,) = service.start()
    assert sorted(fronts(pupil.call("start_session")["plan"]["focus"])) == in_focus


@pytest.mark.slow
@pytest.mark.parametrize("stops_at", ["/question-notebook/entries", "/api/sessions/"])
def test_an_import_that_was_cut_off_goes_on_and_joins_what_was_saved_meanwhile(service, state, serve, stops_at):
    api = service.add("pupil")
    (pupil,) = service.start()
    study(pupil)
    service.stop()
    items_before = rows(state, ITEMS)

    shutil.rmtree(state / "learners")
    service.relay.behave = lambda exchange: down(exchange) if stops_at in exchange.path else exchange.pass_on()
    (pupil,) = service.start()
    assert pupil.call("list_cards", subject="Español")["not_counted_yet"]
    pupil.write("log_cards", subject="Español", cards=cards("nuevo"))
    service.relay.behave = Exchange.pass_on
    assert questions_in(api) == sorted(["nuevo", *(front for _, front, *_ in items_before)])
    assert [row for row in rows(state, ITEMS) if row[1] != "nuevo"] == items_before
    assert "Line 3" in str(pupil.call("get_study_history", session_id="chat-1"))
    assert list(copy_in(api)["records"]) == ["Español"]


@pytest.mark.slow
def test_what_is_saved_before_deeptutor_answers_joins_its_subject(service, state):
    api = service.add("pupil")
    (pupil,) = service.start()
    study(pupil)
    service.stop()

    shutil.rmtree(state / "learners")
    service.relay.behave = down
    (pupil,) = service.start()
    finish(pupil, 2, subject="Spanish", new_cards=cards("uno", "nuevo"))
    service.relay.behave = Exchange.pass_on
    assert [questions_in(api).count(front) for front in ("uno", "nuevo")] == [1, 1]
    assert list(copy_in(api)["records"]) == ["Español"]
    briefing = pupil.call("start_session", subject="Español")
    assert briefing["sessions_finished"] == 2
    assert briefing["recent_debriefs"][0]["debrief"] == "Debrief 2"


@pytest.mark.slow
def test_learners_who_call_in_another_order_keep_their_own_media(service, state, tmp_path):
    def deck_of(word):
        return deck_with_pictures(Anki(tmp_path / word), word)

    apis = [service.add("first"), service.add("second")]
    for client, word in zip(service.start(), ("one", "two"), strict=True):
        imported(client, deck_of(word), "a.apkg", subject="Words")
    service.stop()
    for file in state.glob("learners/*/*/*/ledger.sqlite3*"):
        file.unlink()

    first, second = service.start()
    imported(second, deck_of("three"), "a.apkg", subject="Words")
    imported(first, b"plain,words\n", "a.csv", subject="Words")
    media = {each.workspace: media_names(each.media_folder) for each in learners_with_a_ledger(state)}
    assert media == {api.workspace: media_named_in(api) for api in apis}
    assert [len(media[api.workspace]) for api in apis] == [1, 2]


@pytest.mark.slow
def test_an_older_backup_of_the_ledger_harms_nothing_in_deeptutor(service, state, manage):
    api = service.add("pupil")
    (pupil,) = service.start()
    study(pupil)
    delivered(state)
    backup = manage("backup", "saved.tar.gz")
    pupil.write("edit_card", card="uno", back="one")
    pupil.write("review_card", card="cinco", result="missed")
    finish(pupil, 2, transcript=TALK, new_cards=cards("later"))
    service.stop()
    newer = copy_in(api)

    manage("restore", backup)
    (pupil,) = service.start()
    assert pupil.call("get_progress")["cards"]["total"] == 5
    pupil.write("log_cards", cards=cards("after the restore"))
    pupil.call("get_progress")
    now = copy_in(api)
    assert now["records"] == newer["records"]
    assert now["chats"] == newer["chats"]
    assert questions_in(api) == sorted(["after the restore", *(row["question"] for row in newer["entries"])])
    assert entry_of(api, "uno")["correct_answer"] == "one"
    assert entry_of(api, "cinco")["practice"]["review_count"] == 1


@pytest.mark.slow
def test_a_backup_that_is_restored_twice_is_not_taken_for_another_installation(service, state, manage):
    api = service.add("pupil")
    (pupil,) = service.start()
    pupil.write("log_cards", cards=cards("uno"))
    delivered(state)
    backup = manage("backup", "saved.tar.gz")
    for back in ("first", "second"):
        pupil.write("edit_card", card="uno", back=back)
        delivered(state)
        service.stop()
        manage("restore", backup)
        (pupil,) = service.start()
        pupil.call("get_progress")
    pupil.write("edit_card", card="uno", back="third")
    delivered(state, seconds=20)
    assert entry_of(api, "uno")["correct_answer"] == "third"


def test_a_review_that_was_undelivered_at_the_backup_is_not_sent_again(service, state, manage):
    api = service.add("pupil")
    (pupil,) = service.start()
    pupil.write("log_cards", cards=cards("uno"))
    delivered(state)
    service.relay.behave = down
    pupil.write("review_card", card="uno", result="missed")
    backup = manage("backup", "saved.tar.gz")
    service.relay.behave = Exchange.pass_on
    pupil.call("get_progress")
    service.stop()

    manage("restore", backup)
    service.start()
    assert entry_of(api, "uno")["practice"]["review_count"] == 1
    assert rows(state, "SELECT source FROM reviews") == [("chat",)]
