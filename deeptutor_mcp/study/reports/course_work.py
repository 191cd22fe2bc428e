"""The part of a report that comes from the learner's courses and paths in DeepTutor."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from deeptutor_mcp.courses.model import Linked, MasteryPath
from deeptutor_mcp.study.checks.outlook import Outlook, PointAnswers, outlook_of
from deeptutor_mcp.study.checks.pace import Pace, pace_of
from deeptutor_mcp.study.checks.readiness import Readiness, readiness_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import course_items
from deeptutor_mcp.study.ledger.session_days import study_days
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.planning.topic import Point, Topic
from deeptutor_mcp.study.reports.summary import BestStep, ReadinessSummary
from deeptutor_mcp.study.subjects.goals import goal_that_began_preparation

# One missed study day is not worth a mention.
FEWEST_DAYS_AWAY = 2


@dataclass(frozen=True)
class CourseWork:
    """What DeepTutor holds for a subject. It is empty if DeepTutor could not be reached."""

    linked: Linked = field(default_factory=Linked)
    # The paths to report and plan on: the linked paths and the course's units. With no link, the paths worked on.
    paths: list[MasteryPath] = field(default_factory=list)
    # Unlinked paths on which the subject has results or mistakes, if they were asked for.
    other_paths: list[MasteryPath] = field(default_factory=list)
    was_read: bool = False

    @property
    def is_linked(self) -> bool:
        return bool(self.linked.course or self.linked.path_ids)


@dataclass(frozen=True)
class CourseStanding:
    """A subject's course work, joined with what the ledger knows of it."""

    context: StudyContext
    work: CourseWork

    @cached_property
    def points(self) -> list[Readiness]:
        return readiness_of(self.context.ledger, [self.context.subject.id], self.work.paths)

    @cached_property
    def topic(self) -> Topic:
        return Topic(self.context.goal, self.work.paths, self.points, {each.key for each in self.points})

    @cached_property
    def items(self) -> list[Item]:
        """The mistakes and questions of the course and its paths, apart from the subject's own."""
        subject = self.context.subject
        if subject.is_archived or not self.work.is_linked:
            return []
        course = self.work.linked.course
        return course_items(self.context.ledger, subject.id, course.id if course else None, self.work.linked.path_ids)

    @property
    def due_items(self) -> list[Item]:
        """Those of `items` that are due, the longest due first."""
        due = [item for item in self.items if item.due_at is not None and item.due_at <= self.context.now]
        return sorted(due, key=lambda item: item.due_at or 0)

    def counts(self) -> dict[str, int]:
        return {"open_mistakes": sum(item.is_open_mistake for item in self.items), "due_questions": len(self.due_items)}

    @cached_property
    def outlook(self) -> Outlook | None:
        return outlook_of(self._answers)

    @cached_property
    def days_away(self) -> int:
        """How many study days in a row the learner has missed before today, or 0 if that is too few to mention."""
        context = self.context
        days = [*study_days(context.ledger, context.subject.id, context.today)]
        # Answers to DeepTutor's own tutor are study too, though they belong to no session here.
        days += [context.calendar.day_of(each.attempts[-1].at) for each in self.points if each.attempts]
        last_day = max(days, default=self._run_began_on or context.today)
        missed = sum(day > last_day for day in context.goal.study_days(last_day, context.today))
        return missed if missed >= FEWEST_DAYS_AWAY else 0

    @cached_property
    def pace(self) -> Pace | None:
        """None without points or without a deadline."""
        if not self.points or self._run_began_on is None:
            return None
        context = self.context
        return pace_of(context.goal, self._run_began_on, context.today, self._answers, self.outlook, self.days_away)

    @cached_property
    def summary(self) -> ReadinessSummary | None:
        """None for a subject without points, since only answers on points give a score."""
        if not self.points:
            return None
        goal = self.context.goal
        return ReadinessSummary(
            outlook=self.outlook,
            target=goal.target,
            is_default_target=goal.target_score is None,
            days_left=goal.days_left(self.context.today),
            status=self.pace.status if self.pace else None,
            days_away=self.days_away,
            best_step=self._best_step(),
        )

    def _best_step(self) -> BestStep:
        def gain(point: Point) -> tuple[bool, float, int]:
            # Rounding lets the plan's order decide among points that are worth about the same.
            marks = round(point.worth_of_a_lesson * point.risk(self.context.now), 4)
            # As in the plan, lessons come before practice.
            return point.readiness.needs_a_lesson, marks, point.need_of_repair

        point = max(self.topic.points, key=gain)
        step = point.readiness.next_step
        if step in ("learn", "repair"):
            return BestStep(step, point.stored.name)
        return BestStep("review_mistake" if point.mistakes else "check", point.stored.name)

    @cached_property
    def _answers(self) -> list[PointAnswers]:
        return self.topic.answers(self.context)

    @cached_property
    def _run_began_on(self) -> date | None:
        goal = goal_that_began_preparation(self.context.ledger, self.context.subject.id)
        return goal.day if goal else None
