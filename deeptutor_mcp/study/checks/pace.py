"""Whether the learner is on time: the points that go well, against an even pace up to the deadline."""

from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.study.checks.readiness import Readiness, State
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.subjects.goals import start_of_run

# Once every point has been tried and this share goes well, what is left is repair, and nobody is behind.
WELL_ENOUGH = 0.8


def pace_of(context: StudyContext, points: Sequence[Readiness]) -> dict[str, Any] | None:
    goal, start = context.goal, start_of_run(context.ledger, context.subject.id)
    if goal.deadline is None or start is None or not points:
        return None
    left = [each for each in points if not each.is_done]
    # What went well before the run began, or was only declared, says nothing about the pace since.
    to_do = sum(not each.is_done or (bool(each.attempts) and each.attempts[0].at >= start.at) for each in points)
    gone, days = (len(goal.study_days(start.day, end)) for end in (min(context.today, goal.deadline), goal.deadline))
    ahead = to_do - len(left) - to_do * gone // max(1, days)
    if all(each.state is State.WEAK for each in left) and len(left) <= round((1 - WELL_ENOUGH) * len(points)):
        ahead = max(0, ahead)
    is_confirmed = not left and all(each.state is not State.OBSERVED for each in points)
    status = "done" if is_confirmed else "ahead" if ahead > 0 else "behind" if ahead < 0 else "on_pace"
    is_over = context.today > goal.deadline
    return {
        "points": len(points),
        "points_left": len(left),
        "left_but_seen_to_go_well": sum(each.state is State.OBSERVED for each in points),
        "days_left": (goal.deadline - context.today).days,
        "points_ahead": 0 if is_over else ahead,
        "status": "deadline_passed" if is_over else status,
        "since": str(start.day),
    }
