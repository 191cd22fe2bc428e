"""What chats observe of points, and what follows from it: readiness, pace and plans."""

from datetime import datetime

import pytest

from tests.support.checks import answered, choice, grader_of, objective, take
from tests.support.clock import machine_zone
from tests.support.study import FINISH, MISTAKE

DAY = 86400
NAMES = ["Limits", "导数", "Chain rule", "Series", "Integrals", "Areas"]


@pytest.fixture
def helpers(deeptutor):
    return grader_of(deeptutor)


@pytest.fixture
def path(pupil, clock):
    clock.set(datetime(2031, 3, 1, 12, tzinfo=machine_zone()))
    points = [{"name": name, "type": "procedure"} for name in NAMES]
    modules = [{"name": "Rates", "knowledge_points": points[:4]}, {"name": "Sums", "knowledge_points": points[4:]}]
    path = pupil.write("create_mastery_path", name="Calculus", goal="G", modules=modules)
    milestones = [{"name": "Quiz on Sums", "date": "2031-03-13"}]
    pupil.write("set_study_goal", subject="Calculus", deadline="2031-03-25", milestones=milestones)
    return path


def results(*pairs):
    return [{"point": point, "result": result} for point, result in pairs]


def states(pupil):
    return [
        (each["state"], each["next"], each["days_ago"]) for each in pupil.call("get_progress")["readiness"]["points"]
    ]


@pytest.mark.slow
def test_success_in_a_chat_is_observed_and_leads_to_a_check(pupil, path, clock):
    sent = results(("limits", "missed"), ("Limits", "free"), ("Limits", "free"), ("导数", "with_help"))
    for _ in range(2):
        pupil.write("finish_session", **FINISH, point_results=[*sent, *results(("Nope", "free"))])
        (unknown,) = pupil.call("start_session")["unknown_points"]
        assert "'Nope'" in unknown
    point = pupil.call("get_progress")["paths"][0]["knowledge_points"][0]
    assert point["observed_in_chats"] == {
        "mistakes": 0, "unresolved": 0, "sessions": 1, "last": "2031-03-01",
        "results": {"free": 1, "with_help": 0, "missed": 1},
    }  # fmt: skip
    assert point["assessed_by_deeptutor"] is None
    assert objective(pupil.api, path)["status"] == "new"
    take(pupil, [choice(n, "Chain rule") for n in (1, 2, 3)] + [choice(1, "Series")], answered("2", "3", "4", "2"))
    clock.advance(2 * DAY)
    assert states(pupil)[:5] == [
        ("observed", "check", 2), ("weak", "repair", 2), ("assessed", "nothing", 2), ("observed", "check", 2),
        ("untouched", "learn", None),
    ]  # fmt: skip
    briefing = pupil.call("start_session")
    assert briefing["points"] == {"to_repair": ["导数"], "to_check": ["Limits", "Series"], "to_learn": NAMES[4:]}
    plan = pupil.call("create_study_plan", topic="Calculus")
    firsts = {
        task.get("name"): task["action"] for day in reversed(plan["days"]) for task in day["tasks"] if "name" in task
    }
    assert [firsts.get(name) for name in NAMES] == [None, "repair", None, None, "learn", "learn"]
    assert "mixed_check" in [task["action"] for day in plan["days"] for task in day["tasks"]]
    assert plan["skipped_as_mastered"] == []
    pupil.write("log_mistake", **MISTAKE, knowledge_point_id="Chain rule")
    assert states(pupil)[2] == ("weak", "repair", 0)


def test_a_subject_follows_the_path_of_its_checks_and_a_finish_finds_their_session(pupil, path):
    pupil.write("set_study_goal", subject="Exam", deadline="2031-03-10")
    session = pupil.call("start_session", subject="Exam")["session_id"]
    take(pupil, [choice(1)], answered("3"), session_id=session)
    assert pupil.write("finish_session", **FINISH)["session_id"] == session
    assert "repair" in [task["action"] for task in pupil.call("create_study_plan", topic="Exam")["days"][1]["tasks"]]
    assert pupil.call("get_progress")["pace"]["days_left"] == 9


def test_the_next_point_is_proposed_for_a_check(pupil, path):
    assert "proposal" not in pupil.call("start_session")["next_point"]
    pupil.write("finish_session", **FINISH, point_results=results(*((name, "free") for name in NAMES)))
    assert "start_check" in pupil.call("start_session")["next_point"]["proposal"]


def test_the_run_begins_when_the_deadline_is_set_and_anew_once_it_has_passed(pupil, path, clock):
    def pace():
        return pupil.call("start_session")["pace"]

    take(pupil, [choice(1, name) for name in NAMES], answered(*"222333"))
    assert pace()["status"] == "unknown"
    assert pace()["points_left"] == 3
    clock.advance(12 * DAY)
    pupil.write("set_study_goal", goal="Pass")
    assert pace()["since"] == "2031-03-01"
    assert pace()["score_needed_today"] == 0.62
    assert pace()["points_ahead"] == -2
    summary = pupil.call("get_progress")["readiness"]["summary"]
    assert summary.startswith("Behind with 12 days left, after 11 days away: the expected score is 47%")
    assert pupil.call("start_session")["readiness_summary"] == summary
    assert pupil.call("show_progress")["readiness"]["summary"] == summary
    clock.advance(18 * DAY)
    assert pace()["status"] == "deadline_passed"
    pupil.write("set_study_goal", deadline="2031-04-10")
    assert pace()["status"] == "unknown"
    pupil.write("set_study_goal", clear=["deadline"])
    assert "pace" not in pupil.call("start_session")


def test_replies_say_whether_the_target_is_the_learners_own(pupil, path):
    assert "the default target of 80%" in pupil.call("get_progress")["readiness"]["summary"]
    assert not pupil.write("set_study_goal", target_score=0.65)["target_is_the_default"]
    assert "a target of 65%" in pupil.call("get_progress")["readiness"]["summary"]
    assert pupil.error("set_study_goal", target_score=65, confirm=True)["field"] == "target_score"
    assert pupil.write("set_study_goal", clear=["target_score"])["target_score"] == 0.8


def test_a_point_that_was_only_missed_in_a_placement_check_is_to_be_learnt(pupil, path):
    pupil.write("set_study_goal", topic_weights={"Areas": 50})
    take(pupil, [choice(1, name) for name in NAMES], answered(*"222233"))
    briefing = pupil.call("start_session")
    assert briefing["points"]["to_learn"] == ["Integrals", "Areas"]
    assert "learning “Areas” would gain the most marks" in briefing["readiness_summary"]
    take(pupil, [choice(2, "Areas")], answered("4"))
    assert pupil.call("start_session")["points"]["to_repair"] == ["Areas"]


def test_a_plan_fills_the_days_to_the_deadline(pupil, path):
    pupil.write("set_study_goal", minutes_per_day=40)
    days = pupil.call("create_study_plan", topic="Calculus", days=40)["days"]
    assert len(days) == 25
    assert all(day["tasks"] for day in days)
    assert days[12]["milestones"] == ["Quiz on Sums"]

    def numbers(action, name=None):
        return [
            n
            for n, day in enumerate(days)
            for each in day["tasks"]
            if (each["action"], each.get("name")) == (action, name)
        ]

    # The milestone names the module of the last two points.
    assert [numbers("learn", name) for name in NAMES] == [[1], [2], [2], [3], [0], [1]]
    assert numbers("mock_exam") == [11, 18]
    assert {day["minutes"] for day in days[4:-1]} == {40}


def test_a_due_review_is_not_said_to_gain_the_most_marks_when_another_point_would(pupil, clock):
    points = [{"name": "Symbols", "type": "memory"}, {"name": "Limits", "type": "procedure"}]
    modules = [{"name": "Rates", "knowledge_points": points}]
    pupil.write("create_mastery_path", name="Calculus", goal="G", modules=modules, subject="Calculus")
    pupil.write("set_study_goal", topic_weights={"Limits": 90})
    take(pupil, [choice(1, "Symbols")], answered("2"))
    take(pupil, [choice(number) for number in range(4)], answered(*"1234"))
    clock.advance(DAY)
    briefing = pupil.call("start_session")
    assert briefing["agenda"][0]["action"] == "review_point"
    assert briefing["agenda"][0]["points"] == ["Symbols"]
    assert "practice questions on “Limits” would gain the most marks" in briefing["readiness_summary"]


def test_progress_says_why_an_exam_with_no_path_has_no_score(pupil, clock):
    clock.set(datetime(2031, 3, 1, 12, tzinfo=machine_zone()))
    pupil.write("set_study_goal", subject="Chemistry", goal="Pass")
    assert "no_outlook" not in pupil.call("get_progress")
    pupil.write("set_study_goal", deadline="2031-03-25")
    assert "create_mastery_path" in pupil.call("get_progress")["no_outlook"]


def test_an_old_answer_is_not_said_to_be_going_well(pupil, path, clock):
    take(pupil, [choice(1)], answered("2"))
    clock.advance(10 * DAY)
    about_the_points = pupil.call("get_progress")["pace"]["about_the_points"]
    assert about_the_points.endswith("Went well when last tried, but not mastered yet: 1 point.")


@pytest.mark.parametrize(("misses", "is_a_slip"), [(1, True), (2, False)])
def test_only_a_single_miss_is_called_a_slip(pupil, path, misses, is_a_slip):
    questions = [choice(number, NAMES[0]) for number in range(3 + misses)]
    take(pupil, questions, answered("1", "2", "3", *["None of the above"] * misses))
    agenda = pupil.call("start_session", minutes=600)["agenda"]
    (repair,) = [step for step in agenda if step["action"] == "repair"]
    assert ("mostly gone well" in repair["why"]) == is_a_slip
