"""How any topic is laid out over days."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.courses.model import MasteryPath, PathModule, PathPoint
from deeptutor_mcp.study.checks.readiness import Readiness
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.planning.schedule import MINUTES, ON_CARDS, CardLoad, Frame, lay_out
from deeptutor_mcp.study.planning.topic import Topic
from deeptutor_mcp.study.records import GoalTerms

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
STANDINGS = [("new", ""), ("learning", ""), ("mastered", "system"), ("mastered", "learner")]


@given(
    st.lists(st.tuples(st.sampled_from(STANDINGS), st.integers(0, 9), st.none() | st.integers(-2, 9)), max_size=10),
    st.integers(1, 8),
    st.integers(5, 60),
    st.booleans(),
    st.sets(st.sampled_from(["tuesday", "thursday", "2030-01-04"])),
    st.integers(0, 80),
)
def test_a_plan_keeps_its_promises(rows, days, minutes, has_deadline, days_off, cards):
    points = [
        PathPoint(
            str(n),
            str(n),
            *standing,
            prerequisite_ids=[str(before)] * (before < n),
            review_due_at=None if due is None else NOW.timestamp() + due * 86400,
        )
        for n, (standing, before, due) in enumerate(rows)
    ]
    due_in = {str(n): due for n, (*_, due) in enumerate(rows) if due is not None}
    path = MasteryPath("p", "P", [PathModule("m", "", points[::-1])], {})
    dates = [NOW.date() + timedelta(number) for number in range(days)]
    deadline = dates[-1] if has_deadline else None
    goal = GoalTerms(days_off=sorted(days_off))
    topic = Topic(goal, [path], [Readiness("p", point) for point in path.points], {("p", each.id) for each in points})
    plan = lay_out(topic, Frame(dates, minutes, deadline, cards=CardLoad({dates[0]: cards})), Calendar())

    assert all(day.minutes <= minutes for day in plan.days)
    dated = [(number, task) for number, day in enumerate(plan.days) for task in day.tasks]
    assert not any(goal.is_day_off(dates[number]) and dates[number] != deadline for number, _ in dated)
    assert {task.action for number, task in dated if dates[number] == deadline} <= {"review_question", "revise"}
    dated += [(days, task) for task in plan.does_not_fit]
    assert sum(task.minutes for _, task in dated if task.action in ON_CARDS) == cards
    if deadline and points and any(not goal.is_day_off(day) for day in dates[:-1]):
        assert any(task.action == "mock_exam" and number < days - 1 for number, task in dated)
    on_points = [(number, task, task.point.stored.id) for number, task in dated if task.point]
    reviewed = {point: number for number, task, point in on_points if task.action == "review_point"}
    assert set(reviewed) == {
        point for point, due in due_in.items() if due < days and points[int(point)].status != "learning"
    }
    assert all(number >= due_in[point] for point, number in reviewed.items())
    order = [point for _, task, point in on_points if task.why]
    taught = {point: number for number, task, point in on_points if task.why}
    later = [
        (number, point) for number, task, point in on_points if task.action in ("check", "revise") and not task.why
    ]
    assert all(number > taught.get(point, -1) for number, point in later)
    assert set(order) == {point.id for point in points if point.mastery_source != "system"}
    for point in (point for point in points if point.id in order):
        parts = [task for _, task, point_id in on_points if task.why and point_id == point.id]
        assert sum(task.minutes for task in parts) == MINUTES[parts[0].action]
        assert minutes < 10 or min(task.minutes for task in parts) >= 5
        assert not set(point.prerequisite_ids) & set(order[order.index(point.id) :])
