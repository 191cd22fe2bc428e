"""The part of a report that comes from the learner's courses and paths in DeepTutor."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from deeptutor_mcp.courses.model import Linked, MasteryPath
from deeptutor_mcp.study.checks.readiness import Readiness, readiness_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import course_items
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.planning.topic import Topic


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

    def outlook_view(self) -> dict[str, Any] | None:
        outlook = self.topic.outlook(self.context.now)
        return outlook.view() if outlook else None
