"""A topic's points and items, and what a plan weighs of each point.

A point is a knowledge point of a mastery path. An item is a card, a mistake or a question. A point is "declared" if the
learner has said that it is mastered.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from deeptutor_mcp.courses.model import MasteryPath, PathPoint, PointKey
from deeptutor_mcp.study.checks.outlook import shares_of
from deeptutor_mcp.study.checks.readiness import Readiness, State
from deeptutor_mcp.study.checks.scores import FirstAnswer, PointAnswers
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS, SAME_DAY_SECONDS
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.text.plurals import counted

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
    def missed_in_review(self) -> int:
        """How many of the point's questions went badly in their last review, apart from its open mistakes."""
        return sum(not item.is_open_mistake for item in self.weak_items)

    @property
    def mistakes(self) -> int:
        return self.readiness.open_mistakes.count + self.missed_in_review

    @property
    def weakness(self) -> int:
        """The number of signs that the point is weak."""
        if self.readiness.state is State.OBSERVED:
            return self.mistakes
        signs = self.mistakes + self.stored.failed_recently + (self.stored.status == "learning")
        return max(signs, int(self.readiness.state is State.WEAK))

    def risk(self, now: float) -> float:
        """The chance of a wrong answer on a known point. Failures and mistakes raise it, and it nears a half with age.

        It is 1 for a point that has no answer, and so counts as 0 in the expected score.
        """
        attempts = self.readiness.attempts
        if all(each.score is None for each in attempts):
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
    def evidence(self) -> list[str]:
        facts = self.readiness.evidence
        if self.missed_in_review:
            facts.append(f"{counted(self.missed_in_review, 'question')} on it went badly in the last review.")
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
    # Newest first.
    items: Sequence[Item] = ()

    @cached_property
    def all_points(self) -> dict[PointKey, Point]:
        weak = defaultdict(list)
        for item in self.items:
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
                [
                    FirstAnswer(days_ago(each.at), each.score)
                    for each in point.readiness.attempts
                    if each.score is not None
                ],
            )
            for point in self.points
        ]
