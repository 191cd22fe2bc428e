"""Lays a topic out over days, as pure functions."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from deeptutor_mcp.study.checklist import checklist
from deeptutor_mcp.study.focus_rules import DEFAULT_SIZE
from deeptutor_mcp.study.holdings import Holdings, Key, Point, is_mistake, is_open_mistake, is_weak, key_of, lapses_of
from deeptutor_mcp.study.rules import reviews_of

# All but the first two live elsewhere, and were released under this module's name.
__all__ = ["MINUTES", "lay_out", "checklist", "is_mistake", "is_weak", "key_of", "lapses_of"]  # noqa: RUF022

# Planning figures, not measurements.
MINUTES = {"learn": 20, "repair": 20, "check": 10, "review_point": 5, "review_question": 1, "learn_card": 1}
SHORTEST_SITTING = 5


def study_order(holdings: Holdings) -> list[Point]:
    """Weakest first, each after its prerequisites, and without what DeepTutor assessed as mastered."""
    ordered: dict[Key, Point] = {}
    seen: set[Key] = set()

    def place(key: Key) -> None:
        if key in seen or (point := holdings.points.get(key)) is None or point.is_assessed_mastered:
            return
        seen.add(key)
        for prerequisite in point.prerequisites:
            place(prerequisite)
        ordered[key] = point

    for point in sorted(holdings.topic_points, key=lambda point: -point.weakness):
        place((point.path_id, point.stored["id"]))
    return list(ordered.values())


@dataclass
class _Task:
    details: dict[str, Any]
    minutes: int
    not_before: date = date.min


def lay_out(holdings: Holdings, now: datetime, days: int, minutes_per_day: int) -> dict[str, Any]:
    """Reviews come first on the day that they fall due; the rest of each day goes to the next points."""
    reviews, lessons, planned = _reviews(holdings, now), [_lesson(holdings, each) for each in study_order(holdings)], []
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
            del lessons[: lessons[0].minutes == 0]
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


def _lesson(holdings: Holdings, point: Point) -> _Task:
    action = "repair" if point.weakness else "check" if point.stored["mastery_source"] == "learner" else "learn"
    needed = [] if (point.path_id, point.stored["id"]) in holdings.wanted else ["It is a prerequisite."]
    return _Task({"action": action, **point.reference(), "why": " ".join(needed + point.evidence)}, MINUTES[action])


def _reviews(holdings: Holdings, now: datetime) -> list[_Task]:
    def due(details: dict[str, Any], at: float) -> _Task:
        return _Task(details, MINUTES[details["action"]], datetime.fromtimestamp(at, now.tzinfo).date())

    tasks = [
        due({"action": "review_point", **each.reference()}, each.review["due_at"])
        for each in holdings.topic_points
        if each.review
    ]
    tasks += [
        due({"action": "review_question", "entry_ids": [str(each["id"])]}, each["practice"]["due_at"])
        for each in holdings.entries
        if each.get("practice") and (reviews_of(each) or is_open_mistake(each))
    ]
    a_day = (holdings.goal and holdings.goal.focus_size) or DEFAULT_SIZE
    tasks += [
        _Task(
            {"action": "learn_card", "entry_ids": [str(each["id"])]},
            MINUTES["learn_card"],
            now.date() + timedelta(days=number // a_day),
        )
        for number, each in enumerate(holdings.new_cards)
    ]
    return sorted(tasks, key=lambda task: task.not_before)


def _bundled(tasks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Questions to review become one task, and so do new cards."""
    bundles: dict[str, dict[str, Any]] = {}
    for task in (each for each in tasks if "entry_ids" in each):
        bundle = bundles.setdefault(task["action"], {"action": task["action"], "entry_ids": [], "minutes": 0})
        bundle["entry_ids"] += task["entry_ids"]
        bundle["minutes"] += task["minutes"]
    return [*bundles.values(), *(task for task in tasks if "entry_ids" not in task)]
