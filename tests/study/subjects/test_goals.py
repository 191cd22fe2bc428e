"""Goals and benchmarks."""

from tests.support.entries import (
    notebook_of,
)


def test_goals_merge_and_benchmarks_leave_gaps_empty(learner):
    phases = [
        {"name": "Late", "until": "2099-01-01"},
        {"name": "Over", "until": "2001-01-01"},
        {"name": "Now", "until": "2090-01-01"},
    ]
    learner.write(
        "set_study_goal",
        subject="Piano",
        goal="Grade 5",
        mission="Why",
        phases=phases,
        milestones=[{"name": "Exam", "date": "2090-01-01"}],
    )
    for expected in ("saved", "unchanged"):
        assert (
            learner.write("set_study_goal", goal="", phases=[], deadline="2099-01-01", clear=["mission"])["status"]
            == expected
        )
    goal = learner.call("start_session")["goal"]
    assert goal["goal"] == "Grade 5"
    assert goal["mission"] is None
    assert goal["phase"]["name"] == "Now"
    assert goal["next_milestone"]["name"] == "Exam"
    assert learner.error("set_study_goal", deadline="01/02/2030", confirm=True)["field"] == "deadline"
    measures = [{"name": "Tempo", "value": 0, "unit": "bpm"}, {"name": "Sight-reading", "value": None}]
    assert [learner.write("log_benchmark", measures=measures)["status"] for _ in range(2)] == ["saved", "already_saved"]
    assert learner.call("get_progress")["benchmarks"][0]["measures"] == {"Tempo": 0, "Sight-reading": None}


def test_two_scores_on_one_day_and_a_deadline_with_a_time(learner):
    for score in (70, 85):
        learner.write("log_benchmark", measures=[{"name": "Mock", "value": score}])
    assert [row["measures"]["Mock"] for row in learner.call("get_progress")["benchmarks"]] == [70, 85]
    assert learner.write("set_study_goal", deadline="2040-06-30T23:30:00-08:00")["deadline"] == "2040-06-30"


def test_a_measure_under_a_new_name_is_shown_the_names_like_it(learner):
    learner.write("log_benchmark", measures=[{"name": "Reading speed", "value": 100}])
    saved = learner.write("log_benchmark", measures=[{"name": "speed (wpm)", "value": 110}, {"name": "Tone"}])
    assert saved["similar_measures"] == {"speed (wpm)": ["Reading speed"]}


def test_a_goal_cannot_name_a_path_that_deeptutor_lacks(pupil):
    assert pupil.error("set_study_goal", path_id="missing", confirm=True)["code"] == "NOT_FOUND"


def test_while_deeptutor_is_away_a_goal_keeps_its_path_unconfirmed(learner):
    saved = learner.write("set_study_goal", subject="Piano", path_id="Scales")
    assert saved["path_id"] == "Scales"
    assert "without checking that they exist" in saved["notice"]


def test_deeptutor_gets_a_goal_and_a_benchmark_in_words(pupil):
    pupil.write("set_study_goal", subject="Piano", goal="Grade 5", new_cards_per_day=0, rules=["Go slowly"])
    pupil.write("log_benchmark", measures=[{"name": "Tempo", "value": 0, "unit": "bpm"}, {"name": "Sight-reading"}])
    goal, benchmark = notebook_of(pupil.api)["records"][-2:]
    assert goal["output"].startswith("New cards a day: 0\n\nThe learner's rule for tutors: Go slowly\n\nSet through")
    assert benchmark["output"].startswith("- Tempo: 0 bpm\n- Sight-reading: not measured")
