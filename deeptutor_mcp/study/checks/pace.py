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

Status = Literal["ahead", "on_pace", "behind", "done", "unknown", "deadline_passed"]

# A score that is at most this far under the line is still on pace, unless the learner has been away.
TOLERANCE = 0.05
# Only answers of these latest days can put a learner ahead.
RECENT_DAYS = 7


@dataclass(frozen=True)
class Pace:
    status: Status
    began_on: date
    days_left: int
    # Where the line stands today.
    score_needed_today: float
    # The expected score less the line. It is 0 unless the learner is ahead or behind.
    lead: float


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
    first_score = min(goal.target, _first_score(points, days_since_start=max(0, (today - began_on).days)))
    days_gone = len(goal.study_days(began_on, today))
    days_in_all = len(goal.study_days(began_on, goal.deadline))
    part_gone = days_gone / days_in_all if days_gone < days_in_all else 1
    line = round(first_score + part_gone * (goal.target - first_score), 2)
    lead = round((outlook.expected if outlook else 0) - line, 2)

    status: Status = "on_pace"
    if today > goal.deadline:
        status = "deadline_passed"
    elif outlook is None:
        status = "behind" if days_away and part_gone else "unknown"
    elif today == goal.deadline:
        status = "done" if lead >= 0 else "behind"
    elif lead < (0 if days_away else -TOLERANCE):
        status = "behind"
    elif not part_gone and outlook.expected < goal.target - TOLERANCE:
        # On the first day the line begins at this very score, so being on the line says nothing.
        status = "unknown"
    elif lead > 0 and not days_away and _is_surely_above(line, points):
        status = "ahead"
    return Pace(status, began_on, (goal.deadline - today).days, line, lead if status in ("ahead", "behind") else 0)


def _first_score(points: Sequence[PointAnswers], days_since_start: int) -> float:
    """The expected score at the end of the first day of the run that had one, or 0 if no day has had one."""
    ages = sorted((answer.days_ago for point in points if point.share for answer in point.answers), reverse=True)
    if len(ages) < FEWEST_ANSWERS:
        return 0
    first = outlook_of(answers_as_of(points, min(days_since_start, ages[FEWEST_ANSWERS - 1])))
    return first.expected if first else 0


def _is_surely_above(line: float, points: Sequence[PointAnswers]) -> bool:
    """Whether recent answers alone put the whole range above the line."""
    recent = outlook_of(answers_since(points, RECENT_DAYS))
    return recent is not None and recent.low > line
