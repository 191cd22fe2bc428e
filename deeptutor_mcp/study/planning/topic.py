"""A topic's points and items, how weak each is, and what to revise first.

A point is a knowledge point of a mastery path. An item is a card, a mistake or a question. A point is "declared" if the
learner has said that it is mastered.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from deeptutor_mcp.courses.model import MasteryPath, PathPoint, PointKey
from deeptutor_mcp.study.checks.outlook import Answer, PointAnswers, shares_of
from deeptutor_mcp.study.checks.readiness import Readiness, State
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS, SAME_DAY_SECONDS
from deeptutor_mcp.study.model import AskedQuestion, Card, Item, Status
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.text.plurals import counted

MAX_IDS = 10
MAX_CHARS = 300
NOT_BEGUN = "Not begun yet."
# In judging how safe a point's marks are, an attempt counts half as much after this many days.
SAFETY_HALF_LIFE_DAYS = 7
# A point is known after this many right answers in a row.
RIGHT_IN_A_ROW = 3


@dataclass(frozen=True)
class Point:
    """A knowledge point, with all that a plan weighs."""

    readiness: Readiness
    weak_items: list[Item]
    module_name: str
    # How much of the exam's score the point stands for, from 0 to 1.
    share_of_exam: float

    @property
    def stored(self) -> PathPoint:
        """The point as DeepTutor stores it."""
        return self.readiness.point

    @property
    def key(self) -> PointKey:
        return self.readiness.key

    @property
    def mistakes(self) -> int:
        return max(len(self.weak_items), self.readiness.open_mistakes.count)

    @property
    def weakness(self) -> int:
        """The number of signs that the point is weak."""
        if self.goes_well:
            return self.mistakes
        signs = self.mistakes + self.stored.failed_recently + (self.stored.status == "learning")
        return max(signs, int(self.readiness.state is State.WEAK))

    @property
    def is_mastered(self) -> bool:
        """Whether DeepTutor assessed the point as mastered, and nothing has gone wrong since."""
        return self.readiness.state is State.ASSESSED

    @property
    def goes_well(self) -> bool:
        """Whether the latest answers were right, though the point is not mastered yet."""
        return self.readiness.state is State.OBSERVED

    @property
    def last_tried_at(self) -> float:
        return max((each.at for each in self.readiness.attempts), default=0)

    @property
    def lesson(self) -> Literal["learn", "repair", "check"]:
        """The kind of lesson for a point that does not go well yet. A declared point is only checked."""
        if self.weakness and not self.readiness.was_only_found_missing:
            return "repair"
        return "check" if self.stored.is_declared else "learn"

    def risk(self, now: float) -> float:
        """The chance of a wrong answer, which rises with failures and open mistakes, and nears a half with age.

        It is 1 for a point that needs a whole lesson, or that has no answer and so counts as 0 in the expected score.
        """
        attempts = self.readiness.attempts
        is_not_known = self.readiness.needs_a_lesson and not self.readiness.has_only_slipped
        if is_not_known or all(each.score is None for each in attempts):
            return 1
        weights = [0.5 ** (max(0, now - each.at) / DAY_SECONDS / SAFETY_HALF_LIFE_DAYS) for each in attempts]
        failures = sum(weight for weight, each in zip(weights, attempts, strict=True) if not each.went_well)
        return float(failures + self.mistakes + 1) / (sum(weights) + self.mistakes + 2)

    @property
    def bad_days(self) -> int:
        """On how many days the point has gone wrong since it was last known."""
        count = 0
        right_in_a_row = 0
        day_ends_at = 0.0
        for attempt in self.readiness.attempts:
            right_in_a_row = right_in_a_row + 1 if attempt.went_well else 0
            if right_in_a_row == RIGHT_IN_A_ROW:
                count = 0
            elif not attempt.went_well and attempt.at >= day_ends_at:
                count += 1
                day_ends_at = attempt.at + SAME_DAY_SECONDS
        return count

    @property
    def worth_of_a_lesson(self) -> float:
        """The point's share of the exam, divided by its bad days, since each makes a gain less likely."""
        return round(self.share_of_exam / max(1, self.bad_days), 6)

    @property
    def need_of_repair(self) -> int:
        """The weakness of a point that has been taught. Points that have not been are equal, and keep their order."""
        return self.weakness if self.lesson == "repair" else 0

    @property
    def evidence(self) -> list[str]:
        facts = self.readiness.evidence
        missed_in_review = self.mistakes - self.readiness.open_mistakes.count
        if missed_in_review:
            facts.append(f"{counted(missed_in_review, 'question')} on it went badly in the last review.")
        if self.stored.is_review_due and not self.readiness.needs_a_lesson:
            facts.append("Its review is due.")
        if not facts and self.weakness:
            return ["Begun in DeepTutor, and not mastered yet."]
        return facts or [NOT_BEGUN]


@dataclass(frozen=True)
class Topic:
    """What is planned or revised: some or all of the points of some paths, and the items that go with them."""

    goal: GoalTerms
    paths: Sequence[MasteryPath]
    # The readiness of every point of the paths, since a point outside the topic can be a prerequisite.
    readiness: Sequence[Readiness]
    # The points that are in the topic.
    wanted: set[PointKey]
    # Items, newest first. True marks an item that is in the topic even if its point is not in `wanted`.
    found: Sequence[tuple[Item, bool]] = ()

    @cached_property
    def all_points(self) -> dict[PointKey, Point]:
        weak = defaultdict(list)
        for item, _ in self.found:
            if item.is_weak:
                weak[item.point].append(item)
        modules = {
            (path.id, point.id): each.name for path in self.paths for each in path.modules for point in each.points
        }
        shares = shares_of(self.paths, self.goal.topic_weights)
        return {each.key: Point(each, weak[each.key], modules[each.key], shares[each.key]) for each in self.readiness}

    @property
    def points(self) -> list[Point]:
        return [point for key, point in self.all_points.items() if key in self.wanted]

    @property
    def items(self) -> list[Item]:
        return [item for item, is_in_topic in self.found if is_in_topic or item.point in self.wanted]

    @property
    def new_cards(self) -> list[Item]:
        """The cards still to be learned, oldest first."""
        cards = (item for item in reversed(self.items) if isinstance(item, Card))
        return [card for card in cards if card.status is Status.NEW and not card.is_moved_on]

    def prerequisites_of(self, point: Point) -> list[Point]:
        keys = [(point.readiness.path_id, each) for each in point.stored.prerequisite_ids]
        return [self.all_points[key] for key in keys if key in self.all_points]

    def answers(self, context: StudyContext) -> list[PointAnswers]:
        """Each point's share of this topic, and the answers from which a score is estimated."""

        def days_ago(at: float) -> int:
            return max(0, (context.today - context.calendar.day_of(at)).days)

        total_share = sum(point.share_of_exam for point in self.points) or 1
        return [
            PointAnswers(
                point.share_of_exam / total_share,
                [Answer(days_ago(each.at), each.score) for each in point.readiness.attempts if each.score is not None],
            )
            for point in self.points
        ]


def checklist(topic: Topic) -> list[dict[str, Any]]:
    """What to revise, weakest first. Among equals, a point that is due comes early, and a declared one late."""
    ranked: list[tuple[float, dict[str, Any]]] = []
    for point in topic.points:
        if point.weakness or point.stored.is_review_due or not point.is_mastered:
            rank = point.weakness + 0.5 * point.stored.is_review_due - 0.25 * point.stored.is_declared
            details = {"evidence": point.evidence, "entry_ids": [item.id for item in point.weak_items[:MAX_IDS]]}
            ranked.append((rank, {"kind": "point", **point.readiness.reference(), **details}))
    ranked += [_ranked_item(item) for item in topic.items if item.is_weak and item.point not in topic.wanted]
    new = [card.id for card in topic.new_cards]
    if new:
        details = {"evidence": [f"{counted(len(new), 'card')} not begun yet."], "entry_ids": new[:MAX_IDS]}
        ranked.append((-1, {"kind": "new_cards", "name": "New cards", **details}))
    return [row for _, row in sorted(ranked, key=lambda pair: -pair[0])]


def _ranked_item(item: Item) -> tuple[float, dict[str, Any]]:
    """The item's rank and its row in the checklist. The rank is just below that of a point with as many failures."""
    failures = item.schedule.lapses
    evidence = []
    if isinstance(item, AskedQuestion) and item.was_answered_wrongly:
        failures += 1
        evidence.append(f"Answered: {item.learner_answer[:MAX_CHARS]}")
    if item.schedule.lapses:
        missed = f"Missed in {item.schedule.lapses} of {counted(item.schedule.reviews, 'review')}"
        evidence.append(f"{missed}, and not recalled unaided in the last one.")
    elif item.schedule.reviews:
        evidence.append("It needed help in its last review.")
    row = {"kind": "question", "name": item.front[:MAX_CHARS], "entry_id": item.id, "evidence": evidence}
    return max(1, failures) - 0.1, row
