"""Ties a mistake to a knowledge point and a course. DeepTutor checks neither."""

from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.formats import GoalTerms
from deeptutor_mcp.study.inputs import Mistake
from deeptutor_mcp.study.names import normal
from deeptutor_mcp.study.subject import Study
from deeptutor_mcp.upstream.api import Api

_TITLE = "Mistakes from outside chats"


def points_in(path: dict[str, Any]) -> list[dict[str, Any]]:
    return [point for module in path["map"]["modules"] for point in module["knowledge_points"]]


def paths_of(goal: GoalTerms, courses: list[dict[str, Any]]) -> set[str]:
    """The goal's own path, and those in its course."""
    resources = (row for course in courses if course["id"] == goal.course_id for row in course["resources"])
    return {goal.path_id or "", *(row["ref_id"] for row in resources)} - {""}


async def path_if_any(api: Api, path_id: str | None) -> dict[str, Any] | None:
    try:
        return dict(await api.get("/api/mastery-paths/topics/{}", path_id)) if path_id else None
    except ToolError as error:
        if error.code in (Code.NOT_FOUND, Code.INVALID_ARGUMENT):
            return None
        raise


class Links:
    """Looks each thing up once for all of a call's mistakes."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._paths: dict[str, dict[str, Any] | None] = {}
        self._courses: list[dict[str, Any]] | None = None
        self._conversations: dict[str, str] = {}

    async def point_for(self, mistake: Mistake) -> dict[str, str]:
        wanted = mistake.knowledge_point_id
        if not (wanted or mistake.path_id):
            return {}
        if not (path_id := mistake.path_id or self._study.goal.path_id):
            raise invalid("path_id", "knowledge_point_id needs path_id, since this subject's goal names no path.")
        if path_id not in self._paths:
            self._paths[path_id] = await path_if_any(self._study.api, path_id)
        if (path := self._paths[path_id]) is None:
            raise ToolError(Code.NOT_FOUND, f"There is no path {shown(path_id)}. See list_mastery_paths.", "path_id")
        if not wanted:
            return {"mastery_path_id": path_id}
        for point in points_in(path):
            if wanted == point["id"] or normal(wanted) == normal(point["name"]):
                return {"mastery_path_id": path_id, "knowledge_point_id": point["id"]}
        raise ToolError(
            Code.NOT_FOUND, f"The path has no point {shown(wanted)}. See get_mastery_path.", "knowledge_point_id"
        )

    async def conversation_for(self, path_id: str | None) -> str:
        """DeepTutor counts a question for a course only through one of its own conversations in that course."""
        goal, api = self._study.goal, self._study.api
        if not (goal.course_id or (path_id := path_id or goal.path_id)):
            return ""
        if self._courses is None:
            self._courses = (await api.get("/api/courses"))["courses"]
        named = [each for each in self._courses if each["id"] == goal.course_id]
        holding = [each for each in self._courses if any(row["ref_id"] == path_id for row in each["resources"])]
        if (course := next(iter(named + holding), None)) is None:
            return ""
        if course["id"] not in self._conversations:
            self._conversations[course["id"]] = await _conversation_in(api, course)
        return self._conversations[course["id"]]


async def _conversation_in(api: Api, course: dict[str, Any]) -> str:
    """Only a reading collection can open a conversation without calling the model."""
    mark = f"[study-1:{course['id']}]"
    collections = (await api.get("/api/reading/workspaces"))["workspaces"]
    collection = next((each for each in collections if mark in (each.get("description") or "")), None)
    if collection is None:
        body = {"title": f"{_TITLE}: {course['name']}", "description": f"It ties those mistakes to the course. {mark}"}
        collection = (await api.post("/api/reading/workspaces", body=body))["workspace"]
    collection_id = collection["workspace_id"]
    for listed in (await api.get("/api/reading/workspaces/{}/sessions", collection_id))["sessions"]:
        try:
            return await _put_in_course(api, listed["session_id"], course["id"])
        except ToolError as error:
            if error.code is not Code.NOT_FOUND:
                raise
    opened = await api.post("/api/reading/workspaces/{}/sessions", collection_id, body={"title": _TITLE})
    return await _put_in_course(api, opened["session"]["session_id"], course["id"])


async def _put_in_course(api: Api, session_id: str, course_id: str) -> str:
    if (await api.get("/api/sessions/{}", session_id))["preferences"].get("course_id") != course_id:
        await api.patch("/api/sessions/{}/organization", session_id, body={"course_id": course_id})
    return session_id
