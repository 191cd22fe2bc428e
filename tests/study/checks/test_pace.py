"""Pace is the expected score against a line to the target, and one sentence says so."""

from dataclasses import replace
from datetime import date, timedelta
from itertools import product

import pytest

from deeptutor_mcp.study.checks.outlook import Outlook, outlook_of
from deeptutor_mcp.study.checks.pace import pace_of
from deeptutor_mcp.study.checks.scores import FirstAnswer, PointAnswers
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.reports.summary import BestStep, ReadinessSummary

FIRST = date(2031, 3, 3)


def answers_on(day, checks, points=10):
    """`checks` gives, by day, on how many points a question went right."""
    return [
        PointAnswers(1 / points, [FirstAnswer(day - on, number < right) for on, right in checks.items()])
        for number in range(points)
    ]


def pace_on(day, checks, points=10, days_away=0, **terms):
    """The pace on that day of a run of 21."""
    answers = answers_on(day, checks, points)
    goal = GoalTerms(deadline=FIRST + timedelta(21), **terms)
    return pace_of(goal, FIRST, FIRST + timedelta(day), answers, outlook_of(answers), days_away)


@pytest.mark.parametrize(
    ("day", "checks", "status"),
    [
        (0, {}, "unknown"),
        (5, {}, "unknown"),
        (0, {0: 3}, "unknown"),
        (1, {0: 1}, "unknown"),
        (1, {1: 5}, "unknown"),
        (1, {0: 9}, "on_pace"),
        (5, {0: 3}, "behind"),
        (5, {0: 3, 5: 5}, "on_pace"),
        (5, {0: 3, 5: 9}, "ahead"),
        (10, {10: 3}, "behind"),
        (21, {0: 3, 20: 7}, "behind"),
        (21, {0: 3, 20: 10}, "done"),
        (22, {0: 3}, "deadline_passed"),
    ],
)
def test_the_status_follows_the_expected_score(day, checks, status):
    assert pace_on(day, checks).status == status


def test_the_score_needed_rises_from_just_under_the_first_score_to_the_target_over_study_days():
    assert pace_on(0, {0: 5}).score_needed_today == 0.45
    assert pace_on(7, {0: 5}).score_needed_today == 0.57
    assert pace_on(21, {0: 5}, target_score=0.65).score_needed_today == 0.65
    assert pace_on(2, {0: 5}, days_off=["monday", "tuesday"]).score_needed_today == 0.45


def test_old_evidence_puts_nobody_ahead():
    assert pace_on(2, {0: 2, 2: 10}).status == "ahead"
    assert pace_on(8, {0: 2, 2: 10}).status == "ahead"
    assert pace_on(9, {0: 2, 2: 10}).status == "on_pace"


def test_nobody_is_ahead_after_days_away():
    assert pace_on(7, {0: 2, 2: 10}).status == "ahead"
    assert pace_on(7, {0: 2, 2: 10}, days_away=4).status == "on_pace"


@pytest.mark.parametrize("days_away", [0, 4])
def test_behind_means_under_the_score_needed_today(days_away):
    for day, right in product(range(1, 22), range(11)):
        checks = {0: 4, day: right}
        pace = pace_on(day, checks, days_away=days_away)
        assert (pace.status == "behind") == (outlook_of(answers_on(day, checks)).expected < pace.score_needed_today)


def test_nobody_is_on_pace_on_the_eve_with_less_than_the_target():
    checks = {0: 3, 20: 6}
    expected = outlook_of(answers_on(20, checks)).expected
    assert pace_on(20, checks, target_score=expected + 0.04).status == "behind"


def test_a_learner_who_stays_away_and_has_no_score_is_behind():
    assert pace_on(5, {}, days_away=4).status == "behind"


@pytest.mark.parametrize("earlier", [2, 6, 10, 14, 18])
@pytest.mark.parametrize("day", [17, 19, 21])
def test_18_of_20_in_a_recent_mock_is_not_behind(earlier, day):
    checks = dict.fromkeys((0, 5, 10, 14), earlier) | {17: 18}
    assert pace_on(day, checks, points=20).status != "behind"


SUMMARY = ReadinessSummary(Outlook(0.62, 0.5, 0.73, 0, ""), 0.8, True, 12, "behind", 4, BestStep("learn", "{Limits}"))


def test_the_summary_has_every_fact_in_each_language():
    assert SUMMARY.in_each_language() == {
        "en": "Behind with 12 days left, after 4 days away: the expected score is 62% (probably 50% to 73%) against "
        "the default target of 80%, and learning “{Limits}” would gain the most marks.",
        "zh": "进度落后，还剩 12 天，已有 4 天没学：预计得分 62%（多半在 50% 到 73% 之间），默认目标是 80%，"
        "学习“{Limits}”最能提分。",
    }
    assert SUMMARY.short_of_target == 0.18


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"is_default_target": False, "target": 0.7}, "against a target of 70%"),
        ({"days_left": 1}, "Behind with 1 day left"),
        ({"days_left": 0, "status": "done"}, "On target with the deadline today"),
        ({"days_left": 0}, "Below target with the deadline today, after 4 days away:"),
        ({"status": "ahead", "days_away": 0}, "Ahead of schedule with 12 days left: the expected score is 62%"),
        ({"days_left": 0}, "and today is only for a light review."),
        ({"days_left": None, "status": None}, "No deadline is set"),
        ({"days_left": -1, "status": "deadline_passed"}, "The deadline has passed: the expected"),
        ({"outlook": None, "status": "unknown"}, "too few answers"),
        ({"best_step": BestStep("review_mistake", "Limits")}, "the open mistake on “Limits”"),
        ({"best_step": BestStep("no_time", "")}, "and the plan has no time left for practice."),
    ],
)
def test_the_summary_fits_the_case(changes, words):
    sentences = replace(SUMMARY, **changes).in_each_language()
    assert words in sentences["en"]
    assert sentences["zh"] != SUMMARY.sentence("zh")
