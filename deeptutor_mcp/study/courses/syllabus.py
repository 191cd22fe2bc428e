"""A course's syllabus units as one more path, so that they are planned, checked and counted as points are."""

from collections.abc import Sequence

from deeptutor_mcp.study.courses.linking import Course
from deeptutor_mcp.study.courses.paths import MasteryPath, PathModule, PathPoint
from deeptutor_mcp.text.query import Query


def syllabus_path(course: Course | None, paths: Sequence[MasteryPath]) -> MasteryPath | None:
    """It has the course's id, and the units that no module or point of the paths stands for. None if there are none."""
    if course is None:
        return None
    names = [
        name
        for path in paths
        for module in path.modules
        for name in (module.name, *(point.name for point in module.points))
    ]
    outlined = [query for query in map(Query, filter(None, names)) if query.terms]
    units = [
        unit
        for unit in course.units
        if not any(query.names(text) for query in outlined for text in (unit.title, *unit.topics))
    ]
    # A unit that is marked as covered is the learner's own word, as a declared point is.
    points = [
        PathPoint(
            unit.id,
            unit.title,
            *(("mastered", "learner") if unit.is_covered else ("new", "")),
            0,
            [],
            None,
            False,
            False,
        )
        for unit in units
    ]
    return (
        MasteryPath(course.id, course.name, [PathModule("", course.name, points)], {}, is_syllabus=True)
        if points
        else None
    )
