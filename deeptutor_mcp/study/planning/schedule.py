"""Lays a topic out over days, as pure functions."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from deeptutor_mcp.study.cards.focus_rules import DEFAULT_SIZE
from deeptutor_mcp.study.planning.topic_data import Point, TopicData
from deeptutor_mcp.study.store.entries import PointKey

# Planning figures, not measurements.
MINUTES = {"learn": 20, "repair": 20, "check": 10, "review_point": 5, "review_question": 1, "learn_card": 1}
SHORTEST_SITTING = 5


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

    for point in sorted(data.topic_points, key=lambda point: -point.weakness):
        place(point.key)
    return list(ordered.values())


@dataclass
class _Task:
    details: dict[str, Any]
    minutes: int
    not_before: date = date.min


def lay_out(data: TopicData, now: datetime, days: int, minutes_per_day: int) -> dict[str, Any]:
    """A plan for each day. Reviews come first on the day that they fall due; the rest goes to the next points."""
    reviews, lessons, planned = _reviews(data, now), [_lesson(data, each) for each in study_order(data)], []
    for day in (now.date() + timedelta(days=number) for number in range(days)):
        left, tasks = minutes_per_day, []
        for review in [each for each in reviews if each.not_before <= day]:
            if review.minutes <= left:
                reviews.remove(review)
                left -= review.minutes
                tasks.append(review.details | {"minutes": review.minutes})
        while lessons and (minutes := _sitting(lessons[0].minutes, left, minutes_per_day)):
            lessons[0].minutes -= minutes
            left -= minutes
            tasks.append(
                lessons[0].details | {"minutes": minutes} | ({"continues": True} if lessons[0].minutes else {})
            )
            if not lessons[0].minutes:
                del lessons[0]
        planned.append({"date": str(day), "minutes": minutes_per_day - left, "tasks": _bundled(tasks)})
    overdue = [each for each in reviews if each.not_before < now.date() + timedelta(days=days)]
    left_over = [each.details | {"minutes": each.minutes} for each in [*overdue, *lessons]]
    return {"days": planned, "does_not_fit": _bundled(left_over)}


def _sitting(needed: int, left: int, minutes_per_day: int) -> int:
    """The minutes that a lesson gets today. No piece of it is very short, unless the days are too short for that."""
    if needed <= left:
        return needed
    if (piece := min(left, needed - SHORTEST_SITTING)) >= SHORTEST_SITTING:
        return piece
    return left if left == minutes_per_day else 0


def _lesson(data: TopicData, point: Point) -> _Task:
    action = "repair" if point.weakness else "check" if point.stored.is_declared else "learn"
    needed = [] if point.key in data.wanted else ["It is a prerequisite."]
    return _Task({"action": action, **point.reference(), "why": " ".join(needed + point.evidence)}, MINUTES[action])


def _reviews(data: TopicData, now: datetime) -> list[_Task]:
    def due(details: dict[str, Any], at: float) -> _Task:
        return _Task(details, MINUTES[details["action"]], datetime.fromtimestamp(at, now.tzinfo).date())

    tasks = [
        due({"action": "review_point", **each.reference()}, each.stored.review_due_at)
        for each in data.topic_points
        if each.stored.review_due_at is not None
    ]
    tasks += [
        due({"action": "review_question", "entry_ids": [str(each.id)]}, each.reviews.due_at)
        for each in data.entries
        if each.reviews.due_at is not None and (each.reviews.is_attempted or each.is_open_mistake)
    ]
    a_day = (data.goal and data.goal.focus_size) or DEFAULT_SIZE
    tasks += [
        _Task(
            {"action": "learn_card", "entry_ids": [str(each.id)]},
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
