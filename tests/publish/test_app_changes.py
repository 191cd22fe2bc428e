"""What comes back from DeepTutor's app: a review, a resolved mark, a deleted entry, and its own questions."""

import sqlite3
from contextlib import closing

import pytest

from deeptutor_mcp.publish import publisher
from tests.support.deeptutor import ENTRIES
from tests.support.entries import (
    delete_in_the_app,
    entry_of,
    notebook_of,
    practice_state_of,
    questions_in,
    review_in_the_app,
)
from tests.support.ledger import delivered, rows
from tests.support.relay import Exchange, down
from tests.support.restoring import database_of
from tests.support.service import wait_for
from tests.support.study import FINISH, MISTAKE, cards, fronts


def reviews_of(state, front):
    query = f"SELECT source, result FROM reviews JOIN items ON items.id = item_id WHERE front = '{front}'"
    return rows(state, f"{query} ORDER BY reviews.position, reviews.id")


def test_the_background_takes_in_each_kind_of_change_from_a_bank_of_several_pages(pupil, state, monkeypatch):
    monkeypatch.setattr(publisher, "LOOK_SECONDS", 0.2)
    monkeypatch.setattr("deeptutor_mcp.publish.entry_format.PAGE", 2)
    pupil.write("finish_session", **FINISH, new_cards=cards(*"abcdef"), mistakes=[MISTAKE])

    review_in_the_app(pupil.api, "e", "again")
    wait_for(lambda: reviews_of(state, "e") == [("deeptutor", "missed")])
    delete_in_the_app(pupil.api, "b")
    wait_for(lambda: fronts(pupil.call("list_cards", status="deleted")["cards"]) == ["b"])
    pupil.api.send("PATCH", f"{ENTRIES}/{entry_of(pupil.api, MISTAKE['question'])['id']}", json={"resolved": True})
    wait_for(lambda: pupil.call("list_misconceptions")["misconceptions"][0]["status"] == "resolved")
    pupil.api.new_question(question="Its own")
    wait_for(lambda: rows(state, "SELECT front FROM items WHERE kind = 'question'") == [("Its own",)])


def test_a_card_deleted_in_the_app_goes_to_the_bin_and_comes_back_with_its_reviews(pupil, state):
    pupil.write("log_cards", cards=cards("a", "b"))
    pupil.write("review_card", card="a", result="missed")
    delete_in_the_app(pupil.api, "a")
    assert pupil.call("get_progress")["cards"]["total"] == 1
    assert rows(state, "SELECT front FROM items WHERE deleted_at") == [("a",)]

    pupil.write("edit_card", card="a", restore=True)
    assert questions_in(pupil.api) == ["a", "b"]
    assert pupil.call("get_progress")["cards"]["shaky"] == 1


@pytest.mark.parametrize("ratings", [["good"], ["again", "good"], ["good", "again", "hard"]])
def test_reviews_in_the_app_are_counted_once_and_not_sent_back(pupil, state, ratings):
    pupil.write("log_cards", cards=cards("a"))
    for rating in ratings:
        review_in_the_app(pupil.api, "a", rating)
    for _ in range(2):
        pupil.call("get_progress")
        assert practice_state_of(pupil.api, "a")["review_count"] == len(ratings)
    results = {"good": "free", "again": "missed", "hard": "hard"}
    assert reviews_of(state, "a") == [("deeptutor", results[rating]) for rating in ratings]


def test_a_review_in_the_app_and_one_in_a_chat_both_count(client, relay, direct, state):
    client.write("log_cards", cards=cards("a"))
    delivered(state)
    relay.behave = down
    review_in_the_app(direct, "a", "good")
    client.write("review_card", card="a", result="missed")
    relay.behave = Exchange.pass_on
    assert practice_state_of(client.api, "a")["review_count"] == 2
    client.call("get_progress")
    assert reviews_of(state, "a") == [("deeptutor", "free"), ("chat", "missed")]


def test_a_review_is_found_although_a_deletion_leaves_the_days_count_as_it_was(pupil, state):
    pupil.write("log_cards", subject="One", cards=cards("deleted"))
    pupil.write("log_cards", subject="Other", cards=cards("reviewed"))
    review_in_the_app(pupil.api, "deleted", "good")
    pupil.call("get_progress", subject="One")
    delete_in_the_app(pupil.api, "deleted")
    review_in_the_app(pupil.api, "reviewed", "again")
    assert pupil.call("get_progress", subject="Other")["cards"]["shaky"] == 1


def test_one_of_deeptutors_new_questions_is_reviewed_by_its_number(pupil):
    pupil.write("log_cards", cards=cards("a"))
    question = pupil.api.new_question(question="Its own")
    assert pupil.write("review_card", card=str(question["id"]), result="missed")["counted"]
    assert practice_state_of(pupil.api, "Its own")["lapses"] == 1


def test_edits_to_the_copys_words_do_not_come_back(pupil):
    pupil.write("finish_session", **FINISH, new_cards=cards("a"))
    notebook = notebook_of(pupil.api)
    route = f"/api/notebooks/{notebook['id']}"
    pupil.api.send("PUT", f"{route}/records/{notebook['records'][0]['id']}", json={"summary": "Edited"})
    pupil.api.send("PUT", route, json={"name": "Renamed"})
    pupil.api.post(f"{ENTRIES}/upsert", **entry_of(pupil.api, "a") | {"question": "Reworded"})
    briefing = pupil.call("start_session")
    assert briefing["subject"] == "General"
    assert briefing["recent_debriefs"][0]["debrief"] == FINISH["debrief"]
    assert fronts(briefing["plan"]["focus"]) == ["a"]


def test_mistakes_outlive_their_conversation_in_the_recycle_bin(pupil):
    pupil.write("set_study_goal", subject="Calculus", course_id=pupil.api.new_course())
    mistake = pupil.write("log_mistake", **MISTAKE)["entry_id"]
    with closing(sqlite3.connect(database_of(pupil.api))) as db, db:
        db.execute("UPDATE sessions SET deleted_at = 1")
    assert questions_in(pupil.api) == []
    assert pupil.call("get_progress")["mistakes"]["total"] == 1
    pupil.write("review_card", card=mistake, result="missed")
    assert practice_state_of(pupil.api, MISTAKE["question"])["lapses"] == 1


def test_a_review_mends_a_deleted_category(pupil):
    pupil.write("log_cards", cards=cards("a"))
    for category in entry_of(pupil.api, "a")["categories"]:
        pupil.api.send("DELETE", f"/api/question-notebook/categories/{category['id']}")
    pupil.write("review_card", card="a", result="missed")
    assert {"General: cards", "General: in review"} <= {each["name"] for each in entry_of(pupil.api, "a")["categories"]}
