"""DeepTutor's courses and mastery paths as plain typed values, and how a subject is linked to them.

A mastery path is an outline of modules, each a list of knowledge points ("points"). A course has a syllabus of units.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.query import Query

# A mastery path's id, and the id of a point in that path.
PointKey = tuple[str, str]


@dataclass(frozen=True)
class Unit:
    """One unit of a course's syllabus."""

    id: str
    title: str
    topics: list[str]
    is_covered: bool


@dataclass(frozen=True)
class Course:
    id: str
    name: str
    # The ids of everything that is attached to the course, mastery paths included.
    resource_ids: list[str]
    units: list[Unit] = field(default_factory=list)


class Attempt(NamedTuple):
    """An answer, an explanation or a reported result on a knowledge point."""

    at: float
    # The learner was right, and had no help.
    went_well: bool
    # From 0 to 1 for an unaided first answer to a question, and otherwise None.
    score: float | None = None
    # The question's id in DeepTutor, if DeepTutor has the question.
    question_id: str = ""


@dataclass(frozen=True)
class PathPoint:
    """A knowledge point, with the mastery that DeepTutor records for it."""

    id: str
    name: str
    # One of new, learning and mastered.
    status: str = "new"
    # "learner" if the learner has declared the point mastered, with no assessment.
    mastery_source: str = ""
    mastery: float = 0
    prerequisite_ids: list[str] = field(default_factory=list)
    # None until DeepTutor has assessed the point.
    review_due_at: float | None = None
    is_review_due: bool = False
    failed_recently: bool = False
    # One of memory, procedure, concept and design. No quiz masters the last two.
    type: str = ""
    # `with_evidence` fills in the rest: the graded attempts, oldest first, and the note of the learner's declaration.
    attempts: Sequence[Attempt] = ()
    was_assessed: bool = False
    declaration: str | None = None

    @property
    def is_concept(self) -> bool:
        return self.type in ("concept", "design")

    @property
    def is_declared(self) -> bool:
        return self.mastery_source == "learner"

    @property
    def is_assessed_mastered(self) -> bool:
        return self.status == "mastered" and not self.is_declared


@dataclass(frozen=True)
class PathModule:
    id: str
    name: str
    points: list[PathPoint]


@dataclass(frozen=True)
class MasteryPath:
    id: str
    name: str
    modules: list[PathModule]
    # True for the path that `syllabus_path` makes of a course's units. DeepTutor has no such path.
    is_syllabus: bool = False

    @property
    def points(self) -> list[PathPoint]:
        return [point for module in self.modules for point in module.points]


@dataclass(frozen=True)
class PointOutcome:
    """A result that `finish_session` reports for a knowledge point."""

    point: PointKey
    name: str
    result: str


@dataclass(frozen=True)
class LinkClues:
    """The facts in the ledger that can tie a subject to a course or a path."""

    # The subject's name and its aliases.
    names: tuple[str, ...]
    # The course and the path that the goal names. A goal that was set while DeepTutor was away may hold their names.
    course_id: str | None
    path_id: str | None
    # The ids of the paths on which the subject has results, the latest first.
    observed_paths: list[str]


@dataclass(frozen=True)
class Linked:
    """The course and paths that a subject is linked to, and all of the learner's courses and paths."""

    course: Course | None = None
    path_ids: list[str] = field(default_factory=list)
    courses: list[Course] = field(default_factory=list)
    # Every path's name, by its id.
    path_names: dict[str, str] = field(default_factory=dict)


def linked_among(clues: LinkClues, courses: list[Course], path_names: dict[str, str]) -> Linked:
    """Link a subject to the course and path that its goal names, or else to those that have the subject's name.

    The paths attached to that course are linked too. If that makes no path, those with the subject's results are used.
    """

    def is_named(name: str, name_in_goal: str | None) -> bool:
        wanted_names = [name_in_goal] if name_in_goal else clues.names
        return normal(name) in map(normal, wanted_names)

    matching = [course for course in courses if course.id == clues.course_id]
    matching += [course for course in courses if is_named(course.name, clues.course_id)]
    course = matching[0] if matching else None
    named = [each for each, name in path_names.items() if each == clues.path_id or is_named(name, clues.path_id)]
    attached = course.resource_ids if course else []
    path_ids = [each for each in dict.fromkeys(named + attached) if each in path_names]
    path_ids = path_ids or [each for each in clues.observed_paths if each in path_names]
    return Linked(course, path_ids, courses, path_names)


def syllabus_path(course: Course | None, paths: Sequence[MasteryPath]) -> MasteryPath | None:
    """Make a path of the course's units that `paths` do not cover, so that they are planned and checked as points.

    The path has the course's id. Returns None if there is no such unit.
    """
    if course is None:
        return None
    names = [module.name for path in paths for module in path.modules]
    names += [point.name for path in paths for point in path.points]
    points = [_as_point(unit) for unit in course.units if not is_any_named_in(names, [unit.title, *unit.topics])]
    if not points:
        return None
    return MasteryPath(course.id, course.name, [PathModule("", course.name, points)], is_syllabus=True)


def is_any_named_in(names: Iterable[str], texts: Sequence[str]) -> bool:
    """Whether one of the texts has all the words of one of the names."""
    return any(query.terms and query.names(text) for query in map(Query, filter(None, names)) for text in texts)


def _as_point(unit: Unit) -> PathPoint:
    """A unit that is marked as covered counts as a point that the learner has declared mastered."""
    if unit.is_covered:
        return PathPoint(unit.id, unit.title, status="mastered", mastery_source="learner", declaration="")
    return PathPoint(unit.id, unit.title)
