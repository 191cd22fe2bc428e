from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.courses.paths import parse_path
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.planning.schedule import lay_out
from deeptutor_mcp.study.planning.tasks import MINUTES, CardLoad, Frame
from deeptutor_mcp.study.planning.topic_data import TopicData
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
        {
            "id": str(n),
            "name": str(n),
            "status": status,
            "mastery_source": source,
            "mastery": 0.5,
            "prerequisite_ids": [str(before)] * (before < n),
        }
        for n, ((status, source), before, _) in enumerate(rows)
    ]
    due_in = {str(n): due for n, (*_, due) in enumerate(rows) if due is not None}
    reviews = [
        {"knowledge_point_id": point, "due_at": NOW.timestamp() + due * 86400, "due": due <= 0}
        for point, due in due_in.items()
    ]
    path = {"path_id": "p", "map": {"modules": [{"knowledge_points": points[::-1]}]}, "reviews": reviews}
    dates = [NOW.date() + timedelta(number) for number in range(days)]
    deadline, goal = dates[-1] if has_deadline else None, GoalTerms(days_off=sorted(days_off))
    data = TopicData([parse_path(path)], {("p", point["id"]) for point in points}, [], goal)
    plan = lay_out(data, Frame(dates, minutes, deadline, cards=CardLoad({dates[0]: cards})), Calendar())

    assert all(sum(task["minutes"] for task in day["tasks"]) == day["minutes"] <= minutes for day in plan.days)
    dated = [(number, task) for number, day in enumerate(plan.days) for task in day["tasks"]]
    assert not any(goal.is_day_off(dates[number]) and dates[number] != deadline for number, _ in dated)
    assert {task["action"] for number, task in dated if dates[number] == deadline} <= {"review_question", "revise"}
    dated += [(days, task) for task in plan.does_not_fit]
    assert sum(task.get("count", 0) for _, task in dated) == cards
    if deadline and points and any(not goal.is_day_off(day) for day in dates[:-1]):
        assert any(task["action"] == "mock_exam" and number < days - 1 for number, task in dated)
    reviewed = {task["name"]: number for number, task in dated if task["action"] == "review_point"}
    assert set(reviewed) == {
        point for point, due in due_in.items() if due < days and rows[int(point)][0][0] != "learning"
    }
    assert all(number >= due_in[point] for point, number in reviewed.items())
    lessons = [task for _, task in dated if "why" in task and "name" in task]
    order = [task["name"] for task in lessons]
    taught = {task["name"]: number for number, task in dated if task in lessons}
    later = [(number, task) for number, task in dated if task["action"] in ("check", "revise") and task not in lessons]
    assert all(number > taught.get(task["name"], -1) for number, task in later)
    assert set(order) == {point["id"] for point in points if point["mastery_source"] != "system"}
    for point in (point for point in points if point["id"] in order):
        own = [task for task in lessons if task["name"] == point["id"]]
        assert sum(task["minutes"] for task in own) == MINUTES[own[0]["action"]]
        assert minutes < 10 or min(task["minutes"] for task in own) >= 5
        assert not set(point["prerequisite_ids"]) & set(order[order.index(point["id"]) :])
