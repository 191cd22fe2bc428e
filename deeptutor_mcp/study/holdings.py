"""What DeepTutor holds on a topic, and how weak each part of it is, as pure functions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from deeptutor_mcp.study.formats import GoalTerms
from deeptutor_mcp.study.links import points_in
from deeptutor_mcp.study.rules import Entry, reviews_of, status_of, was_last_free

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
