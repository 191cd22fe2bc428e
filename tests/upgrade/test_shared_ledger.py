"""The state folder of release 0.3, with one ledger for everybody, as that release really wrote it."""

import json
import os
import shutil
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from deeptutor_mcp.state.learners import learners_with_a_ledger
from deeptutor_mcp.study.ledger.database import LedgerFile
from deeptutor_mcp.study.ledger.items import ITEMS
from deeptutor_mcp.study.ledger.reviews import reviews_of
from deeptutor_mcp.study.scheduler import replay
from deeptutor_mcp.upgrade.state_folder import upgrade_state_folder
from tests.support.anki import Anki
from tests.support.checks import answered, choice, grader_of, objective, verdicts
from tests.support.client import over_http
from tests.support.deeptutor import PASSWORD, DeepTutorApi, points_of
from tests.support.entries import categories_in, entry_of, questions_in
from tests.support.ledger import delivered, rows
from tests.support.material import imported, linked
from tests.support.relay import Exchange, down, relay_to
from tests.support.released import THIRD, earlier_command, earlier_service
from tests.support.study import MISTAKE, TALK, cards, finish
from tests.support.upgrades import (
    WHOLE_LESSON,
    assert_unchanged,
    copy_in,
    deck_with_pictures,
    everything_read,
    kill_the_upgrade_at_each_step,
    media_named_in,
    media_names,
)

pytestmark = pytest.mark.slow

LEDGER_READS = {"list_cards": {"limit": 50}, "get_study_history": {}, "get_due_cards": {"show_answers": True}}
# Release 0.3 told the model about its undelivered writes.
ABOUT_THE_OUTAGE = ("notice", "missing", "undelivered_writes")


def lose_the_answer_to_a_review(relay):
    """DeepTutor takes the next review, and goes away before it has answered."""

    def behave(exchange):
        if exchange.path.partition("?")[0].endswith("/review"):
            exchange.forward()
            relay.behave = down
            down(exchange)
        else:
            exchange.pass_on()

    relay.behave = behave


def study_while_deeptutor_is_up(old):
    pupil = old.clients["pupil"]
    old.path = old.apis["pupil"].new_path()
    pupil.write("set_study_goal", subject="Spanish", goal="Order a meal", path_id=old.path["path_id"])
    pupil.write("finish_session", **WHOLE_LESSON, session_id="chat-1")
    pupil.write("log_cards", cards=cards("cinco", "gone", "binned"))
    pupil.write("edit_card", card="binned", delete=True)
    finish(pupil, 2, session_id="private", transcript=TALK, new_cards=cards("secret"))
    old.check_id = pupil.write("start_check", questions=[choice(n) for n in (1, 2, 3)], title="Mock")["check_id"]
    pupil.write("answer_check", check_id=old.check_id, answers=answered("3"))
    voided = pupil.write("start_check", questions=[choice(7, "Integrals")])
    old.voided_id = voided["check_id"]
    pupil.write("answer_check", check_id=old.voided_id, answers=answered("9"))
    finish(pupil, 3, subject="Espagnol", session_id="misfiled", new_cards=cards("ocho"))
    old.anki = Anki(old.folder / "anki")
    imported(old.clients["other"], deck_with_pictures(old.anki, "both", "Hund"), "a.apkg", subject="German")
    deck = deck_with_pictures(Anki(old.folder / "other anki"), "both", "chat")
    imported(old.clients["ana"], deck, "a.apkg", subject="French")
    old.apis["other"].new_question()
    old.settled_reads = everything_read(old.clients["other"])


def study_while_deeptutor_is_down(old):
    pupil = old.clients["pupil"]
    old.ids = {row["id"]: row["front"] for row in pupil.call("list_cards", subject="Spanish")["cards"]}
    lose_the_answer_to_a_review(old.relay)
    pupil.write("review_card", subject="Spanish", card="cinco", result="missed")
    pupil.write("log_cards", subject="Spanish", cards=cards("seis"))
    pupil.write("review_card", card="seis", result="missed")
    pupil.write("edit_card", card="dos", back="two")
    pupil.write("edit_card", card="gone", delete=True)
    # That release forgets a transcript only after it has read the chat in DeepTutor.
    old.relay.behave = lambda exchange: exchange.pass_on() if exchange.command == "GET" else down(exchange)
    pupil.write("forget_session", session_id="private")
    old.relay.behave = down
    pupil.write("edit_subject", subject="Espagnol", merge_into="Spanish")
    mistake = MISTAKE | {"question": "Ser o estar?", "misconception": "Ser", "knowledge_point_id": "Limits"}
    reported = {"mistakes": [mistake], "point_results": [{"point": "导数", "result": "free"}]}
    finish(pupil, 4, subject="Spanish", session_id="offline", transcript=TALK[:2], **reported)
    pupil.write("answer_check", check_id=old.voided_id, answers=[{"question_id": "q1", "void": True}])
    pupil.write("update_focus", practise_next=["ocho"])
    pupil.write("answer_check", check_id=old.check_id, answers=answered("3", "3"))
    old.clients["ana"].write("log_cards", cards=cards("chien"))
    old.ids |= {row["id"]: row["front"] for row in pupil.call("list_cards", subject="Spanish")["cards"]}
    old.reads = {name: everything_read(each, LEDGER_READS, ABOUT_THE_OUTAGE) for name, each in old.clients.items()}


@pytest.fixture(scope="module")
def old(tmp_path_factory, api, deeptutor, signed_in):
    """Three learners of release 0.3: two workspaces of the owner's, and Ana, who is a user of her own."""
    folder = tmp_path_factory.mktemp("third")
    state = folder / "state"
    username, _ = api.new_user()
    with relay_to(deeptutor.url) as relay, closing(DeepTutorApi(deeptutor.url, username, PASSWORD)) as anas_api:
        settings = signed_in | grader_of(deeptutor)
        settings |= {"DEEPTUTOR_BASE_URL": relay.url, "DEEPTUTOR_MCP_RATE_LIMIT": 0}
        settings["DEEPTUTOR_MCP_TIMEZONE"] = os.environ["TZ"]
        old = SimpleNamespace(folder=folder, state=state, relay=relay, settings=settings)
        old.apis = {"pupil": api.within(api.new_workspace()), "other": api.within(api.new_workspace()), "ana": anas_api}

        def manage(*arguments, **options):
            return earlier_command(folder / "release", state, THIRD, *arguments, **settings | options)

        manage("account", "add", "ana", "--username", username, "--password-stdin", stdin=PASSWORD)
        old.keys = {
            name: manage("add", name, "--as-owner", "--workspace", old.apis[name].workspace)
            for name in ("pupil", "other")
        }
        old.keys["ana"] = manage("add", "ana", "--account", "ana")
        with earlier_service(folder / "release", state, THIRD, **settings) as service, ExitStack() as stack:
            old.clients = connect_all(stack, service.url, old.keys)
            study_while_deeptutor_is_up(old)
            study_while_deeptutor_is_down(old)
            old.backup = manage("backup", folder / "saved.tar.gz", DEEPTUTOR_HOME="", DEEPTUTOR_PYTHON="")
        yield old


def connect_all(stack, url, keys):
    clients = {name: stack.enter_context(over_http(f"{url}/mcp", key)) for name, key in keys.items()}
    for client in clients.values():
        client.url = f"{url}/mcp"
    return clients


@pytest.fixture
def upgraded(old, serve, state):
    """Starts this release on a copy of the state folder. DeepTutor is away unless the test opens the relay."""
    shutil.copytree(old.state, state)
    old.relay.behave = down
    with ExitStack() as stack:
        yield lambda: connect_all(stack, serve(**old.settings).base_url, old.keys)


def in_the_old_ledger(old, query):
    with closing(sqlite3.connect(old.state / "ledger.sqlite3")) as db:
        return db.execute(query).fetchall()


def assert_that_all_is_read_as_before(old, clients):
    for name, released in old.reads.items():
        assert_unchanged(everything_read(clients[name], LEDGER_READS, ABOUT_THE_OUTAGE), released)


def test_everybody_reads_the_same_without_deeptutor(old, upgraded):
    assert_that_all_is_read_as_before(old, upgraded())


def test_a_backup_of_that_release_opens_on_a_new_machine(old, upgraded, state, manage):
    shutil.rmtree(state)
    manage("restore", old.backup)
    assert_that_all_is_read_as_before(old, upgraded())


@pytest.mark.parametrize(
    "query",
    [
        "SELECT front, back, tags, status, due_at, used_at, deleted_at, made_at, session FROM items",
        "SELECT front, json_remove(schedule, '$.free_day', '$.free_at') FROM items",
        "SELECT id, result, at, source, session, position, is_void FROM reviews WHERE source != 'anki'",
        "SELECT id, snapshot FROM reviews WHERE source = 'snapshot'",
        "SELECT data, title, summary, text, position FROM records WHERE kind != 'bookkeeping'",
        "SELECT check_id, question_id, text, outcome FROM answers",
        "SELECT guid, fields, media FROM anki_notes",
        "SELECT id, link, body FROM receipts",
    ],
)
def test_no_row_changes(old, upgraded, make_settings, state, query):
    assert upgrade_state_folder(make_settings()) == []
    assert Counter(rows(state, query)) == Counter(in_the_old_ledger(old, query))


def test_a_replay_keeps_every_due_date_although_a_hint_is_now_a_lapse(old, upgraded, make_settings, state):
    assert upgrade_state_folder(make_settings()) == []
    last_results = set()
    for learner in learners_with_a_ledger(state):
        with closing(LedgerFile(learner.ledger_path)) as file, file.reading() as ledger:
            for item in ITEMS.where(ledger):
                assert replay(reviews_of(ledger, item)) == item.schedule
                last_results.add(item.schedule.last_result)
    assert "with_help" in last_results


def test_every_id_still_names_its_item(old, upgraded):
    pupil = upgraded()["pupil"]
    local_ids = in_the_old_ledger(old, "SELECT local_id, front FROM items WHERE front IN ('uno', 'seis')")
    removed_since = ("gone", "secret", "What is 7 + 1?")
    ids = {card_id: front for card_id, front in old.ids.items() if front not in removed_since} | dict(local_ids)
    assert {card_id: pupil.write("review_card", card=card_id, result="free")["front"] for card_id in ids} == ids


def test_a_card_in_the_bin_is_restored_by_its_number(old, upgraded):
    pupil = upgraded()["pupil"]
    ((number,),) = in_the_old_ledger(old, "SELECT number FROM items WHERE front = 'binned'")
    pupil.write("edit_card", card=str(number), restore=True)
    assert pupil.call("list_cards", query="binned")["total"] == 1


def test_ankis_history_goes_back_to_anki(old, upgraded, tmp_path):
    other = upgraded()["other"]
    taken = Anki(tmp_path / "anki").take(linked(other, other.call("export_cards")["url"]).content)
    assert [card["buttons"] for card in taken["cards"]] == [[3, 3, 3]] * 2
    assert [card["due_in"] for card in taken["cards"]] == [9, 9]
    assert taken["media"] == ["both.png", "hund.png"]


def test_an_import_can_still_be_undone(old, upgraded):
    other = upgraded()["other"]
    ((import_id,),) = in_the_old_ledger(old, "SELECT session FROM items WHERE front = 'Hund'")
    other.write("forget_session", session_id=import_id)
    assert other.call("list_cards")["total"] == 0


def media_by_learner(old, state):
    names = {old.apis[name].workspace: name for name in old.apis}
    return {names[each.workspace]: media_names(each.media_folder) for each in learners_with_a_ledger(state)}


def test_each_learner_gets_their_own_media(old, upgraded, make_settings, state):
    upgrade_state_folder(make_settings())
    assert media_by_learner(old, state) == {name: media_named_in(api) for name, api in old.apis.items()}
    assert len(media_named_in(old.apis["ana"])) == 2
    assert not (state / "media").exists()


def test_media_folders_that_were_mixed_up_are_sorted_out(old, upgraded, make_settings, state):
    one, other = state.glob("media/*")
    one.rename(state / "aside")
    other.rename(one)
    (state / "aside").rename(other)
    upgrade_state_folder(make_settings())
    assert media_by_learner(old, state) == {name: media_named_in(api) for name, api in old.apis.items()}


def test_a_kill_at_any_step_loses_nothing(old, tmp_path):
    assert kill_the_upgrade_at_each_step(old.state, tmp_path, most_steps=36) >= 12


def test_a_damaged_ledger_is_left_alone_and_no_new_one_begins(old, upgraded, state, doctor):
    (state / "ledger.sqlite3").write_bytes(b"damaged" * 1000)
    assert upgraded()["pupil"].error("log_cards", cards=cards("new"), confirm=True)["code"] == "INTERNAL_ERROR"
    assert learners_with_a_ledger(state) == []
    assert "cannot be taken into the ledger" in doctor()["writes"]


def test_a_second_ledger_of_one_learner_is_set_aside_and_its_ids_work(old, upgraded, make_settings, state):
    """Release 0.3 was started once more after the upgrade, and built a ledger of its own."""
    upgrade_state_folder(make_settings())
    shutil.copy(old.state / "ledger.sqlite3", state)
    with closing(sqlite3.connect(state / "ledger.sqlite3")) as db, db:
        db.execute("UPDATE learners SET author = '0000aaaa'")
        db.execute("UPDATE items SET local_id = 'local-0123456789' WHERE front = 'uno'")
    problems = upgrade_state_folder(make_settings())
    assert ["set-aside-0000aaaa.sqlite3 is a second study record" in each for each in problems] == [True] * 3
    assert upgraded()["pupil"].write("review_card", card="local-0123456789", result="free")["front"] == "uno"


# The tests from here on change DeepTutor's data, and build on each other.


def test_what_was_undelivered_arrives_once(old, upgraded, state):
    upserted = []

    def pass_on(exchange):
        if "/upsert" in exchange.path:
            upserted.append(json.loads(exchange.body)["question"])
        exchange.pass_on()

    untouched = copy_in(old.apis["other"])
    old.relay.behave = pass_on
    clients = upgraded()
    delivered(state)
    assert_unchanged(everything_read(clients["other"]), old.settled_reads)
    assert copy_in(old.apis["other"]) == untouched

    api = old.apis["pupil"].after_deliveries_of(state)
    cards_there = ["cinco", "cuatro", "dos", "ocho", "seis", "tres", "uno"]
    mistakes_there = [MISTAKE["question"], "Ser o estar?", "What is 1 + 1?"]
    assert [each for each in questions_in(api) if each in cards_there] == cards_there
    assert set(questions_in(api)) - {"What is 2 + 1?"} == {*cards_there, *mistakes_there}
    assert "tres" not in upserted
    assert entry_of(api, "dos")["correct_answer"] == "two"
    assert entry_of(api, "cinco")["practice"]["review_count"] == 1
    assert entry_of(api, "seis")["practice"]["review_count"] == 1
    assert rows(state, "SELECT count(*) FROM reviews WHERE source = 'deeptutor'") == [(0,)] * 3
    assert categories_in(api)["Spanish: focus"]["id"] in [each["id"] for each in entry_of(api, "ocho")["categories"]]
    copy = copy_in(api)
    assert list(copy["records"]) == ["Spanish"]
    summaries = [row["summary"] for row in copy["records"]["Spanish"]]
    assert [str(summaries).count(f"Debrief {number}") for number in (2, 3, 4)] == [0, 1, 1]
    assert len(copy["chats"]) == 2
    assert entry_of(api, "Ser o estar?")["knowledge_point_id"] == points_of(old.path)[0]["id"]
    assert "导数" in str(summaries)
    assert objective(api, old.path, 2)["attempts"] == []
    assert "chien" in questions_in(old.apis["ana"])

    pupil = clients["pupil"]
    assert "Line 3" in str(pupil.call("get_study_history", session_id="chat-1"))
    reply = pupil.write("answer_check", check_id=old.check_id, answers=answered("2", "2", "4"))
    assert verdicts(reply) == [("incorrect", "assessed"), ("correct", "assessed"), ("correct", "assessed")]
    clients["other"].write("review_card", card="Hund", result="missed")
    assert entry_of(old.apis["other"].after_deliveries_of(state), "Hund")["practice"]["lapses"] == 1


def test_the_backup_of_that_release_harms_nothing_in_a_deeptutor_that_has_gone_on(old, upgraded, state, manage):
    def summary_of(api):
        copy = copy_in(api)
        entries = [(row["id"], row["question"], row["correct_answer"], row["practice"]) for row in copy["entries"]]
        records = {name: [(row["id"], row["title"]) for row in each] for name, each in copy["records"].items()}
        return {"entries": entries, "records": records, "chats": copy["chats"]}

    before = {name: summary_of(api) for name, api in old.apis.items()}
    manage("restore", old.backup)
    old.relay.behave = Exchange.pass_on
    for client in upgraded().values():
        client.call("get_progress")
    delivered(state)
    assert_unchanged({name: summary_of(api) for name, api in old.apis.items()}, before)


@pytest.mark.parametrize("order", [("other", "ana"), ("ana", "other")])
def test_with_its_ledger_lost_each_learner_still_gets_their_own_media(old, upgraded, state, order):
    (state / "ledger.sqlite3").unlink()
    old.relay.behave = Exchange.pass_on
    clients = upgraded()
    for name in order:
        clients[name].call("list_cards")
    assert media_by_learner(old, state) == {name: media_named_in(old.apis[name]) for name in order}
