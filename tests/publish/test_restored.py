"""DeepTutor loses data, or the ledger does, and nothing is lost for that."""

import json

import pytest

from tests.support.deeptutor import ENTRIES, sign_in_to
from tests.support.entries import (
    categories_in,
    delete_in_the_app,
    entry_of,
    notebook_of,
    practice_state_of,
    questions_in,
)
from tests.support.ledger import delivered, give_former_id, lose_the_ledger, rows
from tests.support.relay import Exchange, down
from tests.support.restoring import back_up_deeptutor
from tests.support.service import wait_for
from tests.support.study import FINISH, MISTAKE, cards, fronts, study_for_days

READS = {
    "start_session": {},
    "get_progress": {},
    "list_misconceptions": {},
    "get_due_cards": {"show_answers": True, "limit": 50},
}


def everything_read(client):
    read = {tool: client.call(tool, **arguments) | {"session_id": None} for tool, arguments in READS.items()}
    # This needs each review, which only the ledger that saw it has.
    (read["get_progress"].get("card_trend") or {}).pop("recall_by_week", None)
    # DeepTutor has no copy of the order of the cards in focus.
    for listed in (read["start_session"]["plan"]["focus"], read["get_due_cards"]["cards"]):
        listed.sort(key=lambda card: card["id"])
    return json.dumps(read, indent=1).splitlines()


def total_cards(client):
    """The count comes after a look at DeepTutor."""
    return client.call("get_progress")["cards"]["total"]


@pytest.mark.parametrize("added", [1, 25, pytest.param(300, marks=pytest.mark.exhaustive)])
def test_cards_added_since_a_backup_stay_and_are_sent_again(pupil, tmp_path, added):
    pupil.write("log_cards", cards=cards(*"abcdefghij"))
    restore = back_up_deeptutor(pupil.api, tmp_path)
    for start in range(0, added, 100):
        pupil.write("log_cards", cards=cards(*(f"new {number}" for number in range(start, min(added, start + 100)))))
    assert pupil.api.get(ENTRIES)["total"] == 10 + added
    restore()
    assert pupil.api.get(ENTRIES)["total"] == 10

    assert total_cards(pupil) == 10 + added
    wait_for(lambda: pupil.api.get(ENTRIES)["total"] == 10 + added)
    assert categories_in(pupil.api)["General: cards"]["entry_count"] == 10 + added
    assert total_cards(pupil) == 10 + added


def test_a_delivery_that_meets_a_restored_deeptutor_overwrites_no_other_entry(pupil, tmp_path):
    pupil.write("log_cards", cards=cards("old"))
    restore = back_up_deeptutor(pupil.api, tmp_path)
    pupil.write("log_cards", cards=cards("deleted", "reviewed", "untouched"))
    reused_ids = [entry_of(pupil.api, front)["id"] for front in ("deleted", "reviewed")]
    restore()
    assert [pupil.api.new_question(question=text)["id"] for text in ("own 1", "own 2")] == reused_ids
    pupil.write("edit_card", card="deleted", delete=True)
    pupil.write("review_card", card="reviewed", result="missed")

    assert total_cards(pupil) == 3
    assert questions_in(pupil.api) == ["old", "own 1", "own 2", "reviewed", "untouched"]
    assert entry_of(pupil.api, "own 1")["categories"] == []
    assert practice_state_of(pupil.api, "own 2")["review_count"] == 0
    assert practice_state_of(pupil.api, "reviewed")["lapses"] == 1


def test_a_restore_in_the_middle_of_a_delivery_is_not_taken_for_a_deletion(client, relay, tmp_path):
    client.write("log_cards", cards=cards("old"))
    client.call("get_progress")
    restore = back_up_deeptutor(client.api, tmp_path)
    restored = []

    def restore_once_before_the_last_card(exchange):
        if b"last means" in exchange.body and not restored:
            restored.append(restore())
        exchange.pass_on()

    relay.behave = restore_once_before_the_last_card
    client.write("log_cards", cards=cards("first", "second", "last"))
    assert questions_in(client.api) == ["first", "last", "old", "second"]
    assert restored
    assert total_cards(client) == 4


def test_a_restore_in_the_middle_of_a_look_is_not_taken_for_a_deletion(client, relay, tmp_path):
    client.write("log_cards", cards=cards("old"))
    restore = back_up_deeptutor(client.api, tmp_path)
    client.write("log_cards", cards=cards("new"))
    client.call("get_progress")
    client.api.new_question()
    restored = []

    def restore_once_after_the_stamp_was_read(exchange):
        if exchange.path.endswith("/materials") and not restored:
            restored.append(restore())
        exchange.pass_on()

    relay.behave = restore_once_after_the_stamp_was_read
    assert total_cards(client) == 2
    assert restored
    assert questions_in(client.api) == ["new", "old"]


def test_a_notebook_that_was_deleted_in_the_app_is_made_again_at_the_next_write(pupil):
    pupil.write("finish_session", report="First", debrief="First")
    pupil.api.send("DELETE", f"/api/notebooks/{notebook_of(pupil.api)['id']}")
    pupil.write("finish_session", report="Second", debrief="Second")
    assert sorted(record["summary"] for record in notebook_of(pupil.api)["records"]) == ["First", "Second"]


def test_a_restore_undoes_no_edit_and_no_deletion(pupil, tmp_path):
    pupil.write("log_cards", cards=cards("edited", "deleted here", "deleted there", "later"))
    restore = back_up_deeptutor(pupil.api, tmp_path)
    pupil.write("edit_card", card="edited", front="reworded")
    pupil.write("edit_card", card="deleted here", delete=True)
    delete_in_the_app(pupil.api, "deleted there")
    assert total_cards(pupil) == 2
    delivered(pupil.api.service_state)
    restore()
    assert total_cards(pupil) == 2
    assert questions_in(pupil.api) == ["later", "reworded"]

    delete_in_the_app(pupil.api, "later")
    assert total_cards(pupil) == 1


def test_deleting_the_stamp_in_the_app_costs_nothing(pupil):
    pupil.write("log_cards", cards=cards("a", "b"))
    for category in pupil.api.get("/api/question-notebook/categories"):
        pupil.api.send("DELETE", f"/api/question-notebook/categories/{category['id']}")
    assert total_cards(pupil) == 2
    assert questions_in(pupil.api) == ["a", "b"]


@pytest.mark.parametrize("left", ["nothing", "its first day"])
@pytest.mark.slow
def test_a_deeptutor_that_has_lost_data_is_given_all_of_it_again(pupil, clock, state, tmp_path, left):
    def everything_in_deeptutor():
        return {
            "entries": questions_in(pupil.api),
            "categories": {name: row["entry_count"] for name, row in categories_in(pupil.api).items()},
            "notebook": notebook_of(pupil.api)["name"],
            "records": sorted(record["title"] for record in notebook_of(pupil.api)["records"]),
            "chats": len(pupil.api.get("/api/imports/chat-history")["sessions"]),
        }

    if left != "nothing":
        pupil.write("finish_session", **FINISH, subject="Spanish", new_cards=cards("a", "first"))
    restore = back_up_deeptutor(pupil.api, tmp_path)
    study_for_days(pupil, clock)
    copy = everything_in_deeptutor()
    progress = pupil.call("get_progress")
    mistake = pupil.call("get_due_cards")["mistakes"][0]
    restore()
    assert questions_in(pupil.api) != copy["entries"]

    assert pupil.call("get_progress") == progress
    assert everything_in_deeptutor() == copy
    assert pupil.write("review_card", card=mistake["id"], result="missed")["front"] == mistake["front"]
    delivered(state)
    lose_the_ledger(state)
    assert pupil.call("get_progress")["cards"] == progress["cards"]


@pytest.mark.slow
def test_a_lost_ledger_is_rebuilt_whole(pupil, clock, state):
    session = study_for_days(pupil, clock)
    delivered(state)
    before = everything_read(pupil)
    history = pupil.call("get_study_history", session_id=session)
    schedules = rows(state, "SELECT id, schedule, due_at FROM items ORDER BY id")
    lose_the_ledger(state)
    assert everything_read(pupil) == before
    assert rows(state, "SELECT id, schedule, due_at FROM items ORDER BY id") == schedules
    for result in history["sessions"][0]["card_results"]:
        result["id"] = None
    assert pupil.call("get_study_history", session_id=session) == history


def test_what_was_saved_before_the_import_joins_what_deeptutor_has(client, relay, state):
    client.write("set_study_goal", subject="Latin", goal="Read Virgil")
    client.write("log_cards", cards=cards("amo"))
    delivered(state)
    relay.behave = down
    lose_the_ledger(state)
    client.write("set_study_goal", subject="latin", deadline="2040-01-01")
    client.write("log_cards", subject="latin", cards=cards("amo", "amas"))
    assert client.call("get_due_cards")["not_counted_yet"]
    relay.behave = Exchange.pass_on

    assert questions_in(client.api) == ["amas", "amo"]
    assert notebook_of(client.api)["name"] == "Latin"
    briefing = client.call("start_session")
    assert {"goal": "Read Virgil", "deadline": "2040-01-01"}.items() <= briefing["goal"].items()
    assert briefing["other_subjects"] == []
    assert briefing["due"]["new_cards"] == 2


def test_an_import_that_is_cut_off_says_so_and_goes_on(client, relay, state, monkeypatch):
    def down_from_the_third_page(exchange):
        if "offset=4" in exchange.path:
            down(exchange)
        else:
            exchange.pass_on()

    monkeypatch.setattr("deeptutor_mcp.publish.entry_format.PAGE", 2)
    client.write("log_cards", cards=cards(*"abcdefg"))
    delivered(state)
    relay.behave = down_from_the_third_page
    lose_the_ledger(state)
    due = client.call("get_due_cards")
    assert due["due"]["new_cards"] == 4
    assert due["not_counted_yet"] == 3
    assert "may be too low" in due["notice"]
    added_again = client.write("log_cards", cards=cards("g"))["added"][0]["id"]
    client.write("review_card", card="g", result="missed")
    relay.behave = Exchange.pass_on

    assert questions_in(client.api) == list("abcdefg")
    assert practice_state_of(client.api, "g")["lapses"] == 1
    assert client.call("get_progress")["cards"]["shaky"] == 1
    assert client.write("review_card", card=added_again, result="free")["front"] == "g"


@pytest.mark.slow
def test_another_user_is_given_nothing_until_the_owner_says_so(in_memory, enrol, deeptutor, state, manage, doctor):
    def signed_in_as_new_user(name):
        enrol(name)
        return sign_in_to(deeptutor) | {"DEEPTUTOR_USERNAME": enrol.username, "DEEPTUTOR_TOKEN": enrol.api.token}

    with in_memory(**signed_in_as_new_user("one")) as owner:
        owner.write("log_cards", cards=cards("private"))
    with in_memory(**signed_in_as_new_user("other")) as owner:
        owner.write("log_cards", cards=cards("later"))
        assert "another DeepTutor or user" in owner.call("start_session")["notice"]
        assert fronts(owner.call("get_due_cards")["cards"]) == ["private", "later"]
        assert questions_in(enrol.api) == []
        assert "writes retry all" in doctor()["writes"]
        manage("writes", "retry", "all")
        wait_for(lambda: questions_in(enrol.api) == ["later", "private"])


def test_a_mistake_is_not_reviewed_twice_for_a_restore(pupil, tmp_path, state):
    mistake = pupil.write("log_mistake", **MISTAKE)["entry_id"]
    pupil.write("review_card", card=mistake, result="missed")
    restore = back_up_deeptutor(pupil.api, tmp_path)
    pupil.write("review_card", card=mistake, result="with_help")
    delivered(state)
    restore()
    pupil.call("get_progress")
    delivered(state)
    pupil.call("get_progress")
    assert rows(state, "SELECT result FROM reviews") == [("missed",), ("with_help",)]


def test_a_number_that_two_cards_have_had_deletes_neither(pupil, state):
    earlier, _ = pupil.write("log_cards", subject="Words", cards=cards("earlier", "later"))["added"]
    number = entry_of(pupil.api, "later")["id"]
    give_former_id(state, earlier["id"], number)
    assert earlier["id"] in pupil.error("delete_question_entry", entry_id=number, confirm=True)["message"]
    assert total_cards(pupil) == 2


def test_an_earlier_number_that_deeptutor_no_longer_has_still_names_its_card(pupil, state):
    card, _ = pupil.write("log_cards", subject="Words", cards=cards("gone", "kept"))["added"]
    give_former_id(state, card["id"], 900)
    pupil.write("delete_question_entry", entry_id=900)
    assert fronts(pupil.call("list_cards")["cards"]) == ["kept"]
