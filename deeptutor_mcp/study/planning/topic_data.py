"""What DeepTutor holds on a topic, and how weak each part of it is, as pure functions."""

from dataclasses import dataclass, field
from functools import cached_property

from deeptutor_mcp.courses.model import MasteryPath, PathPoint
from deeptutor_mcp.study.checks.readiness import Readiness, State
from deeptutor_mcp.study.checks.weights import shares_of
from deeptutor_mcp.study.model import Card, Item, PointKey, Status
from deeptutor_mcp.study.records import GoalTerms


@dataclass(frozen=True)
class Point:
    """A knowledge point, with the entries that show it to be weak."""

    path_id: str
    stored: PathPoint
    weak_entries: list[Item]
    readiness: Readiness | None = None
    # The name of its module.
    module: str = ""

    @property
    def key(self) -> PointKey:
        return self.path_id, self.stored.id

    @property
    def prerequisites(self) -> list[PointKey]:
        return [(self.path_id, each) for each in self.stored.prerequisite_ids]

    @property
    def weakness(self) -> int:
        """The number of signs that it is weak."""
        mistakes = max(len(self.weak_entries), self.readiness.open_mistakes.count if self.readiness else 0)
        if self.goes_well:
            return mistakes
        signs = mistakes + sum((self.stored.failed_recently, self.stored.status == "learning"))
        return max(signs, int(self.readiness is not None and self.readiness.state is State.WEAK))

    @property
    def is_mastered(self) -> bool:
        """DeepTutor says so, and nothing has gone wrong since."""
        return self.stored.is_assessed_mastered and not (self.readiness and self.readiness.state is State.WEAK)

    @property
    def goes_well(self) -> bool:
        """Its latest answers were right, and it is not mastered yet."""
        return self.readiness is not None and self.readiness.state is State.OBSERVED

    @property
    def last_tried_at(self) -> float:
        return max((each.at for each in self.readiness.attempts), default=0) if self.readiness else 0

    @property
    def evidence(self) -> list[str]:
        facts = []
        if mistakes := max(len(self.weak_entries), self.readiness.open_mistakes.count if self.readiness else 0):
            facts.append(f"{mistakes} unresolved mistake(s) or missed question(s).")
        if self.stored.failed_recently:
            facts.append("DeepTutor noted a recent failure.")
        if self.stored.is_review_due:
            facts.append("Its review is due.")
        if self.readiness and (seen := self.readiness.seen_in_chats):
            facts.append(seen)
        return [*facts, self._standing(), *(["It has gone well, so a check comes next."] if self.goes_well else [])]

    def reference(self) -> dict[str, str]:
        return {"name": self.stored.name, "path_id": self.path_id, "knowledge_point_id": self.stored.id}

    def _standing(self) -> str:
        if self.stored.is_declared:
            return "The learner declared it mastered; DeepTutor has not confirmed that."
        if self.stored.status == "new":
            return (
                "It has not been tried."
                if self.readiness and not self.readiness.attempts
                else "DeepTutor has not assessed it."
            )
        if self.stored.status == "learning":
            return f"DeepTutor assessed it at {self.stored.mastery:.0%}, short of mastery."
        return "DeepTutor assessed it as mastered."


@dataclass(frozen=True)
class TopicData:
    """What DeepTutor holds on a topic."""

    paths: list[MasteryPath]
    wanted: set[PointKey]
    # Newest first, each with whether it belongs to the topic whatever point it is linked to.
    found: list[tuple[Item, bool]]
    goal: GoalTerms | None
    readiness: dict[PointKey, Readiness] = field(default_factory=dict)

    @cached_property
    def points(self) -> dict[PointKey, Point]:
        """Every point of the paths, in their order, whether or not it is in the topic."""
        weak: dict[PointKey, list[Item]] = {}
        for entry, _ in self.found:
            if entry.is_weak:
                weak.setdefault(entry.point, []).append(entry)
        points = (
            Point(path.id, each, weak.get((path.id, each.id), []), self.readiness.get((path.id, each.id)), module.name)
            for path in self.paths
            for module in path.modules
            for each in module.points
        )
        return {point.key: point for point in points}

    @cached_property
    def shares(self) -> dict[PointKey, float]:
        """Each point's share of the marks."""
        return shares_of(self.paths, self.goal.topic_weights if self.goal else None)

    @property
    def topic_points(self) -> list[Point]:
        return [point for key, point in self.points.items() if key in self.wanted]

    @property
    def entries(self) -> list[Item]:
        return [entry for entry, own in self.found if own or entry.point in self.wanted]

    @property
    def new_cards(self) -> list[Item]:
        """The cards still to be learned, oldest first."""
        cards = (entry for entry in reversed(self.entries) if isinstance(entry, Card))
        return [card for card in cards if card.status is Status.NEW and not card.is_moved_on]
