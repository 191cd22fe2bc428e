"""Weighs knowledge points and lays them out over days, as pure functions."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any

from deeptutor_mcp.study.focus_rules import DEFAULT_SIZE
from deeptutor_mcp.study.formats import GoalTerms
from deeptutor_mcp.study.links import points_in
from deeptutor_mcp.study.rules import Entry, reviews_of, status_of, was_last_free

# Planning figures, not measurements.
MINUTES = {"learn": 20, "repair": 20, "check": 10, "review_point": 5, "review_question": 1, "learn_card": 1}
SHORTEST_SITTING = 5

Key = tuple[str, str]


def is_mistake(entry: Entry) -> bool:
    return bool(not entry["is_correct"] and entry["result"] not in ("ungraded", "voided"))


def is_open_mistake(entry: Entry) -> bool:
    return is_mistake(entry) and not entry["resolved"] and not was_last_free(entry)


def is_weak(entry: Entry) -> bool:
    return is_open_mistake(entry) or status_of(entry) == "shaky"


def lapses_of(entry: Entry) -> int:
    return int((entry.get("practice") or {}).get("lapses") or 0)


@dataclass(frozen=True)
class Point:
    path_id: str
    stored: dict[str, Any]
    # DeepTutor's own next review of it.
    review: dict[str, Any] | None
    weak_entries: list[Entry]

    @property
    def prerequisites(self) -> list[Key]:
        return [(self.path_id, each) for each in self.stored["prerequisite_ids"]]

    @property
    def is_assessed_mastered(self) -> bool:
        return bool(self.stored["status"] == "mastered" and self.stored["mastery_source"] != "learner")

    @property
    def weakness(self) -> int:
        """The number of signs that it is weak."""
        failed = bool(self.review and self.review.get("recent_failure"))
        return int(len(self.weak_entries) + failed + (self.stored["status"] == "learning"))

    @property
    def evidence(self) -> list[str]:
        standing = {
            "new": "DeepTutor has not assessed it.",
            "learning": f"DeepTutor assessed it at {self.stored['mastery']:.0%}, short of mastery.",
        }.get(self.stored["status"], "DeepTutor assessed it as mastered.")
        if self.stored["mastery_source"] == "learner":
            standing = "The learner declared it mastered; DeepTutor has not confirmed that."
        facts = [
            self.weak_entries and f"{len(self.weak_entries)} unresolved mistake(s) or missed question(s).",
            self.review and self.review.get("recent_failure") and "DeepTutor noted a recent failure.",
            self.review and self.review["due"] and "Its review is due.",
            standing,
        ]
        return [fact for fact in facts if isinstance(fact, str)]

    def reference(self) -> dict[str, str]:
        return {"name": self.stored["name"], "path_id": self.path_id, "knowledge_point_id": self.stored["id"]}


@dataclass(frozen=True)
class Holdings:
    """What DeepTutor holds on a topic."""

    paths: list[dict[str, Any]]
    wanted: set[Key]
    # Each with whether it belongs to the topic whatever point it is linked to.
    found: list[tuple[Entry, bool]]
    goal: GoalTerms | None

    @cached_property
    def points(self) -> dict[Key, Point]:
        """Of the whole paths, in their order."""
        weak: dict[Key, list[Entry]] = {}
        for entry, _ in self.found:
            if is_weak(entry):
                weak.setdefault(key_of(entry), []).append(entry)
        points = {}
        for path in self.paths:
            reviews = {review["knowledge_point_id"]: review for review in path["reviews"]}
            for stored in points_in(path):
                key = (path["path_id"], stored["id"])
                points[key] = Point(key[0], stored, reviews.get(stored["id"]), weak.get(key, []))
        return points

    @property
    def topic_points(self) -> list[Point]:
        return [point for key, point in self.points.items() if key in self.wanted]

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry, own in self.found if own or key_of(entry) in self.wanted]

    @property
    def new_cards(self) -> list[Entry]:
        """Oldest first."""
        return [entry for entry in reversed(self.entries) if entry["section_id"] == "new" and not reviews_of(entry)]


def key_of(entry: Entry) -> Key:
    return entry["mastery_path_id"], entry["knowledge_point_id"]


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


def checklist(holdings: Holdings) -> list[dict[str, Any]]:
    """Weakest first. Among equals, what is due or unconfirmed comes before what was never begun."""
    ranked: list[tuple[float, dict[str, Any]]] = []
    for point in holdings.topic_points:
        is_due = bool(point.review and point.review["due"])
        if point.weakness or is_due or not point.is_assessed_mastered:
            entry_ids = [str(entry["id"]) for entry in point.weak_entries[:10]]
            rank = point.weakness + 0.5 * is_due - 0.25 * (point.stored["mastery_source"] == "learner")
            ranked.append(
                (rank, {"kind": "point", **point.reference(), "evidence": point.evidence, "entry_ids": entry_ids})
            )
    for entry in holdings.entries:
        if is_weak(entry) and key_of(entry) not in holdings.wanted:
            evidence = [f"Answered: {entry['user_answer'][:300]}"] if is_mistake(entry) else []
            if reviews_of(entry):
                missed = f"Missed in {lapses_of(entry)} of {reviews_of(entry)} review(s), and not free in the last."
                evidence.append(missed if lapses_of(entry) else "It needed help in its last review.")
            item = {
                "kind": "question",
                "name": entry["question"][:300],
                "entry_id": str(entry["id"]),
                "evidence": evidence,
            }
            ranked.append((max(1, is_mistake(entry) + lapses_of(entry)) - 0.1, item))
    if new := holdings.new_cards:
        ids = [str(entry["id"]) for entry in new[:10]]
        evidence = [f"{len(new)} card(s) have not been attempted."]
        ranked.append((-1, {"kind": "new_cards", "name": "New cards", "evidence": evidence, "entry_ids": ids}))
    return [item for _, item in sorted(ranked, key=lambda pair: -pair[0])]
