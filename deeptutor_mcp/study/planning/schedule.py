"""Lays a topic out over days, as pure functions."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.model import PointKey
from deeptutor_mcp.study.planning.exams import exams_in
from deeptutor_mcp.study.planning.tasks import MINUTES, ON_CARDS, Frame, Task, task_on
from deeptutor_mcp.study.planning.topic_data import Point, TopicData
from deeptutor_mcp.study.records import GoalMilestone, GoalTerms
from deeptutor_mcp.text.query import Query

SHORTEST_SESSION_DAY = 5
# The share of the days over which new points are spread. The first at which all of them fit is taken.
LEARNING_SHARES = (2 / 3, 1 / 3, 0)
# After a point's lesson.
CHECK_AFTER_DAYS, REVISE_AFTER_DAYS = 1, (3, 7, 14, 30)

Row = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    # A task on cards has only its `count`.
    days: list[Row]
    does_not_fit: list[Row]


def lay_out(data: TopicData, frame: Frame, calendar: Calendar) -> Plan:
    """New points are spread as far as leaves room for them all. Failing that, those that count most come first."""
    for share, by_weight in (*((share, False) for share in LEARNING_SHARES), (0, True)):
        layout = _Layout(data, frame, calendar, share, by_weight=by_weight)
        days = [layout.day(day) for day in frame.dates]
        if not layout.lessons:
            break
    return Plan(days, layout.left_over())


def study_order(data: TopicData, *, by_weight: bool = False) -> list[Point]:
    """The points to study: weakest first, each after its prerequisites, without those that are mastered."""
    ordered: dict[PointKey, Point] = {}
    seen: set[PointKey] = set()

    def place(key: PointKey) -> None:
        if key in seen or (point := data.points.get(key)) is None or point.is_mastered:
            return
        seen.add(key)
        for prerequisite in point.prerequisites:
            place(prerequisite)
        ordered[key] = point

    for point in sorted(
        data.topic_points, key=lambda each: (-round(data.shares[each.key], 6) * by_weight, -each.weakness)
    ):
        place(point.key)
    return list(ordered.values())


class _Layout:
    """The work that is left, as the days are filled in turn."""

    def __init__(self, data: TopicData, frame: Frame, calendar: Calendar, share: float, *, by_weight: bool) -> None:
        self._frame, self._goal = frame, data.goal or GoalTerms()
        self._milestones = [each for each in self._goal.milestones or () if each.date in frame.dates]
        study_days = [day for day in frame.dates if day != frame.deadline and not self._goal.is_day_off(day)]
        points = study_order(data, by_weight=by_weight)
        self.lessons = [_lesson(data, point) for point in points if not point.goes_well]
        _spread(self.lessons, study_days or frame.dates, share, self._milestones)
        self._exams = exams_in(frame, study_days, self._milestones) if data.topic_points else []
        self._point_reviews = [
            task_on(
                "review_point", point, max(calendar.day_of(point.stored.review_due_at), _day_after(point, calendar))
            )
            for point in data.topic_points
            # A weak point is repaired, which a review would only put off.
            if point.stored.review_due_at is not None and not point.weakness
        ]
        # These are done where there is room, and are not missed where there is none.
        self._follow_ups = [_confirmation(point, calendar) for point in points if point.goes_well]
        # The points that have been learned, the longest untouched first.
        known = (each for each in data.topic_points if each.is_mastered or each.goes_well)
        self._known = {each.key: each for each in sorted(known, key=lambda each: each.last_tried_at)}
        self._cards: Counter[str] = Counter()
        self._new_cards = frame.cards.new
        # Cards that the plan begins before the last review, and which that has yet to cover.
        self._begun_cards = 0
        self._tasks: list[Row] = []
        self._taken: Counter[str] = Counter()

    def day(self, day: date) -> Row:
        frame, self._tasks, self._taken = self._frame, [], Counter()
        self._cards["review_question"] += frame.cards.due.get(day, 0)
        if day in frame.cards.last_review:
            share = math.ceil(self._begun_cards / sum(each >= day for each in frame.cards.last_review))
            self._begun_cards -= share
            self._cards["last_review"] += frame.cards.last_review[day] + share
        marks: Row = (
            {"milestones": names} if (names := [each.name for each in self._milestones if each.date == day]) else {}
        )
        if day == frame.deadline:
            marks["is_the_deadline"] = True
            self._take_cards(frame.minutes_per_day)
            self._revise(day)
        elif self._goal.is_day_off(day):
            marks["is_a_day_off"] = True
        else:
            self._fill(day)
        cards = [
            {"action": action, "count": count, "minutes": count}
            for action in ON_CARDS
            if (count := self._taken[action])
        ]
        exams = [task for task in self._tasks if task["action"] == "placement_check"]
        tasks = [*exams, *cards, *(task for task in self._tasks if task not in exams)]
        return {"date": str(day), "minutes": frame.minutes_per_day - self._left, "tasks": tasks} | marks

    def left_over(self) -> list[Row]:
        cards = [{"action": action, "count": count, "minutes": count} for action, count in self._cards.items() if count]
        overdue = [task for task in self._point_reviews if task.not_before <= self._frame.dates[-1]]
        return cards + [task.details | {"minutes": task.minutes} for task in (*self._exams, *overdue, *self.lessons)]

    def _fill(self, day: date) -> None:
        """Exams have their time first. Reviews get part of the rest, and then whatever the lessons leave."""
        self._take(self._exams, day, most=1)
        self._take_cards(self._left // 2)
        self._take(self._point_reviews, day, most=self._left // 3 // MINUTES["review_point"])
        self._take_new_cards(day)
        self._teach(day)
        self._take_cards(self._left)
        self._take(self._point_reviews, day)
        self._take_new_cards(day)
        self._take(self._follow_ups, day)
        self._revise(day)

    @property
    def _left(self) -> int:
        return self._frame.minutes_per_day - self._taken.total() - sum(int(task["minutes"]) for task in self._tasks)

    def _take_cards(self, most: int) -> None:
        for action in ("review_question", "last_review"):
            count = min(most, self._cards[action])
            self._cards[action] -= count
            self._taken[action] += count
            most -= count

    def _take_new_cards(self, day: date) -> None:
        """New cards get time only once the day's reviews fit."""
        load = self._frame.cards
        ration = load.new_today if day == self._frame.dates[0] else load.new_a_day
        count = 0 if self._cards.total() else min(ration - self._taken["learn_card"], self._new_cards, self._left)
        self._new_cards -= count
        self._begun_cards += count if day < min(load.last_review, default=day) else 0
        self._taken["learn_card"] += count

    def _take(self, waiting: list[Task], day: date, most: int | None = None) -> None:
        left, touched = self._left, {task.get("knowledge_point_id") for task in self._tasks}
        for task in [each for each in waiting if each.not_before <= day][:most]:
            if left == 0:
                break
            minutes = min(task.minutes, self._frame.minutes_per_day)
            if minutes <= left and not (task.point and task.point.stored.id in touched):
                waiting[:] = [each for each in waiting if each is not task]
                left -= minutes
                self._tasks.append(task.details | {"minutes": minutes})
                if task.point:
                    touched.add(task.point.stored.id)
                    if known := self._known.pop(task.point.key, None):
                        self._known[known.key] = known

    def _revise(self, day: date) -> None:
        """A day that is still empty revises the point that has waited longest."""
        if self._left == self._frame.minutes_per_day and self._known:
            self._take([task_on("revise", next(iter(self._known.values())), day)], day)

    def _teach(self, day: date) -> None:
        while self.lessons and (lesson := self.lessons[0]).not_before <= day:
            if not (minutes := _session_day(lesson.minutes, self._left, self._frame.minutes_per_day)):
                return
            lesson.minutes -= minutes
            self._tasks.append(lesson.details | {"minutes": minutes} | ({"continues": True} if lesson.minutes else {}))
            if not lesson.minutes and (point := self.lessons.pop(0).point):
                self._known[point.key] = point
                later = [("revise", each) for each in REVISE_AFTER_DAYS]
                later += [("check", CHECK_AFTER_DAYS)] if lesson.details["action"] != "check" else []
                self._follow_ups += [task_on(action, point, day + timedelta(after)) for action, after in later]
                self._follow_ups.sort(key=lambda each: (each.details["action"] != "check", each.not_before))


def _spread(lessons: list[Task], dates: list[date], share: float, milestones: list[GoalMilestone]) -> None:
    """Give each new point its day. One that a milestone names, and all before it, come in time for that."""
    new = [each for each in lessons if each.details["action"] == "learn"]
    last_days = [(len(new), len(dates) * share)]
    for milestone in milestones:
        named = [number for number, each in enumerate(new, 1) if each.point and _names(milestone, each.point)]
        last_days += [(named[-1], sum(day < milestone.date for day in dates) * share)] if named else []
    for number, lesson in enumerate(new):
        lesson.not_before = dates[min(int(number * span / count) for count, span in last_days if number < count)]


def _names(milestone: GoalMilestone, point: Point) -> bool:
    return any(
        name and Query(name).terms and Query(name).names(milestone.name) for name in (point.stored.name, point.module)
    )


def _session_day(needed: int, left: int, minutes_per_day: int) -> int:
    """The minutes that a lesson gets today. No piece of it is very short, unless the days are too short for that."""
    if needed <= left:
        return needed
    if (piece := min(left, needed - SHORTEST_SESSION_DAY)) >= SHORTEST_SESSION_DAY:
        return piece
    return left if left == minutes_per_day else 0


def _lesson(data: TopicData, point: Point) -> Task:
    action = "repair" if point.weakness else "check" if point.stored.is_declared else "learn"
    needed = [] if point.key in data.wanted else ["It is a prerequisite."]
    return task_on(action, point, why=" ".join(needed + point.evidence))


def _confirmation(point: Point, calendar: Calendar) -> Task:
    """A check of a point that has gone well, on another day than that."""
    return task_on("check", point, _day_after(point, calendar), " ".join(point.evidence))


def _day_after(point: Point, calendar: Calendar) -> date:
    return calendar.day_of(point.last_tried_at) + timedelta(CHECK_AFTER_DAYS)
