"""Finds the knowledge points that a call names."""

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.store.courses import linked_to
from deeptutor_mcp.study.store.paths import MasteryPath, PathPoint, all_paths, path_if_any, point_among
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import close_names

MAX_SUGGESTED = 8


class PointFinder:
    """Looks in the subject's own paths first, and then in all. It reads each once."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._own: list[MasteryPath] | None = None
        self._all: list[MasteryPath] | None = None

    async def find(self, wanted: str, field: str) -> tuple[MasteryPath, PathPoint]:
        api = self._study.api
        if self._own is None:
            path_ids = (await linked_to(self._study)).path_ids
            self._own = list(filter(None, await together(*(path_if_any(api, each) for each in path_ids))))
        if found := _among(self._own, wanted, field):
            return found
        if self._all is None:
            self._all = await all_paths(api)
        if found := _among(self._all, wanted, field):
            return found
        names = [point.name for path in self._own or self._all for point in path.points]
        likely = ", ".join(map(shown, (close_names(wanted, names) or names)[:MAX_SUGGESTED]))
        advice = (
            f"Some that exist: {likely}. See get_mastery_path." if names else "Outline one with create_mastery_path."
        )
        raise ToolError(Code.NOT_FOUND, f"No mastery path has a point {shown(wanted)}. {advice}", field)


def _among(paths: list[MasteryPath], wanted: str, field: str) -> tuple[MasteryPath, PathPoint] | None:
    try:
        key = point_among(paths, wanted)
    except ToolError as error:
        raise ToolError(error.code, error.message, field) from None
    return next(((path, point) for path in paths for point in path.points if (path.id, point.id) == key), None)
