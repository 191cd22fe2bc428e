"""A finish saves everything once, and asks nothing of DeepTutor."""

import json
import re

import pytest

from deeptutor_mcp.study.ledger.database import LedgerFile
from tests.support.client import structured
from tests.support.entries import (
    notebook_of,
)
from tests.support.ledger import rows
from tests.support.study import FINISH, MISTAKE, TALK, cards


@pytest.mark.parametrize("logged_in", ["s", None])
@pytest.mark.parametrize("finished_in", ["s", None])
def test_a_finish_may_repeat_what_was_logged_and_itself(learner, state, logged_in, finished_in):
    learner.write("log_mistake", **MISTAKE, session_id=logged_in)
    learner.write("log_cards", cards=cards("word"), session_id=logged_in)
    learner.write("review_card", card="word", result="missed", session_id=logged_in)
    whole = FINISH | {"session_id": finished_in, "transcript": TALK, "mistakes": [MISTAKE], "new_cards": cards("word")}
    whole |= {"card_results": [{"card": "word", "result": "missed"}], "confirm": True}
    assert all(map(structured, learner.at_once([("finish_session", whole)] * 3)))
    assert learner.call("finish_session", **whole)["debrief"] == {"status": "already_saved"}
    assert rows(state, "SELECT kind FROM items ORDER BY kind") == [("card",), ("mistake",)]
    assert rows(state, "SELECT result FROM reviews") == [("missed",)]
    assert rows(state, "SELECT number FROM transcript_parts") == [(1,)]
    assert rows(state, "SELECT kind FROM records") == [("debrief",)]


def test_results_for_two_cards_are_matched_with_what_each_has_logged(learner):
    learner.write("log_cards", cards=cards("a", "b"), session_id="s")
    learner.write("review_card", card="a", result="missed", session_id="s")
    sent = [("a", "with_help"), ("b", "missed"), ("a", "missed"), ("b", "missed"), ("b", "free")]
    results = [{"card": card, "result": result} for card, result in sent]
    receipts = learner.write("finish_session", **FINISH, session_id="s", card_results=results)["card_results"]
    assert [each["counted"] for each in receipts] == [False, True, False, False, True]
    assert [each["status"] for each in receipts] == ["shaky", "shaky", "shaky", "shaky", "learning"]


def test_a_whole_finish_is_one_transaction(learner, monkeypatch):
    learner.write("log_cards", cards=cards("a"))
    tools = []
    writing = LedgerFile.writing

    def watched(file, write=None, **options):
        tools.append(write and write.tool)
        return writing(file, write, **options)

    monkeypatch.setattr(LedgerFile, "writing", watched)
    results = {"card_results": [{"card": "a", "result": "free"}], "point_results": [{"point": "P", "result": "free"}]}
    learner.write("finish_session", **FINISH, transcript=TALK, mistakes=[MISTAKE], new_cards=cards("b"), **results)
    assert tools.count("finish_session") == 1


def test_a_bad_card_name_costs_nothing_else(learner):
    results = [{"card": name, "result": "free"} for name in ("typo", "", "word")]
    whole = FINISH | {"mistakes": [MISTAKE], "new_cards": cards("word"), "card_results": results}
    error = learner.error("finish_session", **whole, confirm=True)
    assert error["code"] == "PARTIAL_SAVE"
    assert re.search("Saved: debrief, mistakes, new_cards, card_results.*no card 'typo'.*call again", error["message"])
    progress = learner.call("get_progress")
    assert progress["sessions"]["total"] == 1
    assert progress["mistakes"]["total"] == 1
    assert progress["cards"]["learning"] == 1


def test_a_later_finish_adds_only_the_new_part(pupil):
    pupil.write("finish_session", **FINISH, transcript=TALK[:2], mistakes=[MISTAKE | {"misconception": None}])
    later = pupil.write("finish_session", **FINISH, transcript=TALK, mistakes=[MISTAKE], next_priorities=["Chain rule"])
    parts = [pupil.call("get_deeptutor_session", session_id=part) for part in later["transcript"]["conversation_ids"]]
    assert [[message["content"] for message in part["messages"]] for part in parts] == [
        ["Line 0", "Line 1"],
        ["Line 2", "Line 3"],
    ]
    assert [row["id"] for row in pupil.call("list_deeptutor_sessions")["sessions"]] == [
        part["id"] for part in reversed(parts)
    ]
    assert pupil.call("list_deeptutor_sessions", all_workspaces=True, offset=1)["sessions"][0]["id"] == parts[0]["id"]
    briefing = pupil.call("start_session")
    assert briefing["sessions_finished"] == 1
    assert briefing["recent_debriefs"][0]["priorities"] == ["Chain rule"]
    assert later["mistakes"][0]["status"] == "completed"
    assert briefing["open_misconceptions"][0]["misconception"] == "Inner derivative"
    assert json.dumps(notebook_of(pupil.api)).count(FINISH["report"]) == 1
