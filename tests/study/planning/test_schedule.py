"""How any topic is laid out over days."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.courses.model import Attempt, MasteryPath, PathModule, PathPoint
from deeptutor_mcp.study.checks.readiness import Readiness
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.planning.model import MINUTES, ON_CARDS, CardLoad, Frame
from deeptutor_mcp.study.planning.schedule import lay_out
from deeptutor_mcp.study.planning.topic import Topic
from deeptutor_mcp.study.records import GoalTerms

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
DATES = [NOW.date() + timedelta(number) for number in range(22)]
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
    path = MasteryPath("p", "P", [PathModule("m", "", points[::-1])])
    dates = [NOW.date() + timedelta(number) for number in range(days)]
    deadline = dates[-1] if has_deadline else None
    goal = GoalTerms(days_off=sorted(days_off))
    topic = Topic(goal, [path], [Readiness("p", point) for point in path.points], {("p", each.id) for each in points})
    today = 0 if goal.is_day_off(dates[0]) else minutes
    frame = Frame(NOW.timestamp(), Calendar(), dates, minutes, today, deadline, cards=CardLoad({dates[0]: cards}))
    plan = lay_out(topic, frame)

    assert all(day.minutes <= minutes for day in plan.days)
    dated = [(number, task) for number, day in enumerate(plan.days) for task in day.tasks]
    assert not any(goal.is_day_off(dates[number]) and dates[number] != deadline for number, _ in dated)
    assert {task.action for number, task in dated if dates[number] == deadline} <= {"review_question", "revise"}
    dated += [(days, task) for task in plan.does_not_fit]
    assert sum(task.minutes for _, task in dated if task.action in ON_CARDS) == cards
    if deadline and points and any(not goal.is_day_off(day) for day in dates[:-1]):
        assert any(task.action == "mock_exam" and number < days - 1 for number, task in dated)
    on_points = [(number, task, point.stored.id) for number, task in dated for point in task.points]
    assert all(number >= due_in[point] for number, task, point in on_points if task.action == "review_point")
    lessons = [(number, task, point) for number, task, point in on_points if task.is_a_lesson]
    order = [point for _, _, point in lessons]
    taught = {point: number for number, _, point in lessons}
    assert all(number > taught.get(point, -1) for number, task, point in on_points if not task.is_a_lesson)
    assert set(order) == {point.id for point in points if point.mastery_source != "system"}
    left_out = {point for number, _, point in lessons if number == days}
    assert not left_out & {point for number, _, point in on_points if number < days}
    for point in (point for point in points if point.id in order):
        parts = [task for _, task, point_id in lessons if point_id == point.id]
        assert sum(task.minutes for task in parts) == MINUTES[parts[0].action]
        assert minutes < 10 or min(task.minutes for task in parts) >= 5
        assert not set(point.prerequisite_ids) & set(order[order.index(point.id) :])


def three_weeks(cards=None):
    """The plan for ten mastered points, of which the last two are worth a tenth of the marks."""
    points = [PathPoint(str(n), str(n), "mastered", "system") for n in range(10)]
    path = MasteryPath("p", "P", [PathModule("1", "Heavy", points[:8]), PathModule("2", "Light", points[8:])])
    right = [Attempt(NOW.timestamp() - 86400, True, 1)] * 3
    readiness = [Readiness("p", point, right) for point in points]
    topic = Topic(GoalTerms(topic_weights={"Heavy": 90}), [path], readiness, {each.key for each in readiness})
    return lay_out(topic, Frame(NOW.timestamp(), Calendar(), DATES, 45, 45, DATES[-1], cards=cards or CardLoad()))


def test_spare_time_is_filled_where_the_most_marks_are():
    days = three_weeks().days[:-1]
    assert {day.minutes for day in days} == {45}
    revised = [point for day in days for task in day.tasks if task.action == "revise" for point in task.points]
    assert {point.module_name for point in revised} == {"Heavy"}
    assert len({point.key for point in revised}) > 4


def test_new_cards_bring_their_reviews_and_one_turn_in_the_last_review():
    final_days = dict.fromkeys(DATES[-4:-1], 0)
    plan = three_weeks(CardLoad(last_review=final_days, new=6, new_a_day=3, new_today=3, days_to_reviews=[2, 17]))

    def counts(action):
        return {n: task.minutes for n, day in enumerate(plan.days) for task in day.tasks if task.action == action}

    assert counts("review_question") == {2: 3, 3: 3, 17: 3, 18: 3}
    assert counts("last_review") == {18: 1, 19: 1, 20: 1}


def lessons_after(*histories):
    """The order of the lessons. A history has a word for each day, such as "ynn" for right, wrong and wrong."""
    points = [PathPoint(str(n), str(n), "new", "") for n in range(len(histories))]
    path = MasteryPath("p", "P", [PathModule("m", "", points)])
    readiness = []
    for point, history in zip(points, histories, strict=True):
        attempts = [
            Attempt(NOW.timestamp() - (20 - day) * 86400 + number, letter == "y", float(letter == "y"))
            for day, word in enumerate(history.split())
            for number, letter in enumerate(word)
        ]
        readiness.append(Readiness("p", point, attempts))
    topic = Topic(GoalTerms(), [path], readiness, {each.key for each in readiness})
    plan = lay_out(topic, Frame(NOW.timestamp(), Calendar(), DATES, 20, 20))
    return list(dict.fromkeys(int(task.point_names[0]) for task in plan.tasks if task.is_a_lesson))


def test_a_point_that_goes_wrong_day_after_day_waits_for_the_others():
    assert lessons_after("n ynn nyn", "n nnn", "", "") == [2, 3, 1, 0]


def test_a_point_that_was_known_is_repaired_before_new_ones():
    assert lessons_after("", "n nnn yyy nnn") == [1, 0]


def test_a_backlog_does_not_fill_the_day_of_the_deadline():
    assert three_weeks(CardLoad({DATES[-1]: 80})).days[-1].minutes == 30
