"""The knowledge points that a mistake or a finish names are matched in DeepTutor after the call."""

import re

import pytest

from tests.support.deeptutor import ENTRIES, PATHS, points_of
from tests.support.entries import (
    entry_of,
)
from tests.support.ledger import delivered
from tests.support.line import Line
from tests.support.study import DAY, FINISH, MISTAKE, finish

RESULTS = [{"point": "limits", "result": "free"}, {"point": "Limts", "result": "missed"}]


def test_the_receipts_are_the_same_whether_deeptutor_answers_or_not(pupil, monkeypatch):
    def receipts(subject):
        mistake = pupil.write("log_mistake", **MISTAKE, knowledge_point_id="Limits", subject=subject)
        finished = pupil.write("finish_session", **FINISH, point_results=RESULTS, subject=subject)
        return [mistake | {"subject": "", "entry_id": ""}, finished | {"subject": "", "session_id": ""}]

    pupil.api.new_path()
    with_deeptutor = receipts("One")
    line = Line(monkeypatch)
    line.cut_at = 0
    line.stays_down = True
    assert receipts("Two") == with_deeptutor


def test_a_result_counts_at_once_and_a_name_that_fits_no_point_is_in_the_next_briefing(pupil, state):
    path = pupil.api.new_path()
    for _ in range(2):
        saved = pupil.write("finish_session", **FINISH, subject="Calculus", point_results=RESULTS)
    assert "unknown_points" in saved["notice"]
    (progress,) = pupil.call("get_progress")["paths"]
    assert progress["path_id"] == path["path_id"]
    assert progress["knowledge_points"][0]["observed_in_chats"]["results"]["free"] == 1
    (unknown,) = pupil.call("start_session")["unknown_points"]
    assert re.search(
        f"{saved['session_id']}, the result missed for 'Limts' was not saved.*has the point 'Limits'", unknown
    )
    # A slip in a name is not a failed write for the owner to deal with.
    delivered(state)
    finish(pupil, 2, session_id="later")
    assert "unknown_points" not in pupil.call("start_session")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({"knowledge_point_id": "missing"}, "no knowledge point 'missing'"),
        ({"path_id": "missing"}, "no path 'missing'"),
    ],
)
def test_a_mistake_whose_point_does_not_exist_is_saved_without_a_link(pupil, clock, names, cause):
    pupil.write("set_study_goal", subject="Calculus", path_id=pupil.api.new_path()["path_id"])
    pupil.write("log_mistake", **MISTAKE, **names, session_id="s")
    assert not entry_of(pupil.api, MISTAKE["question"])["mastery_path_id"]
    clock.advance(DAY)
    pupil.write("finish_session", **FINISH, session_id="s")
    (unknown,) = pupil.call("start_session")["unknown_points"]
    assert cause in unknown


def test_a_mistake_is_filed_under_its_label_point_and_course(pupil):
    api = pupil.api
    path = api.new_path()
    course_id = api.new_course()
    pupil.write("set_study_goal", subject="Calculus", path_id=path["path_id"], course_id=course_id)
    pupil.write("log_mistake", **MISTAKE, knowledge_point_id="导数", explanation="Chain rule", hints_used=2)
    (entry,) = api.get(ENTRIES, course_id=course_id, mistakes_only=True)["items"]
    assert entry["question"] == MISTAKE["question"]
    assert entry["knowledge_point_id"] == points_of(path)[1]["id"]
    assert entry["hints_used"] == 2
    assert [category["name"] for category in entry["categories"]] == ["Inner derivative"]
    assert entry["explanation"] == "Chain rule\nMisconception: Inner derivative"

    api.post(
        f"{PATHS}/topics/{path['path_id']}/objectives/{points_of(path)[0]['id']}/override", mastered=True, note="Sure"
    )
    kinds = ("assessed_by_deeptutor", "declared_by_learner", "observed_in_chats")
    points = pupil.call("get_progress")["paths"][0]["knowledge_points"]
    assert [[bool(point[kind]) for kind in kinds] for point in points] == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert api.get(f"{PATHS}/progress/{path['path_id']}")["mastery_levels"] == {}
    briefing = pupil.call("start_session")
    # The declared point is a prerequisite, so it is checked before the repair.
    assert [step["action"] for step in briefing["agenda"]] == ["check", "repair"]
    assert briefing["agenda"][1]["point"] == "导数"
    assert briefing["next_point"]["knowledge_point_name"] == "Limits"

    api.send("DELETE", f"/api/sessions/{entry['session_id']}")
    pupil.write("log_mistake", **MISTAKE | {"question": "Another"})
    assert api.get(ENTRIES)["total"] == 2
    assert api.get(ENTRIES, course_id=course_id)["total"] == 1


def test_a_points_name_works_wherever_its_id_does(pupil):
    path = pupil.api.new_path()
    named = {"path_id": path["path_id"], "knowledge_point_id": "limits"}
    point = points_of(path)[0]["id"]
    pupil.write("log_mistake", **MISTAKE, **named)
    (listed,) = pupil.call("list_question_entries", knowledge_point_id="LIMITS")["items"]
    assert listed["question"] == MISTAKE["question"]
    assert pupil.call("get_mastery_objective", **named) == pupil.call(
        "get_mastery_objective", **named | {"knowledge_point_id": point}
    )
    pupil.write("set_mastery_learner_override", **named, mastered=True)
    assert pupil.call("get_progress")["paths"][0]["knowledge_points"][0]["declared_by_learner"]["mastered"]
