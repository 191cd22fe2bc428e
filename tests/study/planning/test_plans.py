"""A goal's terms, and the plan and agenda that follow from them."""

from datetime import UTC, datetime

import pytest

from tests.support.clock import machine_zone
from tests.support.entries import questions_in
from tests.support.study import FINISH, MISTAKE, cards


@pytest.fixture(autouse=True)
def _on_a_monday(clock):
    clock.set(datetime(2031, 3, 3, 14, tzinfo=machine_zone()))


def outline(pupil, **more):
    modules = [
        {"name": module, "knowledge_points": [{"name": f"{module} {number}"} for number in range(5)]}
        for module in ("Light", "Heavy")
    ]
    return pupil.write("create_mastery_path", name="Physics", goal="G", modules=modules, **more)


def test_work_that_does_not_fit_is_named_and_what_counts_least_is_dropped(pupil):
    path = outline(pupil)
    terms = {"deadline": "2031-03-08", "topic_weights": {"heavy": 90}}
    assert pupil.write("set_study_goal", subject="Exam", path_id="physics", **terms)["path_id"] == path["path_id"]
    plan = pupil.call("create_study_plan", topic="Exam")
    assert [task["name"] for task in plan["does_not_fit"]] == [f"Light {number}" for number in range(5)]
    actions = [[task["action"] for task in day["tasks"]] for day in plan["days"]]
    assert actions[0][0] == "placement_check"
    assert actions[3][0] == "mock_exam"
    assert actions[5] == ["revise"]
    advice = pupil.call("start_session")["about_the_agenda"]
    assert advice in plan["notice"]
    assert "(10% of the marks), or study about 50 minutes a day" in advice
    assert pupil.call("create_study_plan", topic="Exam", minutes_per_day=50)["does_not_fit"] == []


def test_terms_that_cannot_be_meant_change_nothing(pupil):
    outline(pupil, subject="Exam")
    week = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
    for terms in ({"topic_weights": {"Heavvy": 5}}, {"days_off": week}, {"timezone": "Mars"}, {"path_id": "Nope"}):
        assert [pupil.error("set_study_goal", confirm=True, goal="New", **terms)["field"]] == list(terms)
    assert pupil.call("get_progress")["goal"]["goal"] is None


def test_the_learners_time_zone_holds_for_every_subject_and_client(learner, clock):
    clock.set(datetime(2031, 3, 3, 15, tzinfo=UTC))
    learner.write("set_study_goal", subject="Spanish", timezone="Pacific/Kiritimati")
    briefing = learner.another("other", timezone="UTC").call("start_session", subject="French")
    assert briefing["today"] == "2031-03-04"
    assert briefing["timezone"] == "Pacific/Kiritimati"
    learner.write("set_study_goal", subject="Spanish", clear=["timezone"])
    assert learner.call("start_session")["today"] == "2031-03-03"


def test_a_courses_units_are_planned_and_checked(pupil):
    course = pupil.write("create_course", name="History")
    units = [{"title": title} for title in ("Rome", "Vikings", "Mongols")]
    pupil.write("replace_course_syllabus", course_id=course["course"]["id"], units=units)
    pupil.write("set_study_goal", subject="Exam", course_id="history")
    question = {"point": "Rome", "question": "When did it fall?", "answer": "476"}
    check = pupil.write("start_check", questions=[question])
    pupil.write("answer_check", check_id=check["check_id"], answers=[{"question_id": "q1", "answer": "476"}])
    assert pupil.call("get_progress")["readiness"]["counts"] == {
        "assessed": 0,
        "observed": 1,
        "weak": 0,
        "untouched": 2,
    }
    tasks = [task for day in pupil.call("create_study_plan", topic="Exam")["days"] for task in day["tasks"]]
    assert [task["name"] for task in tasks if task["action"] == "learn"] == ["Vikings", "Mongols"]
    call = pupil.call("start_session")["agenda"][0]["call"]
    assert pupil.call(call["tool"], **call["arguments"])["topic"] == "Vikings"


def test_the_last_review_covers_every_card_once_over_the_final_days(learner, clock):
    fronts = [f"card {number}" for number in range(9)]
    learner.write("log_cards", subject="Words", cards=cards(*fronts))
    for days in (3, 1):
        results = [{"card": each, "result": "free"} for each in fronts]
        learner.write("finish_session", **FINISH, card_results=results, session_id=f"chat-{days}")
        clock.advance(days * 86400)
    learner.write("set_study_goal", deadline="2031-03-10")
    asked = []
    for _ in range(4):
        asked.append([card["front"] for card in learner.call("get_due_cards")["cards"]])
        for front in asked[-1]:
            learner.write("review_card", card=front, result="free")
        assert learner.call("get_due_cards")["cards"] == []
        clock.advance(86400)
    assert list(map(len, asked)) == [3, 3, 3, 0]
    assert sorted(front for day in asked for front in day) == fronts


def test_an_archived_subject_is_no_default_and_only_it_can_be_deleted(pupil, clock):
    pupil.write("log_cards", subject="Spanish", cards=cards("uno"))
    pupil.write("finish_session", **FINISH, subject="Latin", new_cards=cards("unus", "duo"), mistakes=[MISTAKE])
    assert pupil.error("edit_subject", subject="Latin", delete=True, confirm=True)["field"] == "delete"
    pupil.write("edit_subject", subject="Latin", archived=True)
    clock.advance(3 * 86400)
    briefing = pupil.call("start_session")
    assert briefing["subject"] == "Spanish"
    assert briefing["other_subjects"] == []
    assert "due_in_other_subjects" not in briefing
    assert [each["subject"] for each in pupil.call("get_due_cards", all_subjects=True)["subjects"]] == ["Spanish"]

    gone = pupil.write("edit_subject", subject="Latin", delete=True)
    assert {kind: count for kind, count in gone["removed"].items() if count} == {
        "sessions": 1,
        "cards": 2,
        "mistakes": 1,
    }
    assert questions_in(pupil.api) == ["uno"]
    assert len(pupil.api.get("/api/notebooks")["notebooks"]) == 1
    assert "archived_subjects" not in pupil.call("start_session")


def test_a_day_off_keeps_the_streak_and_a_second_session_is_called_extra(learner, clock):
    learner.write("set_study_goal", subject="Words", days_off=["tuesday"])
    learner.write("finish_session", **FINISH)
    assert "extra" in learner.call("start_session")["about_the_agenda"]
    streaks = []
    for _ in range(3):
        clock.advance(86400)
        streaks.append(learner.call("get_progress")["sessions"]["participation_streak_days"])
    assert streaks == [1, 1, 0]
