"""Courses, what a subject is linked to, and the conversation through which a mistake counts for one."""

from collections.abc import Mapping

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.model import Course, LinkClues, Linked, Unit, linked_among
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.text.likeness import close_names, normal
from deeptutor_mcp.upstream.api import Api, if_offered

_TITLE = "Mistakes from outside chats"


async def all_courses(api: Api) -> list[Course]:
    rows = (await api.get("/api/courses"))["courses"]
    return [
        Course(
            row["id"],
            row["name"],
            [each["ref_id"] for each in row["resources"]],
            [Unit(each["id"], each["title"], each["topics"], each["covered"]) for each in row.get("syllabus") or ()],
        )
        for row in rows
    ]


async def linked_to(api: Api, clues: LinkClues) -> Linked:
    """It is worked out for each call and never stored, so that it follows what the learner does in DeepTutor."""
    courses, paths = await together(
        if_offered(all_courses(api)), if_offered(api.get("/api/mastery-paths/topics/index"))
    )
    return linked_among(clues, courses or [], {row["path_id"]: row["name"] for row in paths["topics"]} if paths else {})


def id_named(wanted: str, names: Mapping[str, str], noun: str, field_name: str) -> str:
    """The id of the course or path that has this id, or else this name. `names` has each one's name by its id."""
    found = [wanted] if wanted in names else [key for key, name in names.items() if normal(name) == normal(wanted)]
    if len(found) > 1:
        raise invalid(
            field_name, f"Several {noun}s are named {shown(wanted)}. Send one of their ids: {', '.join(found[:10])}."
        )
    if not found:
        known = ", ".join(map(shown, (close_names(wanted, names.values()) or list(names.values()))[:10])) or "none"
        raise ToolError(Code.NOT_FOUND, f"There is no {noun} {shown(wanted)}. The learner has: {known}.", field_name)
    return found[0]


async def conversation_in(api: Api, course: Course) -> str:
    """The id of our conversation in the course. Only a reading collection can open one without calling the model."""
    mark = f"[study-1:{course.id}]"
    collection = None
    # DeepTutor lists only the latest hundred, and the learner may have renamed ours.
    for search in (f"{_TITLE}: {course.name}"[:200], _TITLE, None):
        listed = (await api.get("/api/reading/workspaces", search=search))["workspaces"]
        if collection := next((each for each in listed if mark in (each.get("description") or "")), None):
            break
    if collection is None:
        body = {"title": f"{_TITLE}: {course.name}", "description": f"It ties those mistakes to the course. {mark}"}
        collection = (await api.post("/api/reading/workspaces", body=body))["workspace"]
    collection_id = collection["workspace_id"]
    for listed in (await api.get("/api/reading/workspaces/{}/sessions", collection_id))["sessions"]:
        try:
            return await _put_in_course(api, listed["session_id"], course.id)
        except ToolError as error:
            if error.code is not Code.NOT_FOUND:
                raise
    opened = await api.post("/api/reading/workspaces/{}/sessions", collection_id, body={"title": _TITLE})
    return await _put_in_course(api, opened["session"]["session_id"], course.id)


async def _put_in_course(api: Api, conversation_id: str, course_id: str) -> str:
    if (await api.get("/api/sessions/{}", conversation_id))["preferences"].get("course_id") != course_id:
        await api.patch("/api/sessions/{}/organization", conversation_id, body={"course_id": course_id})
    return conversation_id
