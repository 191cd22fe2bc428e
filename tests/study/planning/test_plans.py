"""A goal's terms, and the plan and agenda that follow from them."""

from datetime import UTC, datetime

import pytest

from tests.support.checks import answered, choice, take
from tests.support.clock import machine_zone
from tests.support.entries import questions_in
from tests.support.study import DAY, FINISH, MISTAKE, cards, finish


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
    assert "(10% of the marks). With 50 minutes a day, everything would fit." in advice
    assert pupil.call("create_study_plan", topic="Exam", minutes_per_day=50)["does_not_fit"] == []


def test_a_plan_with_lessons_says_that_it_counts_on_them(pupil):
    outline(pupil)
    assert "assumes that each lesson works" in pupil.call("create_study_plan", topic="Physics")["notice"]


def test_a_list_of_points_that_is_cut_says_how_many_more_there_are(pupil):
    outline(pupil, subject="Exam")
    readiness = pupil.call("show_progress")["readiness"]
    assert len(readiness["to_learn"]) + readiness["more_to_learn"] == 10


def test_a_lesson_has_the_ids_that_the_mastery_tools_take(pupil):
    outline(pupil)
    lesson = pupil.call("create_study_plan", topic="Physics")["days"][0]["tasks"][0]
    ids = {"path_id": lesson["path_id"], "knowledge_point_id": lesson["knowledge_point_id"]}
    assert pupil.call("get_mastery_objective", **ids)["objective"]["name"] == lesson["name"]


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


def test_a_day_off_keeps_the_streak(learner, clock):
    learner.write("set_study_goal", subject="Words", days_off=["tuesday"])
    learner.write("finish_session", **FINISH)
    streaks = []
    for _ in range(3):
        clock.advance(86400)
        streaks.append(learner.call("get_progress")["sessions"]["participation_streak_days"])
    assert streaks == [1, 1, 0]


def test_a_second_session_has_the_minutes_that_are_left(learner, clock):
    learner.write("log_cards", subject="Words", cards=cards(*"abcdefgh"))
    for front in "abc":
        learner.write("review_card", card=front, result="free")
    assert learner.call("start_session")["minutes_today"] == 27
    learner.write("finish_session", **FINISH, minutes_observed=22)
    briefing = learner.call("start_session")
    assert briefing["minutes_today"] == 8
    assert "22 of today's 30 minutes" in briefing["about_the_agenda"]
    learner.write(
        "finish_session", report="More", debrief="More", minutes_observed=15, session_id=briefing["session_id"]
    )
    assert learner.call("start_session")["agenda"] == []
    assert learner.call("start_session", minutes=5)["agenda"][0]["action"] == "cards"
    clock.advance(86400)
    assert learner.call("start_session")["minutes_today"] == 30


@pytest.mark.parametrize("minutes", [1, 5])
def test_the_agenda_and_the_first_cards_fit_the_minutes_that_the_learner_has(learner, clock, minutes):
    fronts = [f"card {number}" for number in range(20)]
    results = [{"card": each, "result": "free"} for each in fronts[:12]]
    learner.write("set_study_goal", subject="Words", days_off=["2031-03-08"])
    learner.write("finish_session", **FINISH, new_cards=cards(*fronts), card_results=results, mistakes=[MISTAKE])
    clock.advance(5 * 86400)
    assert learner.call("start_session")["agenda"] == []
    briefing = learner.call("start_session", minutes=minutes)
    assert sum(step["count"] for step in briefing["agenda"]) == minutes
    assert sum(len(briefing["plan"][group]) for group in ("focus", "review", "new")) == minutes - 1


def test_the_agenda_says_how_many_of_the_due_reviews_it_has_time_for(learner, clock):
    results = [{"card": front, "result": "with_help"} for front in "abcdefgh"]
    finish(learner, 1, subject="Words", new_cards=cards(*"abcdefgh"), card_results=results)
    clock.advance(DAY)
    assert learner.call("start_session", minutes=5)["about_the_agenda"] == "Today has time for 5 of the 8 due reviews."


def test_the_agenda_does_not_call_a_card_due_that_was_just_missed(learner):
    results = [{"card": "a", "result": "missed"}]
    finish(learner, 1, subject="Words", new_cards=cards("a"), card_results=results, minutes_observed=30)
    briefing = learner.call("start_session")
    assert briefing["due"]["coming_back"] == 1
    assert "due review" not in briefing["about_the_agenda"]


def test_no_new_plan_is_promised_to_a_learner_who_returns_on_the_deadline(learner, clock):
    learner.write("set_study_goal", subject="Words", deadline="2031-03-07")
    learner.write("finish_session", **FINISH)
    clock.advance(4 * DAY)
    about_the_agenda = learner.call("start_session")["about_the_agenda"]
    assert about_the_agenda.startswith("The learner has missed 3 study days in a row. Today is the deadline")


def test_the_plan_begins_a_card_and_its_reverse_on_different_days(pupil):
    pupil.write("log_cards", subject="Words", cards=[each | {"reverse": True} for each in cards("a", "b")])
    days = pupil.call("create_study_plan", topic="Words")["days"]
    new_cards = [sum(task["count"] for task in day["tasks"] if task["action"] == "learn_card") for day in days[:3]]
    assert new_cards == [2, 2, 0]


def test_five_minutes_hold_no_exam_and_only_a_part_of_a_lesson(pupil):
    outline(pupil, subject="Exam")
    pupil.write("set_study_goal", deadline="2031-03-24")
    (step,) = pupil.call("start_session", minutes=5)["agenda"]
    assert step["minutes"] == 5
    assert "only one idea" in step["why"]
    assert pupil.call("start_session")["agenda"][0]["action"] == "placement_check"


def test_cards_before_the_session_shorten_the_exam_and_do_not_put_it_off(pupil):
    outline(pupil, subject="Exam")
    pupil.write("set_study_goal", deadline="2031-03-24", minutes_per_day=20)
    pupil.write("log_cards", cards=cards("a", "b", "c"))
    for front in "abc":
        pupil.write("review_card", card=front, result="free")
    first_step = pupil.call("start_session")["agenda"][0]
    assert (first_step["action"], first_step["minutes"]) == ("placement_check", 17)


def test_the_plan_has_the_reviews_that_the_scheduler_will_ask_for_and_nothing_after_the_deadline(pupil, clock):
    pupil.write("log_cards", subject="Words", cards=cards("uno"))
    days = pupil.call("create_study_plan", topic="Words", days=10)["days"]
    pupil.write("review_card", card="uno", result="free")
    due = pupil.call("get_progress")["card_trend"]["due_in_the_coming_week"]
    assert [day["date"] for day in days[1:] if day["tasks"]] == [day for day, count in due.items() if count] != []
    pupil.write("set_study_goal", deadline="2031-03-04")
    clock.advance(3 * 86400)
    assert pupil.call("create_study_plan", topic="Words")["days"] == []
    assert [step["action"] for step in pupil.call("start_session")["agenda"]] == ["ask_how_it_went"]


@pytest.mark.parametrize(
    "terms", [{"deadline": "2031-03-05"}, {"milestones": [{"name": "Quiz", "date": "2031-03-04"}]}]
)
def test_a_mock_exam_on_a_short_day_is_proposed_once(pupil, clock, terms):
    outline(pupil, subject="Exam")
    questions = [choice(number, f"Light {number}") for number in range(5)]
    clock.advance(-9 * 86400)
    take(pupil, questions, answered(*"12345"))
    clock.advance(9 * 86400)
    pupil.write("set_study_goal", minutes_per_day=5, **terms)
    (step,) = pupil.call("start_session")["agenda"]
    assert step["action"] == "mock_exam"
    questions = [choice(number, point) for number, point in enumerate(step["points"], 10)]
    take(pupil, questions, answered(*(each["answer"] for each in questions)), **step["call"]["arguments"])
    assert "mock_exam" not in [step["action"] for step in pupil.call("start_session", minutes=30)["agenda"]]


def test_a_plan_for_a_misspelt_subject_names_the_likely_one(pupil):
    outline(pupil, subject="Biology")
    assert "Did you mean 'Biology'?" in pupil.error("create_study_plan", topic="Biolgy")["message"]


def test_on_the_deadline_the_plan_says_what_the_agenda_says(pupil, clock):
    outline(pupil, subject="Exam")
    pupil.write("set_study_goal", deadline="2031-03-04")
    clock.advance(86400)
    assert pupil.call("create_study_plan", topic="Exam")["notice"] == pupil.call("start_session")["about_the_agenda"]


def test_the_summary_and_the_agenda_move_on_from_a_point_that_keeps_going_wrong(pupil, clock):
    outline(pupil, subject="Exam")
    for numbers in ((1, 2, 3), (4, 5, 6)):
        take(pupil, [choice(number, "Light 0") for number in numbers], answered("", "", ""))
        clock.advance(86400)
    briefing = pupil.call("start_session")
    assert "learning “Light 1” would gain the most marks" in briefing["readiness_summary"]
    assert briefing["next_point"]["knowledge_point_name"] == "Light 1"


@pytest.mark.parametrize(
    ("terms", "is_all_known", "point"),
    [
        ({"topic_weights": {"Heavy": 90}}, False, "Heavy 0"),
        ({"milestones": [{"name": "Quiz on Heavy", "date": "2031-03-14"}]}, False, "Heavy 0"),
        ({"topic_weights": {"Heavy 2": 40}}, True, "Heavy 2"),
    ],
)
def test_every_report_names_the_point_that_the_agenda_starts_with(pupil, clock, terms, is_all_known, point):
    outline(pupil, subject="Exam")
    pupil.write("set_study_goal", **terms)
    questions = [choice(number, f"{module} {number}") for module in ("Light", "Heavy") for number in range(5)]
    take(pupil, questions, answered(*(each["answer"] if is_all_known else "" for each in questions)))
    clock.advance(DAY)
    briefing = pupil.call("start_session")
    first = next(step for step in briefing["agenda"] if "point" in step or "points" in step)
    assert (first.get("point") or first["points"][0]) == point
    assert f"“{point}”" in briefing["readiness_summary"]
    assert briefing["next_point"]["knowledge_point_name"] == point
    assert briefing["in_deeptutor"]["paths"][0]["knowledge_point_name"] == point
    assert pupil.call("get_progress")["readiness"]["summary"] == briefing["readiness_summary"]


def test_progress_says_what_its_counts_count(pupil):
    outline(pupil, subject="Exam")
    assert "points, not answers" in pupil.call("get_progress")["readiness"]["about_counts"]


def test_a_long_mixed_check_takes_its_minutes_off_the_day(pupil):
    outline(pupil, subject="Exam")
    questions = [choice(number, f"{('Light', 'Heavy')[number % 2]} {number % 3}") for number in range(14)]
    take(pupil, questions, answered(*(each["answer"] for each in questions)))
    assert pupil.call("start_session")["minutes_today"] == 2
