"""Ties a mistake to a knowledge point and a course. DeepTutor checks neither."""

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.inputs import NewMistake
from deeptutor_mcp.study.store.courses import Course, all_courses, conversation_in
from deeptutor_mcp.study.store.entries import PointKey
from deeptutor_mcp.study.store.paths import MasteryPath, path_if_any
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import normal


class Links:
    """Looks each thing up once for all of a call's mistakes."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._paths: dict[str, MasteryPath | None] = {}
        self._courses: list[Course] | None = None
        self._conversations: dict[str, str] = {}

    async def point_for(self, mistake: NewMistake) -> PointKey | None:
        wanted = mistake.knowledge_point_id
        if not (wanted or mistake.path_id):
            return None
        if not (path_id := mistake.path_id or self._study.goal.path_id):
            raise invalid("path_id", "knowledge_point_id needs path_id, since this subject's goal names no path.")
        if path_id not in self._paths:
            self._paths[path_id] = await path_if_any(self._study.api, path_id)
        if (path := self._paths[path_id]) is None:
            raise ToolError(Code.NOT_FOUND, f"There is no path {shown(path_id)}. See list_mastery_paths.", "path_id")
        if not wanted:
            return path_id, ""
        for point in path.points:
            if wanted == point.id or normal(wanted) == normal(point.name):
                return path_id, point.id
        raise ToolError(
            Code.NOT_FOUND, f"The path has no point {shown(wanted)}. See get_mastery_path.", "knowledge_point_id"
        )

    async def conversation_for(self, path_id: str | None) -> str:
        """The conversation to file a mistake under, if any: DeepTutor counts it for a course only through one."""
        goal, api = self._study.goal, self._study.api
        if not (goal.course_id or (path_id := path_id or goal.path_id)):
            return ""
        if self._courses is None:
            self._courses = await all_courses(api)
        named = [each for each in self._courses if each.id == goal.course_id]
        holding = [each for each in self._courses if path_id in each.resource_ids]
        if (course := next(iter(named + holding), None)) is None:
            return ""
        if course.id not in self._conversations:
            self._conversations[course.id] = await conversation_in(api, course)
        return self._conversations[course.id]
