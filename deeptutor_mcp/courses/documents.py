"""The reading collections (in DeepTutor's API, "workspaces") that this service keeps in DeepTutor.

Each subject has one for its documents. Each course has one for an empty conversation: DeepTutor counts a mistake
towards a course only if the mistake names a conversation in that course. The learner may rename a collection, so we
recognise ours by a mark in the description, such as "[study-material:<subject id>]".
"""

import re
from typing import Any, Protocol

from deeptutor_mcp.courses.model import Course, LinkClues
from deeptutor_mcp.courses.paths import linked_to
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.upstream.api import Api

_MATERIAL_TITLE = "Material from outside chats"
_MISTAKES_TITLE = "Mistakes from outside chats"
_MAX_SEARCH_CHARS = 200
_SUBJECT_MARK = re.compile(r"\[study-material:([0-9a-f]{10})\]")

Row = dict[str, Any]


class NamedSubject(Protocol):
    id: str
    name: str


async def materials_by_subject(api: Api) -> dict[str, list[Row]]:
    """The documents in each subject's collection, by the subject's id."""
    materials = {}
    for collection in await _candidate_collections(api, _MATERIAL_TITLE):
        mark = _SUBJECT_MARK.search(collection.get("description") or "")
        if mark:
            materials[mark[1]] = [tab["material"] for tab in collection["tabs"]]
    return materials


async def study_material_ids(api: Api) -> set[str]:
    """The ids of the documents that are in any subject's collection."""
    return {each["material_id"] for materials in (await materials_by_subject(api)).values() for each in materials}


async def ensure_subject_collection(api: Api, subject: NamedSubject, clues: LinkClues) -> tuple[str, Course | None]:
    """Find or create the subject's collection, and attach it to the subject's course if there is one.

    Returns the collection's id, and the course.
    """
    collection_id = await _ensure_collection(api, _MATERIAL_TITLE, subject.name, f"[study-material:{subject.id}]")
    course = (await linked_to(api, clues)).course
    if course:
        await attach(api, course, "reading_workspace", collection_id, f"{subject.name} material")
    return collection_id, course


async def share_documents(api: Api, source: NamedSubject, target: NamedSubject, clues: LinkClues) -> None:
    """After a merge, add the documents of `source` to the collection of `target`.

    The collection of `source` is not deleted, since the learner may have conversations in it.
    """
    materials = (await materials_by_subject(api)).get(source.id)
    if materials:
        collection_id, _ = await ensure_subject_collection(api, target, clues)
        for material in materials:
            await add_to_collection(api, collection_id, material["material_id"])


async def add_to_collection(api: Api, collection_id: str, material_id: str) -> None:
    await api.post("/api/reading/workspaces/{}/materials", collection_id, body={"material_id": material_id})


async def attach(api: Api, course: Course, kind: str, ref_id: str, label: str) -> None:
    if ref_id not in course.resource_ids:
        await api.post("/api/courses/{}/resources", course.id, body={"kind": kind, "ref_id": ref_id, "label": label})


async def ensure_course_conversation(api: Api, course: Course) -> str:
    """Find or create the conversation that ties mistakes to the course, and return the conversation's id.

    It is made in a reading collection, the only place where DeepTutor opens a conversation without calling its model.
    """
    purpose = "It ties those mistakes to the course. "
    collection_id = await _ensure_collection(api, _MISTAKES_TITLE, course.name, f"[study-1:{course.id}]", purpose)
    for listed in (await api.get("/api/reading/workspaces/{}/sessions", collection_id))["sessions"]:
        try:
            return await _put_in_course(api, listed["session_id"], course.id)
        except ToolError as error:
            # A collection goes on listing a conversation that the learner has deleted.
            if error.code is not Code.NOT_FOUND:
                raise
    opened = await api.post("/api/reading/workspaces/{}/sessions", collection_id, body={"title": _MISTAKES_TITLE})
    return await _put_in_course(api, opened["session"]["session_id"], course.id)


async def _put_in_course(api: Api, conversation_id: str, course_id: str) -> str:
    if (await api.get("/api/sessions/{}", conversation_id))["preferences"].get("course_id") != course_id:
        await api.patch("/api/sessions/{}/organization", conversation_id, body={"course_id": course_id})
    return conversation_id


async def _ensure_collection(api: Api, title: str, name: str, mark: str, purpose: str = "") -> str:
    """The id of the collection that has this mark, which is created if there is none."""
    whole_title = f"{title}: {name}"
    for collection in await _candidate_collections(api, whole_title[:_MAX_SEARCH_CHARS], title):
        if mark in (collection.get("description") or ""):
            return str(collection["workspace_id"])
    created = await api.post("/api/reading/workspaces", body={"title": whole_title, "description": purpose + mark})
    return str(created["workspace"]["workspace_id"])


async def _candidate_collections(api: Api, *titles: str) -> list[Row]:
    """List the collections that may be ours. The same collection can come more than once.

    A listing has at most a hundred, so each title is searched for. The latest are added, to find renamed collections.
    """
    listings = [await api.get("/api/reading/workspaces", search=title) for title in titles]
    listings.append(await api.get("/api/reading/workspaces"))
    return [collection for listing in listings for collection in listing["workspaces"]]
