"""Whether the learner is on time: their points against an even pace from the goal's setting to its deadline."""

from collections.abc import Sequence
from datetime import date
from itertools import takewhile
from typing import Any

from deeptutor_mcp.study.checks.readiness import Readiness, State
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ledger.records import data_of
from deeptutor_mcp.study.records import Goal


def pace_of(study: Study, points: Sequence[Readiness]) -> dict[str, Any] | None:
    deadline = study.goal.deadline
    if deadline is None or not points:
        return None
    # A deadline that is moved keeps its start. One that had passed, or none, was another run.
    goals = data_of(study.book, study.subject.id, Goal)
    run = takewhile(lambda each: _is_running(each, goals), reversed(goals))
    start = min([*run] or goals[-1:], key=lambda each: each.at)
    left = [each for each in points if each.point.status != "mastered"]
    to_do = sum(each in left or _was_done_after(each, start.at) for each in points)
    days_left, days = (deadline - study.today).days, max(1, (deadline - start.day).days)
    expected = to_do * min(days, max(0, (study.today - start.day).days)) // days
    ahead = to_do - len(left) - expected
    observed = sum(each.state is State.OBSERVED for each in left)
    return {
        "points": len(points),
        "points_left": len(left),
        "left_but_seen_to_go_well": observed,
        "days_left": days_left,
        "points_ahead": ahead,
        "status": "done" if not left else "ahead" if ahead > 0 else "behind" if ahead < 0 else "on_pace",
        "since": str(start.day),
    }


def _is_running(goal: Goal, goals: Sequence[Goal]) -> bool:
    """Whether its deadline still lay ahead when the next goal was set."""
    later: list[date] = [each.day for each in goals if each.at > goal.at]
    return goal.terms.deadline is not None and goal.terms.deadline >= min(later, default=date.min)


def _was_done_after(each: Readiness, start: float) -> bool:
    """What was begun in DeepTutor or only declared, and is mastered now, says nothing about the pace since."""
    return bool(each.graded) and each.graded[0].at >= start
