"""Whether the learner will reach the target score by the deadline. docs/reference/checks.md has the method.

The "run" is the time from setting the deadline to the deadline. The "line" rises evenly over the run's study days, from
the score with which the run began to the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from deeptutor_mcp.study.checks.outlook import FEWEST_ANSWERS, Outlook, answers_as_of, answers_since, outlook_of
from deeptutor_mcp.study.checks.scores import PointAnswers
from deeptutor_mcp.study.records import GoalTerms

PaceStatus = Literal["ahead", "on_pace", "behind", "done", "unknown", "deadline_passed"]

# At the start of a run, a score this far under the line is still on pace. The tolerance shrinks to 0 at the deadline.
TOLERANCE = 0.05
# Only answers of these latest days, today among them, can put a learner ahead.
RECENT_DAYS = 7


@dataclass(frozen=True)
class Pace:
    status: PaceStatus
    # The lowest expected score that is not behind today. None until there are enough answers for a score.
    score_needed_today: float | None = None
    # The expected score less the line. It is 0 unless the learner is ahead or behind.
    lead: float = 0


def pace_of(
    goal: GoalTerms,
    began_on: date,
    today: date,
    points: Sequence[PointAnswers],
    outlook: Outlook | None,
    days_away: int,
) -> Pace | None:
    """Compare the `outlook` of the `points` with the line. None if the goal has no deadline.

    `days_away` is how long the learner has stayed away from study, or 0.
    """
    if goal.deadline is None:
        return None
    days_left = (goal.deadline - today).days
    study_days_gone = len(goal.study_days(began_on, today))
    study_days_in_all = len(goal.study_days(began_on, goal.deadline))
    part_gone = study_days_gone / study_days_in_all if study_days_gone < study_days_in_all else 1
    if outlook is None and days_left < 0:
        return Pace("deadline_passed")
    if outlook is None:
        return Pace("behind" if days_away and part_gone else "unknown")
    # The first score is that of the run's first day, or of the first later day with enough answers.
    age_of_first_score = min(max(0, (today - began_on).days), _days_since_enough_answers(points))
    first_outlook = outlook_of(answers_as_of(points, age_of_first_score))
    assert first_outlook
    first_score = min(goal.target, first_outlook.expected)
    has_later_answers = any(answer.days_ago < age_of_first_score for point in points for answer in point.answers)
    line = round(first_score + part_gone * (goal.target - first_score), 2)
    lead = round(outlook.expected - line, 2)
    score_needed = max(0, round(line - (1 - part_gone) * TOLERANCE, 2))

    status: PaceStatus = "on_pace"
    if days_left < 0:
        status = "deadline_passed"
    elif outlook.expected < score_needed:
        status = "behind"
    elif days_left == 0:
        status = "done"
    elif not has_later_answers and outlook.expected < goal.target - TOLERANCE:
        # The line begins at the first day's score, so being near the line says nothing until there are later answers.
        status = "unknown"
    elif lead > 0 and not days_away and _is_surely_above(line, points):
        status = "ahead"
    return Pace(status, score_needed, lead if status in ("ahead", "behind") else 0)


def _days_since_enough_answers(points: Sequence[PointAnswers]) -> int:
    """How many days ago the learner first had enough answers for an expected score."""
    ages = [answer.days_ago for point in points if point.share for answer in point.answers]
    return sorted(ages, reverse=True)[FEWEST_ANSWERS - 1]


def _is_surely_above(line: float, points: Sequence[PointAnswers]) -> bool:
    """Whether recent answers alone put the whole range above the line."""
    recent = outlook_of(answers_since(points, RECENT_DAYS - 1))
    return recent is not None and recent.low > line
