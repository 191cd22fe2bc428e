"""Renaming and merging subjects."""

import pytest

from tests.support.entries import (
    categories_in,
)
from tests.support.ledger import delivered
from tests.support.line import Line
from tests.support.study import FINISH, MISTAKE, TALK, cards

WHOLE = FINISH | {"mistakes": [MISTAKE], "transcript": TALK, "card_results": [{"card": "a", "result": "free"}]}


def refused(client, tool, **arguments):
    return client.error(tool, confirm=True, **arguments)["message"]


def test_a_renamed_subject_answers_to_all_its_names(pupil):
    pupil.write("set_study_goal", subject="Physics", goal="Pass")
    session = pupil.write("finish_session", **WHOLE, subject="Lin alg", new_cards=cards("a"))["session_id"]
    assert "merge_into" in refused(pupil, "edit_subject", subject="Lin alg", name="physics")
    assert "The subjects are" in refused(pupil, "edit_subject", subject="Biology", name="Life")
    renamed = pupil.write("edit_subject", subject="Lin alg", name="Linear algebra", aliases=["线代 [1]"])
    assert renamed["aliases"] == ["线代 [1]", "Lin alg"]
    for named in ({"subject": "线代 [1]"}, {"subject": "lin alg"}, {"session_id": session}):
        briefing = pupil.call("start_session", **named)
        assert briefing["subject"] == "Linear algebra"
        assert briefing["sessions_finished"] == 1
    assert "Linear algebra: cards" in categories_in(pupil.api)


def fill(pupil):
    pupil.write("finish_session", report="First", debrief="First", subject="Calculus", new_cards=cards("c"))
    session = pupil.write("finish_session", **WHOLE, subject="General", new_cards=cards("a", "b"))["session_id"]
    pupil.write("set_study_goal", subject="General", goal="Pass")
    return session


def assert_merged(pupil, session):
    progress = pupil.call("get_progress", subject="Calculus")
    assert [progress[part]["total"] for part in ("sessions", "cards", "mistakes")] == [2, 3, 1]
    assert progress["cards"]["learning"] == 1
    assert progress["goal"]["goal"] == "Pass"
    assert progress["other_subjects"] == []
    assert pupil.call("get_study_history", session_id=session)["transcript"] == TALK
    assert not any(name.startswith("General") for name in categories_in(pupil.api))
    assert categories_in(pupil.api)["Calculus: cards"]["entry_count"] == 3


@pytest.mark.slow
def test_a_merge_moves_everything_and_the_chat_goes_on(pupil):
    session = fill(pupil)
    chat = pupil.call("start_session", subject="General")["session_id"]
    (notebook,) = (each for each in pupil.api.get("/api/notebooks")["notebooks"] if each["name"] == "General")
    pupil.api.new_record(notebook["id"], title="Mine")
    receipt = pupil.write("edit_subject", subject="General", merge_into="Calculus")
    assert receipt["moved"] == {"sessions": 1, "cards": 2, "mistakes": 1}
    assert "own notes" in receipt["notice"]
    assert_merged(pupil, session)
    assert [each["title"] for each in pupil.api.records(notebook["id"])] == ["Mine"]
    assert pupil.write("log_cards", cards=cards("d"), session_id=chat)["subject"] == "Calculus"
    removed = pupil.write("forget_session", session_id=session)["removed"]
    assert {each["kind"] for each in removed} == {"mistake", "card", "transcript", "debrief"}


@pytest.mark.exhaustive
def test_a_merge_that_loses_any_one_answer_ends_the_same(pupil, monkeypatch, new_workspace, state):
    monkeypatch.setattr("deeptutor_mcp.study.ledger.changes.FIRST_REST_SECONDS", 0.05)
    line = Line(monkeypatch)

    def merge(cut_at):
        learner = pupil.another(f"cut-{cut_at}".lower(), workspace=new_workspace())
        session = fill(learner)
        line.methods = []
        line.cut_at = cut_at
        learner.write("edit_subject", subject="General", merge_into="Calculus")
        delivered(state)
        methods = list(line.methods)
        line.cut_at = None
        assert_merged(learner, session)
        return methods

    for cut_at, method in enumerate(merge(None)):
        if method != "GET":
            merge(cut_at)
