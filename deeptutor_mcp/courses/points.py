"""Finds the knowledge points that a call names."""

from collections.abc import Iterable

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.linking import linked_to
from deeptutor_mcp.courses.model import LinkClues, MasteryPath, PathPoint, PointKey, PointOutcome, syllabus_path
from deeptutor_mcp.courses.paths import all_paths, no_such_point, path_if_any, point_among
from deeptutor_mcp.errors import Code, Problem, ToolError, invalid, shown
from deeptutor_mcp.text.likeness import close_names
from deeptutor_mcp.upstream.api import Api

MAX_SUGGESTED = 8
# The errors which mean that a name fits no point, and not that DeepTutor has failed.
NO_SUCH_POINT = (Code.NOT_FOUND, Code.INVALID_ARGUMENT, Code.FORBIDDEN)


class PointFinder:
    """Looks in the subject's own paths first, and then in all. It reads each once."""

    def __init__(self, api: Api, clues: LinkClues) -> None:
        self._api, self._clues = api, clues
        self._by_id: dict[str, MasteryPath | None] = {}
        self._own: list[MasteryPath] | None = None
        self._all: list[MasteryPath] | None = None

    async def for_a_mistake(self, path_id: str | None, wanted: str | None) -> PointKey | None:
        """DeepTutor does not check a mistake's link. It may be to a path alone."""
        if not wanted:
            return ((await self._required(path_id)).id, "") if path_id else None
        # The goal's own path comes before the others of its course.
        named = await self._required(path_id) if path_id else await self._path(self._clues.path_id or "")
        if named and (point := point_among([named], wanted)):
            return point
        others = [] if path_id else await self._own_paths()
        if not (named or others):
            raise invalid("path_id", "knowledge_point_id needs path_id, since this subject is linked to no path.")
        if point := point_among(others, wanted):
            return point
        raise no_such_point(wanted)

    async def find(self, wanted: str, field: str) -> tuple[MasteryPath, PathPoint]:
        if found := _among(await self._own_paths(), wanted, field):
            return found
        if self._all is None:
            self._all = await all_paths(self._api)
        if found := _among(self._all, wanted, field):
            return found
        names = [point.name for path in self._own or self._all for point in path.points]
        likely = ", ".join(map(shown, (close_names(wanted, names) or names)[:MAX_SUGGESTED]))
        advice = (
            f"Some that exist: {likely}. See get_mastery_path." if names else "Outline one with create_mastery_path."
        )
        raise ToolError(Code.NOT_FOUND, f"No mastery path has a point {shown(wanted)}. {advice}", field)

    async def outcomes_of(self, results: Iterable[tuple[str, str]]) -> tuple[list[PointOutcome], list[Problem]]:
        """Takes each point's name and result. A name that fits none costs only its own result."""
        outcomes, problems = [], []
        for name, result in results:
            try:
                path, point = await self.find(name, "point_results")
            except ToolError as error:
                if error.code not in NO_SUCH_POINT:
                    raise
                problems.append((f"the result {result} for {shown(name)}", error))
            else:
                outcomes.append(PointOutcome((path.id, point.id), point.name, result))
        return outcomes, problems

    async def _own_paths(self) -> list[MasteryPath]:
        if self._own is None:
            linked = await linked_to(self._api, self._clues)
            paths = list(filter(None, await together(*map(self._path, linked.path_ids))))
            self._own = [*paths, *filter(None, [syllabus_path(linked.course, paths)])]
        return self._own

    async def _path(self, path_id: str) -> MasteryPath | None:
        if path_id not in self._by_id:
            self._by_id[path_id] = await path_if_any(self._api, path_id)
        return self._by_id[path_id]

    async def _required(self, path_id: str) -> MasteryPath:
        if path := await self._path(path_id):
            return path
        raise ToolError(Code.NOT_FOUND, f"There is no path {shown(path_id)}. See list_mastery_paths.", "path_id")


def _among(paths: list[MasteryPath], wanted: str, field: str) -> tuple[MasteryPath, PathPoint] | None:
    try:
        key = point_among(paths, wanted)
    except ToolError as error:
        raise ToolError(error.code, error.message, field) from None
    return next(((path, point) for path in paths for point in path.points if (path.id, point.id) == key), None)
