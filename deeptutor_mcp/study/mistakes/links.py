"""Ties a mistake to a knowledge point and a course. DeepTutor checks neither."""

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.inputs import NewMistake
from deeptutor_mcp.study.store.courses import Linked, conversation_in, linked_to
from deeptutor_mcp.study.store.entries import PointKey
from deeptutor_mcp.study.store.paths import MasteryPath, no_such_point, path_if_any, point_among
from deeptutor_mcp.study.store.subject import Study


class Links:
    """Looks each thing up once for all of a call's mistakes."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._paths: dict[str, MasteryPath | None] = {}
        self._linked: Linked | None = None
        self._conversations: dict[str, str] = {}

    async def point_for(self, mistake: NewMistake) -> PointKey | None:
        wanted = mistake.knowledge_point_id
        if not wanted:
            return ((await self._path(mistake.path_id)).id, "") if mistake.path_id else None
        # The goal's own path comes before the others of its course.
        named = mistake.path_id or self._study.goal.path_id
        if named and (point := point_among([await self._path(named)], wanted)):
            return point
        others = [] if mistake.path_id else (await self._links()).path_ids
        if not (named or others):
            raise invalid("path_id", "knowledge_point_id needs path_id, since this subject is linked to no path.")
        if point := point_among([await self._path(each) for each in others], wanted):
            return point
        raise no_such_point(wanted)

    async def conversation_for(self, path_id: str | None) -> str:
        """The conversation to file a mistake under, if any: DeepTutor counts it for a course only through one."""
        linked = await self._links()
        path_id = path_id or next(iter(linked.path_ids), None)
        course = linked.course or next((each for each in linked.courses if path_id in each.resource_ids), None)
        if course is None:
            return ""
        if course.id not in self._conversations:
            self._conversations[course.id] = await conversation_in(self._study.api, course)
        return self._conversations[course.id]

    async def _links(self) -> Linked:
        self._linked = self._linked or await linked_to(self._study)
        return self._linked

    async def _path(self, path_id: str) -> MasteryPath:
        if path_id not in self._paths:
            self._paths[path_id] = await path_if_any(self._study.api, path_id)
        if path := self._paths[path_id]:
            return path
        raise ToolError(Code.NOT_FOUND, f"There is no path {shown(path_id)}. See list_mastery_paths.", "path_id")
