"""Reads the learner's courses and mastery paths, and finds the knowledge points that a call names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.model import (
    Attempt,
    Course,
    LinkClues,
    Linked,
    MasteryPath,
    PathModule,
    PathPoint,
    PointKey,
    PointOutcome,
    Unit,
    linked_among,
    syllabus_path,
)
from deeptutor_mcp.errors import Code, Problem, ToolError, invalid, shown
from deeptutor_mcp.text.likeness import close_names, normal
from deeptutor_mcp.upstream.api import Api, if_offered

Row = dict[str, Any]

MAX_SUGGESTED = 8
# The errors which mean that a name fits no point, and not that DeepTutor has failed.
NO_SUCH_POINT = (Code.NOT_FOUND, Code.INVALID_ARGUMENT, Code.FORBIDDEN)


async def all_courses(api: Api) -> list[Course]:
    courses = []
    for row in (await api.get("/api/courses"))["courses"]:
        units = [Unit(each["id"], each["title"], each["topics"], each["covered"]) for each in row.get("syllabus") or ()]
        courses.append(Course(row["id"], row["name"], [each["ref_id"] for each in row["resources"]], units))
    return courses


async def linked_to(api: Api, clues: LinkClues) -> Linked:
    """Find the course and paths that a subject is linked to. Links are not stored, so they follow DeepTutor."""
    courses, paths = await together(
        if_offered(all_courses(api)), if_offered(api.get("/api/mastery-paths/topics/index"))
    )
    return linked_among(clues, courses or [], {row["path_id"]: row["name"] for row in paths["topics"]} if paths else {})


def id_named(wanted: str, names: Mapping[str, str], noun: str, field: str) -> str:
    """The id of the course or path that has this id, or else this name. `names` holds the names by id."""
    found = [wanted] if wanted in names else [key for key, name in names.items() if normal(name) == normal(wanted)]
    if len(found) > 1:
        ids = ", ".join(found[:10])
        raise invalid(field, f"Several {noun}s are named {shown(wanted)}. Send one of their ids: {ids}.")
    if not found:
        known = ", ".join(map(shown, (close_names(wanted, names.values()) or list(names.values()))[:10])) or "none"
        raise ToolError(Code.NOT_FOUND, f"There is no {noun} {shown(wanted)}. The learner has: {known}.", field)
    return found[0]


def parse_path(row: Row) -> MasteryPath:
    reviews = {review["knowledge_point_id"]: review for review in row.get("reviews", ())}
    modules = []
    for module in row["map"]["modules"]:
        points = [_parse_point(point, reviews.get(point["id"], {})) for point in module["knowledge_points"]]
        modules.append(PathModule(module.get("id", ""), module.get("name", ""), points))
    return MasteryPath(row["path_id"], row.get("name", ""), modules)


def _parse_point(row: Row, review: Row) -> PathPoint:
    return PathPoint(
        **{name: row[name] for name in ("id", "name", "status", "mastery_source", "mastery", "prerequisite_ids")},
        review_due_at=review.get("due_at"),
        is_review_due=bool(review.get("due")),
        failed_recently=bool(review.get("recent_failure")),
        type=row.get("type", ""),
    )


async def all_paths(api: Api) -> list[MasteryPath]:
    return [parse_path(row) for row in (await api.get("/api/mastery-paths/topics"))["topics"]]


async def path_if_any(api: Api, path_id: str | None) -> MasteryPath | None:
    try:
        return parse_path(await api.get("/api/mastery-paths/topics/{}", path_id)) if path_id else None
    except ToolError as error:
        if error.code in (Code.NOT_FOUND, Code.INVALID_ARGUMENT):
            return None
        raise


def find_point(paths: Iterable[MasteryPath], wanted: str, field: str) -> tuple[MasteryPath, PathPoint] | None:
    """The point that has this id, or else this name, with its path. A name that several points have is an error."""
    points = [(path, point) for path in paths for point in path.points]
    found = [(path, point) for path, point in points if point.id == wanted]
    found = found or [(path, point) for path, point in points if normal(point.name) == normal(wanted)]
    if len(found) > 1:
        listed = "; ".join(f"{point.id} in {shown(path.name)} (path_id {path.id})" for path, point in found[:10])
        raise invalid(field, f"{shown(wanted)} could mean: {listed}. Call again with the id of the one that is meant.")
    return found[0] if found else None


def point_among(paths: Iterable[MasteryPath], wanted: str) -> PointKey | None:
    """The path id and point id of the point that `wanted`, a tool's `knowledge_point_id`, names. None if none fits."""
    found = find_point(paths, wanted, "knowledge_point_id")
    if found is None:
        return None
    path, point = found
    return path.id, point.id


def _required_point(paths: Iterable[MasteryPath], wanted: str) -> PointKey:
    found = point_among(paths, wanted)
    if found is None:
        message = f"There is no knowledge point {shown(wanted)}. get_mastery_path lists a path's points."
        raise ToolError(Code.NOT_FOUND, message, "knowledge_point_id")
    return found


async def point_id_in(api: Api, path_id: str, wanted: str) -> str:
    _, point_id = _required_point([parse_path(await api.get("/api/mastery-paths/topics/{}", path_id))], wanted)
    return point_id


async def paths_with_units(api: Api, path_ids: list[str], course: Course | None) -> list[MasteryPath]:
    """Fetch the paths that still exist, and add one made of the syllabus units that they do not cover, if any."""
    paths = list(filter(None, await together(*(path_if_any(api, each) for each in path_ids))))
    return [*paths, *filter(None, [syllabus_path(course, paths)])]


async def with_evidence(api: Api, paths: list[MasteryPath]) -> list[MasteryPath]:
    """The paths, with what DeepTutor has recorded on each point."""
    return await together(*(_with_evidence(api, path) for path in paths))


async def _with_evidence(api: Api, path: MasteryPath) -> MasteryPath:
    if path.is_syllabus:
        return path
    record = await api.get("/api/mastery-paths/progress/{}", path.id)
    attempts = defaultdict(list)
    for row in record["quiz_attempts"]:
        if not row.get("voided"):
            attempts[row["knowledge_point_id"]].append(_parse_quiz_attempt(row))
    for row in record["learning_evidence"]:
        # Our own checks have session ids that begin with "mcp_". Their explanations are in `quiz_attempts` already.
        if row["assessment_type"] == "qualitative" and not row["session_id"].startswith("mcp_"):
            attempts[row["knowledge_point_id"]].append(Attempt(row["timestamp"], row["result"] == "correct"))
    notes = {point_id: claim["note"] for point_id, claim in record["learner_mastery_overrides"].items() if claim}
    assessed = {*record["mastery_levels"], *record["qualitative_mastery"]}

    def filled_in(point: PathPoint) -> PathPoint:
        in_order = sorted(attempts[point.id], key=lambda attempt: attempt.at)
        return replace(point, attempts=in_order, was_assessed=point.id in assessed, declaration=notes.get(point.id))

    return replace(path, modules=[replace(each, points=list(map(filled_in, each.points))) for each in path.modules])


def _parse_quiz_attempt(row: Row) -> Attempt:
    is_unaided = row.get("independent", True)
    credit = 0.5 if row.get("result") == "partial" else float(row["is_correct"])
    # Success with help says nothing of what the learner can do alone, so it gets no score. Failure with help scores 0.
    score = credit if is_unaided or credit == 0 else None
    return Attempt(row["timestamp"], row["is_correct"] and is_unaided, score, row["question_id"])


class PointFinder:
    """Finds points for one subject, and keeps the paths that it has read for the next point."""

    def __init__(self, api: Api, clues: LinkClues) -> None:
        self._api = api
        self._clues = clues
        self._own: list[MasteryPath] | None = None
        self._all: list[MasteryPath] | None = None

    async def for_a_mistake(self, path_id: str | None, wanted: str | None) -> PointKey | None:
        """Find the path and the point that a mistake names, or raise. DeepTutor would store any ids unchecked.

        `wanted` is a point's id or name. If only a path is named, the point id in the result is empty.
        """
        if path_id:
            path = await path_if_any(self._api, path_id)
            if path is None:
                message = f"There is no path {shown(path_id)}. See list_mastery_paths."
                raise ToolError(Code.NOT_FOUND, message, "path_id")
            return _required_point([path], wanted) if wanted else (path.id, "")
        if not wanted:
            return None
        paths = await self._own_paths()
        if not paths:
            raise invalid("path_id", "knowledge_point_id needs path_id, since this subject is linked to no path.")
        # The goal's own path comes before the other paths of its course.
        goals_path = [path for path in paths if path.id == self._clues.path_id]
        return point_among(goals_path, wanted) or _required_point(paths, wanted)

    async def find(self, wanted: str, field: str) -> tuple[MasteryPath, PathPoint]:
        """Look for a point in the subject's own paths, and then in all paths."""
        found = find_point(await self._own_paths(), wanted, field) or find_point(await self._all_paths(), wanted, field)
        if found:
            return found
        advice = await self._advice_on_a_missing_point(wanted)
        raise ToolError(Code.NOT_FOUND, f"No mastery path has a point {shown(wanted)}. {advice}", field)

    async def _advice_on_a_missing_point(self, wanted: str) -> str:
        """Suggest the subject's own points. A point of another path is named only if `wanted` may be a typo for it."""
        names = [point.name for path in await self._own_paths() for point in path.points]
        if names:
            likely = ", ".join(map(shown, (close_names(wanted, names) or names)[:MAX_SUGGESTED]))
            return f"This subject's points include {likely}. get_mastery_path lists them all."
        advice = (
            f"The subject {shown(self._clues.names[0])} has no path, and so no points. Outline one with "
            "create_mastery_path, or link an existing one with set_study_goal."
        )
        path_names = {point.name: path.name for path in await self._all_paths() for point in path.points}
        close = close_names(wanted, path_names)
        if close:
            advice += f" The path {shown(path_names[close[0]])} has the point {shown(close[0])}."
        return advice

    async def outcomes_of(self, results: Iterable[tuple[str, str]]) -> tuple[list[PointOutcome], list[Problem]]:
        """Find the point for each (name, result) pair. A name that fits no point is returned among the problems."""
        outcomes = []
        problems = []
        for name, result in results:
            try:
                path, point = await self.find(name, "point_results")
                outcomes.append(PointOutcome((path.id, point.id), point.name, result))
            except ToolError as error:
                if error.code not in NO_SUCH_POINT:
                    raise
                problems.append((f"the result {result} for {shown(name)}", error))
        return outcomes, problems

    async def _own_paths(self) -> list[MasteryPath]:
        if self._own is None:
            linked = await linked_to(self._api, self._clues)
            self._own = await paths_with_units(self._api, linked.path_ids, linked.course)
        return self._own

    async def _all_paths(self) -> list[MasteryPath]:
        if self._all is None:
            self._all = await all_paths(self._api)
        return self._all
