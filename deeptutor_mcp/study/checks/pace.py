"""Whether the learner will reach the target score by the deadline. docs/reference/checks.md has the method.

The "run" is the time from setting the deadline to the deadline. The "line" rises evenly over the run's study days, from
the score with which the run began to the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from deeptutor_mcp.study.checks.outlook import (
    FEWEST_ANSWERS,
    Outlook,
    PointAnswers,
    answers_as_of,
    answers_since,
    outlook_of,
)
from deeptutor_mcp.study.records import GoalTerms

PaceStatus = Literal["ahead", "on_pace", "behind", "done", "unknown", "deadline_passed"]

# A score that is at most this far under the line is still on pace, unless the learner has been away.
TOLERANCE = 0.05
# Only answers of these latest days can put a learner ahead.
RECENT_DAYS = 7


@dataclass(frozen=True)
class Pace:
    status: PaceStatus
    # Where the line stands today. Without a first score, the line has no start.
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
    """Compare the `outlook` of the `points` with the line. None if the goal has no deadline."""
    if goal.deadline is None:
        return None
    days_left = (goal.deadline - today).days
    days_gone = len(goal.study_days(began_on, today))
    days_in_all = len(goal.study_days(began_on, goal.deadline))
    part_gone = days_gone / days_in_all if days_gone < days_in_all else 1
    if outlook is None and days_left < 0:
        return Pace("deadline_passed")
    if outlook is None:
        return Pace("behind" if days_away and part_gone else "unknown")
    days_since_start = max(0, (today - began_on).days)
    first_score = min(goal.target, _first_score(points, days_since_start))
    has_later_answers = any(answer.days_ago < days_since_start for point in points for answer in point.answers)
    line = round(first_score + part_gone * (goal.target - first_score), 2)
    lead = round(outlook.expected - line, 2)

    allowed_shortfall = 0 if days_away else TOLERANCE
    status: PaceStatus = "on_pace"
    if days_left < 0:
        status = "deadline_passed"
    elif days_left == 0:
        status = "done" if lead >= 0 else "behind"
    elif lead < -allowed_shortfall:
        status = "behind"
    elif not has_later_answers and outlook.expected < goal.target - TOLERANCE:
        # The line begins at the first day's score, so being near the line says nothing until there are later answers.
        status = "unknown"
    elif lead > 0 and not days_away and _is_surely_above(line, points):
        status = "ahead"
    return Pace(status, line, lead if status in ("ahead", "behind") else 0)


def _first_score(points: Sequence[PointAnswers], days_since_start: int) -> float:
    """The expected score at the end of the run's first day, or of the first later day with enough answers for one."""
    ages = [answer.days_ago for point in points if point.share for answer in point.answers]
    days_since_enough_answers = sorted(ages, reverse=True)[FEWEST_ANSWERS - 1]
    first = outlook_of(answers_as_of(points, days_ago=min(days_since_start, days_since_enough_answers)))
    assert first
    return first.expected


def _is_surely_above(line: float, points: Sequence[PointAnswers]) -> bool:
    """Whether recent answers alone put the whole range above the line."""
    recent = outlook_of(answers_since(points, RECENT_DAYS))
    return recent is not None and recent.low > line
