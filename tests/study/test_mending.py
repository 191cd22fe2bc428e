import pytest

from tests.study.test_loop import FINISH, MISTAKE, TALK, cards, categories
from tests.support.deeptutor import points_of
from tests.support.ledger import delivered
from tests.support.line import Line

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
        assert (briefing["subject"], briefing["sessions_finished"]) == ("Linear algebra", 1)
    assert "Linear algebra: cards" in categories(pupil.api)


def fill(pupil):
    pupil.write("finish_session", report="First", debrief="First", subject="Calculus", new_cards=cards("c"))
    session = pupil.write("finish_session", **WHOLE, subject="General", new_cards=cards("a", "b"))["session_id"]
    pupil.write("set_study_goal", subject="General", goal="Pass")
    return session


def assert_merged(pupil, session):
    progress = pupil.call("get_progress", subject="Calculus")
    assert [progress[part]["total"] for part in ("sessions", "cards", "mistakes")] == [2, 3, 1]
    assert (progress["cards"]["learning"], progress["goal"]["goal"], progress["other_subjects"]) == (1, "Pass", [])
    assert pupil.call("get_study_history", session_id=session)["transcript"] == TALK
    assert not any(name.startswith("General") for name in categories(pupil.api))
    assert categories(pupil.api)["Calculus: cards"]["entry_count"] == 3


@pytest.mark.slow
def test_a_merge_moves_everything_and_the_chat_goes_on(pupil):
    session = fill(pupil)
    chat = pupil.call("start_session", subject="General")["session_id"]
    (notebook,) = (each for each in pupil.api.get("/api/notebooks")["notebooks"] if each["name"] == "General")
    pupil.api.new_record(notebook["id"], title="Mine")
    receipt = pupil.write("edit_subject", subject="General", merge_into="Calculus")
    assert (receipt["moved"], "own notes" in receipt["notice"]) == ({"sessions": 1, "cards": 2, "mistakes": 1}, True)
    assert_merged(pupil, session)
    assert [each["title"] for each in pupil.api.records(notebook["id"])] == ["Mine"]
    assert pupil.write("log_cards", cards=cards("d"), session_id=chat)["subject"] == "Calculus"
    removed = pupil.write("forget_session", session_id=session)["removed"]
    assert {each["kind"] for each in removed} == {"mistake", "card", "transcript", "debrief"}


@pytest.mark.exhaustive
def test_a_merge_that_loses_any_one_answer_ends_the_same(pupil, monkeypatch, new_workspace, state):
    monkeypatch.setattr("deeptutor_mcp.study.sync.courier.FIRST_RETRY_SECONDS", 0.05)
    line = Line(monkeypatch)

    def merge(cut_at):
        learner = pupil.another(f"cut-{cut_at}".lower(), workspace=new_workspace())
        session = fill(learner)
        line.methods, line.cut_at = [], cut_at
        learner.write("edit_subject", subject="General", merge_into="Calculus")
        delivered(state)
        methods, line.cut_at = list(line.methods), None
        assert_merged(learner, session)
        return methods

    for cut_at, method in enumerate(merge(None)):
        if method != "GET":
            merge(cut_at)


def test_a_points_name_works_wherever_its_id_does(pupil):
    path = pupil.api.new_path()
    named, point = {"path_id": path["path_id"], "knowledge_point_id": "limits"}, points_of(path)[0]["id"]
    entry = pupil.write("log_mistake", **MISTAKE, **named)["entry_id"]
    assert [str(row["id"]) for row in pupil.call("list_question_entries", knowledge_point_id="LIMITS")["items"]] == [
        entry
    ]
    assert pupil.call("get_mastery_objective", **named) == pupil.call(
        "get_mastery_objective", **named | {"knowledge_point_id": point}
    )
    pupil.write("set_mastery_learner_override", **named, mastered=True)
    assert pupil.call("get_progress")["paths"][0]["knowledge_points"][0]["declared_by_learner"]["mastered"]
