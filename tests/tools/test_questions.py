import sqlite3
from contextlib import closing

import pytest

from tests.support.deeptutor import ENTRIES, PRACTICE, unique
from tests.support.entries import entry_of, practice_state_of, questions_in
from tests.support.ledger import ledger_path, rows
from tests.support.restoring import back_up_deeptutor
from tests.support.service import wait_for
from tests.support.study import MISTAKE, cards, fronts


def stored(api, entry, workspace=None):
    return api.get(f"{ENTRIES}/{entry['id']}", workspace)


def is_mistake(api, entry):
    return bool(api.get(f"{PRACTICE}/questions/{entry['id']}")["state"]["is_mistake"])


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ({}, "ungraded"),
        ({"is_correct": False, "user_answer": ""}, "ungraded"),
        ({"user_answer": "5"}, "ungraded"),
        ({"user_answer": 5, "is_correct": False}, "incorrect"),
        ({"user_answer": "4", "is_correct": True}, "correct"),
    ],
)
def test_only_a_wrong_answer_is_a_mistake(mcp, api, answer, result):
    entry = stored(api, mcp.write("upsert_question_entry", question_id=unique("q"), question="2 + 2?", **answer))
    assert (entry["result"], is_mistake(api, entry)) == (result, result == "incorrect")
    assert (entry["origin_type"], entry["origin_ref"], entry["source"]) == ("external_import", "codex-mcp", "import")


def test_an_upsert_keeps_everything_it_leaves_out(mcp, api):
    before = api.new_question(
        session_id=api.new_session("Hi"),
        explanation="Count",
        difficulty="easy",
        user_answer="A",
        user_answer_images=[{"base64": "aGk=", "filename": "work.png"}],
        result="partial",
        material_id="m",
        material_title="Sums",
        section_title="One",
        mastery_path_id="p",
        knowledge_point_id="k",
        hints_used=2,
        confidence=0.5,
    )
    before = stored(api, before)
    unused = {"explanation": "", "options": {}, "correct_answer": None, "origin_ref": "", "difficulty": " "}
    mcp.write("upsert_question_entry", question_id=f" {before['question_id']} ", question="Two and two?", **unused)
    after = stored(api, before)
    # DeepTutor itself moves the version on when the wording changes.
    before["practice"]["version"] += 1
    assert {name for name in after if after[name] != before[name]} == {"question", "updated_at", "score_trend"}


def test_clear_empties_only_the_named_fields(mcp, api):
    entry = api.new_question(explanation="Count")
    mcp.write(
        "upsert_question_entry", question_id=entry["question_id"], question="Q", clear='["options","explanation"]'
    )
    after = stored(api, entry)
    assert (after["options"], after["explanation"], after["correct_answer"]) == ({}, "", "B")


def test_an_old_grade_is_not_applied_to_a_new_answer(mcp, api):
    entry = api.new_question(user_answer="A", result="incorrect")
    mcp.write("upsert_question_entry", question_id=entry["question_id"], question="Q", user_answer="B")
    assert stored(api, entry)["result"] == "ungraded"


def test_upserts_at_the_same_time_both_count(mcp, api):
    key = {"question_id": unique("q"), "question": "Q", "confirm": True}
    fields = {"explanation": "E", "difficulty": "D", "correct_answer": "C", "material_title": "M"}
    replies = mcp.at_once([("upsert_question_entry", key | {name: value}) for name, value in fields.items()])
    assert fields.items() <= stored(api, replies[0].structured_content["result"]).items()


def test_update_and_delete(mcp, api):
    entry = api.new_question()
    mcp.write("update_question_entry", entry_id=entry["id"], ai_judgment="Close", bookmarked=True, resolved=True)
    mcp.write("update_question_entry", entry_id=entry["id"], ai_judgment="", bookmarked=False)
    assert {"ai_judgment": "Close", "bookmarked": False, "resolved": True}.items() <= stored(api, entry).items()
    mcp.write("update_question_entry", entry_id=entry["id"], clear=["ai_judgment"])
    assert stored(api, entry)["ai_judgment"] == ""
    mcp.write("delete_question_entry", entry_id=entry["id"])
    assert api.status_of(f"{ENTRIES}/{entry['id']}") == 404


def test_filters_and_clamping(mcp, api):
    word = unique("word")
    wrong = api.new_question(question=word, user_answer="A", result="incorrect")
    api.new_question(question=word)
    assert mcp.call("list_question_entries", search=word, limit=5000, bookmarked=None, source="")["total"] == 2
    assert len(mcp.call("list_question_entries", search=word, limit=0)["items"]) == 1
    mistakes = mcp.call("list_question_entries", search=word, mistakes_only=True)["items"]
    assert [row["id"] for row in mistakes] == [wrong["id"]]


def test_checking_records_nothing(mcp, api):
    entry = api.new_question()
    before = api.get(f"{PRACTICE}/questions/{entry['id']}")
    assert mcp.call("check_practice_answer", entry_id=entry["id"], answer="B") == {"correct": True}
    assert mcp.call("check_practice_answer", entry_id=entry["id"], answer=3) == {"correct": False}
    assert api.get(f"{PRACTICE}/questions/{entry['id']}") == before


@pytest.mark.parametrize("request_id", ["a-request-id-that-is-long", "try 1"])
def test_a_review_counts_once(mcp, api, request_id):
    entry = api.new_question()
    review = {"entry_id": entry["id"], "version": "0", "rating": "good", "answer": "B", "confirm": True}
    first = mcp.call("record_practice_review", request_id=request_id, **review)
    assert mcp.call("record_practice_review", request_id=request_id, **review) == first
    assert mcp.error("record_practice_review", request_id=unique("stale"), **review)["code"] == "CONFLICT"
    assert api.get(f"{PRACTICE}/questions/{entry['id']}")["state"]["review_count"] == 1


@pytest.mark.parametrize(("asked", "days"), [(0, 1), (1, 1), (7, 7), (8, 8), (30, 30), (45, 45), (90, 90), (365, 90)])
def test_analytics_for_any_span(mcp, api, asked, days):
    whole = api.get(f"{PRACTICE}/analytics", days=90, timezone="UTC")
    report = mcp.call("practice_analytics", days=asked, timezone="UTC")
    assert (report["days"], report["daily"]) == (days, whole["daily"][-days:])
    assert report["start_date"] == report["daily"][0]["date"]
    assert report["totals"]["questions"] == sum(day["questions"] for day in report["daily"])


def test_colliding_ids_reach_the_workspace_they_came_from(mcp, api):
    workspace = api.new_workspace()
    entry = api.new_question(workspace, question="Over there")
    namesake = stored(api, entry)
    queue = [row for page in mcp.pages("practice_queue", all_workspaces=True, limit=100) for row in page["result"]]
    (row,) = (row for row in queue if row["content_workspace_id"] == workspace)
    there = {"entry_id": row["entry"]["id"], "workspace_id": row["content_workspace_id"]}
    assert mcp.call("get_question_entry", **there)["question"] == "Over there"
    assert mcp.call("get_practice_question", **there)["entry"]["question"] == "Over there"
    assert mcp.call("check_practice_answer", answer="B", **there) == {"correct": True}
    mcp.write("record_practice_review", request_id=unique("r"), version=0, rating="good", answer="B", **there)
    mcp.write("update_question_entry", bookmarked=True, **there)
    mcp.write("upsert_question_entry", question_id=entry["question_id"], question="Edited", workspace_id=workspace)
    assert {"bookmarked": True, "question": "Edited"}.items() <= stored(api, entry, workspace).items()
    mcp.write("delete_question_entry", **there)
    assert api.get(ENTRIES, workspace)["total"] == 0
    assert stored(api, entry) == namesake


def test_a_conversation_in_another_workspace(mcp, api):
    workspace = api.new_workspace()
    session_id = api.new_session("There", workspace=workspace)
    assert mcp.error("get_deeptutor_session", session_id=session_id)["code"] == "NOT_FOUND"
    session = mcp.call("get_deeptutor_session", session_id=session_id, workspace_id=workspace)
    assert session["messages"][0]["content"] == "There"
    assert mcp.error("get_deeptutor_session", session_id=session_id, workspace_id="ws_no")["field"] == "workspace_id"


@pytest.fixture(params=["our id", "a former id", "the entry's number"])
def name_of(request, pupil, state):
    """Gives what a client may call the card or mistake with this front."""

    def name_of(front):
        entry = entry_of(pupil.api, front)
        if request.param == "a former id":
            with closing(sqlite3.connect(ledger_path(state))) as db, db:
                db.execute("INSERT INTO former_ids VALUES ('local-7', ?, 0)", [entry["question_id"]])
            return "local-7"
        return entry["question_id"] if request.param == "our id" else entry["id"]

    return name_of


def test_a_card_is_read_reviewed_bookmarked_and_deleted_by_any_of_its_ids(pupil, state, name_of):
    pupil.write("log_cards", cards=cards("a", "b"))
    entry_id = name_of("a")
    assert pupil.call("get_question_entry", entry_id=entry_id)["question"] == "a"
    assert pupil.call("get_practice_question", entry_id=entry_id)["entry"]["question"] == "a"
    assert pupil.call("check_practice_answer", entry_id=entry_id, answer="x") == {"correct": None}

    review = {"entry_id": entry_id, "request_id": "try 1", "version": 0, "rating": "again", "self_report": True}
    assert pupil.write("record_practice_review", **review)["lapses"] == 1
    assert pupil.write("record_practice_review", **review, answer="A retry")["review_count"] == 1
    assert practice_state_of(pupil.api, "a")["review_count"] == 1
    pupil.call("get_progress")
    assert rows(state, "SELECT source, result FROM reviews") == [("chat", "missed")]

    pupil.write("update_question_entry", entry_id=entry_id, bookmarked=True)
    assert entry_of(pupil.api, "a")["bookmarked"]
    assert pupil.error("update_question_entry", entry_id=entry_id, resolved=True, confirm=True)["field"] == "resolved"

    pupil.write("delete_question_entry", entry_id=entry_id)
    assert rows(state, "SELECT front FROM items WHERE deleted_at") == [("a",)]
    assert questions_in(pupil.api) == ["b"]
    assert pupil.error("get_question_entry", entry_id=entry_id)["code"] == "NOT_FOUND"


def test_a_mistake_is_resolved_and_reopened_in_the_ledger(pupil, name_of):
    pupil.write("log_mistake", **MISTAKE)
    entry_id = name_of(MISTAKE["question"])
    for resolved in (True, False):
        pupil.write("update_question_entry", entry_id=entry_id, resolved=resolved)
        assert (pupil.call("list_misconceptions")["misconceptions"][0]["status"] == "resolved") == resolved
        assert entry_of(pupil.api, MISTAKE["question"])["resolved"] == resolved


def test_an_upsert_of_a_cards_entry_rewords_the_card(pupil):
    pupil.write("log_cards", cards=cards("a"))
    entry = entry_of(pupil.api, "a")
    key = {"question_id": entry["question_id"], "origin_ref": entry["origin_ref"], "confirm": True}
    saved = pupil.call("upsert_question_entry", **key, question="b", explanation=entry["explanation"])
    assert saved["question"] == "b"
    assert saved["replaced"] == {"front": "a"}
    assert saved["explanation"] == entry["explanation"]
    assert fronts(pupil.call("list_cards")["cards"]) == ["b"]
    assert pupil.error("upsert_question_entry", **key, question="c", difficulty="hard")["field"] == "difficulty"
    assert "edit_card" in pupil.error("upsert_question_entry", **key | {"origin_ref": "x"}, question="c")["message"]
    assert questions_in(pupil.api) == ["b"]


def test_the_list_of_categories_leaves_out_the_stamp(pupil):
    pupil.write("log_cards", cards=cards("a"))
    assert [row["name"] for row in pupil.call("list_question_categories") if "General" not in row["name"]] == []


def test_a_number_that_a_restored_deeptutor_has_given_out_again_means_the_new_question(pupil, tmp_path):
    restore = back_up_deeptutor(pupil.api, tmp_path)
    card = pupil.write("log_cards", cards=cards("a"))["added"][0]["id"]
    number = entry_of(pupil.api, "a")["id"]
    restore()
    assert pupil.api.new_question(question="Its own")["id"] == number
    assert "no copy" in pupil.error("get_question_entry", entry_id=card)["message"]
    pupil.write("delete_question_entry", entry_id=number)
    assert fronts(pupil.call("list_cards")["cards"]) == ["a"]
    wait_for(lambda: questions_in(pupil.api) == ["a"])
