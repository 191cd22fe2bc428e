"""Finds the knowledge points that a call names."""

from collections.abc import Iterable

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.linking import linked_to
from deeptutor_mcp.courses.model import LinkClues, MasteryPath, PathPoint, PointKey, PointOutcome, syllabus_path
from deeptutor_mcp.courses.paths import all_paths, find_point, no_such_point, path_if_any, point_among
from deeptutor_mcp.errors import Code, Problem, ToolError, invalid, shown
from deeptutor_mcp.text.likeness import close_names
from deeptutor_mcp.upstream.api import Api

MAX_SUGGESTED = 8
# The errors which mean that a name fits no point, and not that DeepTutor has failed.
NO_SUCH_POINT = (Code.NOT_FOUND, Code.INVALID_ARGUMENT, Code.FORBIDDEN)


class PointFinder:
    """Finds points for one subject, and asks DeepTutor for each path only once."""

    def __init__(self, api: Api, clues: LinkClues) -> None:
        self._api = api
        self._clues = clues
        self._by_id: dict[str | None, MasteryPath | None] = {}
        self._own: list[MasteryPath] | None = None
        self._all: list[MasteryPath] | None = None

    async def for_a_mistake(self, path_id: str | None, wanted: str | None) -> PointKey | None:
        """Confirm a mistake's link, which DeepTutor does not check. A link to a path alone has an empty point id."""
        if not (path_id or wanted):
            return None
        # The goal's own path comes before the other paths of its course.
        path = await self._path(path_id or self._clues.path_id)
        if path_id and path is None:
            raise ToolError(Code.NOT_FOUND, f"There is no path {shown(path_id)}. See list_mastery_paths.", "path_id")
        if not wanted:
            return (path.id, "") if path else None
        found = point_among([path] if path else [], wanted)
        if found is None and not path_id:
            if not (path or await self._own_paths()):
                raise invalid("path_id", "knowledge_point_id needs path_id, since this subject is linked to no path.")
            found = point_among(await self._own_paths(), wanted)
        if found is None:
            raise no_such_point(wanted)
        return found

    async def find(self, wanted: str, field: str) -> tuple[MasteryPath, PathPoint]:
        """Look for a point in the subject's own paths, and then in all paths."""
        found = find_point(await self._own_paths(), wanted, field) or find_point(await self._all_paths(), wanted, field)
        if found:
            return found
        names = [point.name for path in await self._own_paths() or await self._all_paths() for point in path.points]
        likely = ", ".join(map(shown, (close_names(wanted, names) or names)[:MAX_SUGGESTED]))
        advice = (
            f"Some that exist: {likely}. See get_mastery_path." if names else "Outline one with create_mastery_path."
        )
        raise ToolError(Code.NOT_FOUND, f"No mastery path has a point {shown(wanted)}. {advice}", field)

    async def outcomes_of(self, results: Iterable[tuple[str, str]]) -> tuple[list[PointOutcome], list[Problem]]:
        """Find the point for each pair of a name and a result. A name that fits none costs only its own result."""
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
            paths = list(filter(None, await together(*map(self._path, linked.path_ids))))
            self._own = [*paths, *filter(None, [syllabus_path(linked.course, paths)])]
        return self._own

    async def _all_paths(self) -> list[MasteryPath]:
        if self._all is None:
            self._all = await all_paths(self._api)
        return self._all

    async def _path(self, path_id: str | None) -> MasteryPath | None:
        if path_id not in self._by_id:
            self._by_id[path_id] = await path_if_any(self._api, path_id)
        return self._by_id[path_id]
