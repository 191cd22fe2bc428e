"""Lays a topic out over days, as pure functions."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from deeptutor_mcp.study.cards.focus_rules import DEFAULT_SIZE
from deeptutor_mcp.study.model import PointKey, Status
from deeptutor_mcp.study.planning.topic_data import Point, TopicData
from deeptutor_mcp.study.records import GoalMilestone
from deeptutor_mcp.text.query import Query

# Planning figures, not measurements.
MINUTES = {"learn": 20, "repair": 20, "check": 10, "review_point": 5, "review_question": 1, "learn_card": 1}
MINUTES |= {"revise": 5, "mock_exam": 20}
SHORTEST_SITTING = 5
# The share of the days over which new points are spread. The first at which all of them fit is taken.
LEARNING_SHARES = (2 / 3, 1 / 3, 0)
# After a point's lesson.
CHECK_AFTER_DAYS, REVISE_AFTER_DAYS = 1, (3, 7, 14, 30)
# A shorter plan has no room for a mock exam.
DAYS_FOR_A_MOCK_EXAM = 5


def study_order(data: TopicData) -> list[Point]:
    """The points to study: weakest first, each after its prerequisites, without those assessed as mastered."""
    ordered: dict[PointKey, Point] = {}
    seen: set[PointKey] = set()

    def place(key: PointKey) -> None:
        if key in seen or (point := data.points.get(key)) is None or point.stored.is_assessed_mastered:
            return
        seen.add(key)
        for prerequisite in point.prerequisites:
            place(prerequisite)
        ordered[key] = point

    for point in sorted(data.topic_points, key=lambda point: (-point.weakness, not point.goes_well)):
        place(point.key)
    return list(ordered.values())


@dataclass
class _Task:
    details: dict[str, Any]
    minutes: int
    not_before: date = date.min
    point: Point | None = None


def lay_out(data: TopicData, now: datetime, days: int, minutes_per_day: int) -> dict[str, Any]:
    """A plan for each day, with new points spread out as far as leaves room for them all."""
    dates = [now.date() + timedelta(days=number) for number in range(days)]
    for share in LEARNING_SHARES:
        plan = _Plan(data, now, dates, minutes_per_day, share)
        planned = [plan.day(each) for each in dates]
        if not plan.lessons:
            break
    overdue = [each for each in plan.reviews if each.not_before <= dates[-1]]
    left_over = [each.details | {"minutes": each.minutes} for each in [*overdue, *plan.lessons]]
    return {"days": planned, "does_not_fit": _bundled(left_over)}


class _Plan:
    """The work that is left, as the days are filled in turn."""

    def __init__(self, data: TopicData, now: datetime, dates: list[date], minutes_per_day: int, share: float) -> None:
        self._minutes_per_day = minutes_per_day
        self._milestones = [each for each in (data.goal and data.goal.milestones) or () if each.date in dates]
        self.reviews = _reviews(data, now)
        self.lessons = [_lesson(data, each) for each in study_order(data)]
        _spread(self.lessons, dates, share, self._milestones)
        # Exams give way when the days are too full to spread anything.
        self._exams = _exams(dates, self._milestones) if share and data.topic_points else []
        self._follow_ups: list[_Task] = []
        # The points that have been learned, the longest untouched first.
        self._known = {each.key: each for each in data.topic_points if each.stored.is_assessed_mastered}
        self._tasks: list[dict[str, Any]] = []

    def day(self, day: date) -> dict[str, Any]:
        """Reviews come first on the day that they fall due. Follow-ups take what room the lessons leave."""
        self._tasks = []
        self._take(self.reviews, day)
        self._take(self._exams if self._known else [], day)
        self._teach(day)
        self._take(self._follow_ups, day)
        if not self._tasks and self._known:
            self._take([_follow_up("revise", next(iter(self._known.values())), day)], day)
        milestones = [each.name for each in self._milestones if each.date == day]
        planned = {"date": str(day), "minutes": self._minutes_per_day - self._left, "tasks": _bundled(self._tasks)}
        return planned | ({"milestones": milestones} if milestones else {})

    @property
    def _left(self) -> int:
        return self._minutes_per_day - sum(int(task["minutes"]) for task in self._tasks)

    def _take(self, waiting: list[_Task], day: date) -> None:
        left, touched = self._left, {task.get("knowledge_point_id") for task in self._tasks}
        for task in [each for each in waiting if each.not_before <= day]:
            minutes = min(task.minutes, self._minutes_per_day)
            if minutes <= left and not (task.point and task.point.stored.id in touched):
                waiting.remove(task)
                left -= minutes
                self._tasks.append(task.details | {"minutes": minutes})
                if task.point:
                    touched.add(task.point.stored.id)
                    self._known[task.point.key] = self._known.pop(task.point.key)

    def _teach(self, day: date) -> None:
        while self.lessons and (lesson := self.lessons[0]).not_before <= day:
            if not (minutes := _sitting(lesson.minutes, self._left, self._minutes_per_day)):
                return
            lesson.minutes -= minutes
            self._tasks.append(lesson.details | {"minutes": minutes} | ({"continues": True} if lesson.minutes else {}))
            if not lesson.minutes and (point := self.lessons.pop(0).point):
                self._known[point.key] = point
                later = [("revise", each) for each in REVISE_AFTER_DAYS]
                later += [("check", CHECK_AFTER_DAYS)] if lesson.details["action"] != "check" else []
                self._follow_ups += [_follow_up(action, point, day + timedelta(after)) for action, after in later]
                self._follow_ups.sort(key=lambda each: (each.details["action"] != "check", each.not_before))


def _spread(lessons: list[_Task], dates: list[date], share: float, milestones: list[GoalMilestone]) -> None:
    """Give each new point its day. One that a milestone names, and all before it, come in time for that."""
    new = [each for each in lessons if each.details["action"] == "learn"]
    last_days = [(len(new), len(dates) * share)]
    for milestone in milestones:
        named = [number for number, each in enumerate(new, 1) if each.point and _names(milestone, each.point)]
        last_days += [(named[-1], dates.index(milestone.date) * share)] if named else []
    for number, lesson in enumerate(new):
        lesson.not_before = dates[min(int(number * span / count) for count, span in last_days if number < count)]


def _names(milestone: GoalMilestone, point: Point) -> bool:
    return any(
        name and Query(name).terms and Query(name).names(milestone.name) for name in (point.stored.name, point.module)
    )


def _exams(dates: list[date], milestones: list[GoalMilestone]) -> list[_Task]:
    reasons = {dates[-2]: "It shows what to revise on the last day."} if len(dates) >= DAYS_FOR_A_MOCK_EXAM else {}
    reasons |= {each.date - timedelta(1): f"The next day is a milestone: {each.name}" for each in milestones}
    return [
        _Task({"action": "mock_exam", "why": why}, MINUTES["mock_exam"], day)
        for day, why in sorted(reasons.items())
        if day > dates[0]
    ]


def _follow_up(action: str, point: Point, day: date) -> _Task:
    return _Task({"action": action, **point.reference()}, MINUTES[action], day, point)


def _sitting(needed: int, left: int, minutes_per_day: int) -> int:
    """The minutes that a lesson gets today. No piece of it is very short, unless the days are too short for that."""
    if needed <= left:
        return needed
    if (piece := min(left, needed - SHORTEST_SITTING)) >= SHORTEST_SITTING:
        return piece
    return left if left == minutes_per_day else 0


def _lesson(data: TopicData, point: Point) -> _Task:
    if point.weakness and not point.goes_well:
        action = "repair"
    else:
        action = "check" if point.goes_well or point.stored.is_declared else "learn"
    needed = [] if point.key in data.wanted else ["It is a prerequisite."]
    details = {"action": action, **point.reference(), "why": " ".join(needed + point.evidence)}
    return _Task(details, MINUTES[action], point=point)


def _reviews(data: TopicData, now: datetime) -> list[_Task]:
    def due(details: dict[str, Any], at: float) -> _Task:
        return _Task(details, MINUTES[details["action"]], datetime.fromtimestamp(at, now.tzinfo).date())

    tasks = [
        due({"action": "review_point", **each.reference()}, each.stored.review_due_at)
        for each in data.topic_points
        if each.stored.review_due_at is not None
    ]
    tasks += [
        due({"action": "review_question", "entry_ids": [each.public_id]}, each.due_at)
        for each in data.entries
        if each.due_at is not None and (each.status is not Status.NEW or each.is_open_mistake)
    ]
    a_day = (data.goal and (data.goal.new_cards_per_day or data.goal.focus_size)) or DEFAULT_SIZE
    tasks += [
        _Task(
            {"action": "learn_card", "entry_ids": [each.public_id]},
            MINUTES["learn_card"],
            now.date() + timedelta(days=number // a_day),
        )
        for number, each in enumerate(data.new_cards)
    ]
    return sorted(tasks, key=lambda task: task.not_before)


def _bundled(tasks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The tasks with all questions to review as one, and likewise all new cards."""
    bundles: dict[str, dict[str, Any]] = {}
    for task in (each for each in tasks if "entry_ids" in each):
        bundle = bundles.setdefault(task["action"], {"action": task["action"], "entry_ids": [], "minutes": 0})
        bundle["entry_ids"] += task["entry_ids"]
        bundle["minutes"] += task["minutes"]
    return [*bundles.values(), *(task for task in tasks if "entry_ids" not in task)]
