"""How the learner stands in one subject. The briefing, progress, the page, the widget and the owner all read this."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from deeptutor_mcp.courses.model import Linked, MasteryPath
from deeptutor_mcp.study.checks.outlook import Outlook, outlook_of
from deeptutor_mcp.study.checks.pace import Pace, pace_of
from deeptutor_mcp.study.checks.readiness import Readiness, readiness_of
from deeptutor_mcp.study.checks.scores import PointAnswers
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import streak_of
from deeptutor_mcp.study.ledger.counts import course_items
from deeptutor_mcp.study.ledger.piles import Pile
from deeptutor_mcp.study.ledger.session_days import study_days
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.planning.frames import days_to_plan, frame_for
from deeptutor_mcp.study.planning.model import Plan
from deeptutor_mcp.study.planning.schedule import lay_out
from deeptutor_mcp.study.planning.topic import Topic
from deeptutor_mcp.study.queue import DueCounts, Queue
from deeptutor_mcp.study.reports.summary import BestStep, ReadinessSummary
from deeptutor_mcp.study.subjects.goals import goal_that_began_preparation

# One missed study day is not worth a mention.
FEWEST_DAYS_AWAY = 2
DAYS_AHEAD = 7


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
class Standing:
    """A subject's course work, joined with what the ledger knows. Each figure is worked out once, when first read."""

    context: StudyContext
    work: CourseWork
    # The time that the learner has today, if they have said. Otherwise it is what is left of a usual day.
    minutes: int | None = None

    @cached_property
    def queue(self) -> Queue:
        return Queue(self.context)

    @cached_property
    def due(self) -> DueCounts:
        return self.queue.counts()

    @cached_property
    def tomorrow(self) -> Queue:
        return self.queue.tomorrow()

    @cached_property
    def coming_week(self) -> dict[date, int]:
        """How many reviews each of the seven days after today has. Tomorrow's include what is left of today's."""
        return {day: len(visits) for day, visits in self.tomorrow.forecast(DAYS_AHEAD).items()}

    @property
    def cards(self) -> Pile:
        return Pile(self.context.ledger, self.context.subject.id, "card")

    @cached_property
    def cards_by_status(self) -> dict[str, int]:
        """How many cards have each status. Suspended cards are not counted."""
        return {status.value: count for status, count in self.cards.count_by_status().items()}

    @cached_property
    def course_items(self) -> list[Item]:
        """The mistakes and questions of the course and its paths, apart from the subject's own."""
        subject = self.context.subject
        if subject.is_archived or not self.work.is_linked:
            return []
        course = self.work.linked.course
        return course_items(self.context.ledger, subject.id, course.id if course else None, self.work.linked.path_ids)

    @cached_property
    def due_in_course(self) -> list[Item]:
        """Those of `course_items` that are due, the longest due first."""
        due = [item for item in self.course_items if item.due_at is not None and item.due_at <= self.context.now]
        return sorted(due, key=lambda item: item.due_at or 0)

    def course_counts(self) -> dict[str, int]:
        open_mistakes = sum(item.is_open_mistake for item in self.course_items)
        return {"open_mistakes": open_mistakes, "due_questions": len(self.due_in_course)}

    @property
    def to_review(self) -> int:
        """The reviews, mistakes and questions that are left today."""
        return self.due.to_review + len(self.due_in_course)

    @cached_property
    def study_days(self) -> Counter[date]:
        """The number of sessions on each day that had any study."""
        return study_days(self.context.ledger, self.context.subject.id, self.context.today)

    @property
    def days_left(self) -> int | None:
        return self.context.goal.days_left(self.context.today)

    @cached_property
    def points(self) -> list[Readiness]:
        return readiness_of(self.context.ledger, [self.context.subject.id], self.work.paths)

    @cached_property
    def topic(self) -> Topic:
        every_point = {each.key for each in self.points}
        return Topic(self.context.goal, self.work.paths, self.points, every_point, self.course_items)

    @cached_property
    def plan(self) -> Plan:
        context = self.context
        frame = frame_for(
            context,
            self.topic,
            days_to_plan(context),
            context.goal.minutes_a_day,
            queue=self.queue,
            minutes_today=self.minutes,
        )
        return lay_out(self.topic, frame)

    @property
    def is_over(self) -> bool:
        """Whether the subject is archived or past its deadline, so that the plan is not followed."""
        return self.context.subject.is_archived or (self.days_left or 0) < 0

    @cached_property
    def outlook(self) -> Outlook | None:
        return outlook_of(self._answers)

    @cached_property
    def days_away(self) -> int:
        """How many study days in a row the learner has missed before today, or 0 if that is too few to mention."""
        context = self.context
        # Answers to DeepTutor's own tutor are study too, though they belong to no session here.
        answered_on = [context.calendar.day_of(each.last_tried_at) for each in self.points if each.attempts]
        last_day = max([*self.study_days, *answered_on], default=self.run_began_on or context.today)
        missed = sum(day > last_day for day in context.goal.study_days(last_day, context.today))
        return missed if missed >= FEWEST_DAYS_AWAY else 0

    @cached_property
    def pace(self) -> Pace | None:
        """Whether the learner will reach the target in time. None without points or without a deadline."""
        if not self.points or self.run_began_on is None:
            return None
        context = self.context
        return pace_of(context.goal, self.run_began_on, context.today, self._answers, self.outlook, self.days_away)

    @cached_property
    def summary(self) -> ReadinessSummary | None:
        """How ready the learner is. None for a subject without points, since only answers on points give a score."""
        if not self.points:
            return None
        goal = self.context.goal
        return ReadinessSummary(
            outlook=self.outlook,
            target=goal.target,
            is_default_target=goal.target_score is None,
            days_left=self.days_left,
            status=self.pace.status if self.pace else None,
            days_away=self.days_away,
            best_step=self._best_step(),
        )

    @property
    def sentence(self) -> str | None:
        """The summary in English."""
        return self.summary.sentence() if self.summary else None

    @property
    def sentence_by_language(self) -> dict[str, str]:
        return self.summary.in_each_language() if self.summary else {}

    def _best_step(self) -> BestStep:
        found = self.plan.next_task()
        if found is None:
            return BestStep("no_time", "")
        task, point = found
        if task.is_a_lesson:
            return BestStep(point.readiness.lesson, point.stored.name)
        return BestStep("review_mistake" if point.readiness.open_mistakes.count else "check", point.stored.name)

    @cached_property
    def _answers(self) -> list[PointAnswers]:
        return self.topic.answers(self.context)

    @cached_property
    def run_began_on(self) -> date | None:
        """The day on which the learner began to prepare for the present deadline."""
        goal = goal_that_began_preparation(self.context.ledger, self.context.subject.id)
        return goal.day if goal else None


def streak_in(standings: list[Standing], today: date) -> int:
    """On how many days in a row any of these subjects was studied. A day off in one of them breaks no streak."""
    days = {day for each in standings for day in each.study_days}
    goals = [each.context.goal for each in standings]
    return streak_of(days, max([today, *days]), lambda day: any(goal.is_day_off(day) for goal in goals))
