"""DeepTutor's Practice tools give our figures for our cards."""

from datetime import datetime

import pytest

from tests.support.deeptutor import PRACTICE
from tests.support.study import cards


@pytest.fixture
def ids(pupil):
    """Six cards, of which one is known, one is suspended, and two of the four new ones are left for today."""
    added = pupil.write("log_cards", subject="Words", cards=cards(*"abcdef"))["added"]
    pupil.write("set_study_goal", new_cards_per_day=3, timezone="Asia/Tokyo")
    pupil.write("edit_card", card="b", suspended=True)
    pupil.write("review_card", card="a", result="easy")
    return {each["front"]: each["id"] for each in added}


def test_the_summary_and_the_queue_have_todays_round(pupil, ids):
    pupil.api.new_question()
    summary = pupil.call("practice_summary")
    in_a_round = pupil.call("get_due_cards", all_subjects=True)
    questions = [each["front"] for each in (*in_a_round["cards"], *in_a_round["questions"])]
    assert summary["due"] == len(questions) == 3
    assert summary["reviewed_today"] == 1
    assert summary["timezone"] == "Asia/Tokyo"
    assert summary["total"] == pupil.api.get(f"{PRACTICE}/summary")["total"] == 7
    assert pupil.call("learning_overview")["practice"] == summary
    assert {row["entry"]["question"] for row in pupil.call("practice_queue")} == set(questions)


def test_a_cards_state_has_our_due_date(pupil, ids):
    receipt = pupil.write("review_card", card="c", result="easy")
    state = pupil.call("get_practice_question", entry_id=ids["c"])["state"]
    assert state["due_at"] == datetime.fromisoformat(receipt["due_at"]).timestamp()
    assert pupil.call("get_practice_question", entry_id=ids["b"])["state"]["due_at"] is None


def test_a_first_review_masters_no_card_and_is_in_the_history(pupil, ids):
    review = {"entry_id": ids["c"], "request_id": "first", "version": 0, "rating": "hard", "self_report": True}
    assert not pupil.write("record_practice_review", **review)["mastered"]
    (session,) = pupil.call("get_study_history")["sessions"]
    assert session["card_results"][-1] == {"id": ids["c"], "card": "c", "result": "hard"}


def test_the_analytics_count_days_in_the_zone_that_the_learner_set(pupil):
    pupil.write("set_study_goal", subject="Words", timezone="Pacific/Kiritimati")
    pupil.write("log_cards", subject="Words", cards=[{"front": "uno", "back": "one"}])
    assert pupil.call("practice_analytics")["timezone"] == "Pacific/Kiritimati"


def test_a_learner_with_no_cards_gets_deeptutors_own_figures(pupil):
    pupil.api.new_question()
    summary = pupil.api.get(f"{PRACTICE}/summary", timezone="Europe/Berlin")
    assert pupil.call("practice_summary", timezone="Europe/Berlin") == summary
    assert pupil.call("learning_overview", timezone="Europe/Berlin")["practice"] == summary
    assert pupil.call("practice_queue") == pupil.api.get(f"{PRACTICE}/queue") != []
