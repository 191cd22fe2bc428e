"""A subject's documents in DeepTutor: a reading collection, which is attached to its course."""

import re
from typing import Any, Protocol

from deeptutor_mcp.courses.linking import linked_to
from deeptutor_mcp.courses.model import Course, LinkClues
from deeptutor_mcp.upstream.api import Api

_TITLE = "Material from outside chats"
_MARK = re.compile(r"\[study-material:([0-9a-f]{10})\]")

Row = dict[str, Any]


class Subject(Protocol):
    """As much of a subject as its collection is named by."""

    id: str
    name: str


async def study_material_ids(api: Api) -> set[str]:
    """The documents in any subject's collection."""
    return {tab["material"]["material_id"] for each in await _collections(api) for tab in each["tabs"]}


async def materials_by_subject(api: Api) -> dict[str, list[Row]]:
    return {
        _MARK.findall(each["description"])[0]: [tab["material"] for tab in each["tabs"]]
        for each in await _collections(api)
    }


async def attached_collection(api: Api, subject: Subject, clues: LinkClues) -> tuple[str, Course | None]:
    """The subject's collection, attached to its course if it has one."""
    collection_id, course = await _collection_id(api, subject), (await linked_to(api, clues)).course
    if course:
        await attach(api, course, "reading_workspace", collection_id, f"{subject.name} material")
    return collection_id, course


async def share_documents(api: Api, source: Subject, target: Subject, clues: LinkClues) -> None:
    """For a merge. The source's collection stays, since the learner may have chats in it."""
    if own := await _own_collection(api, source):
        collection_id, _ = await attached_collection(api, target, clues)
        for tab in own["tabs"]:
            await add_to_collection(api, collection_id, tab["material"]["material_id"])


async def _collection_id(api: Api, subject: Subject) -> str:
    if own := await _own_collection(api, subject):
        return str(own["workspace_id"])
    body = {"title": f"{_TITLE}: {subject.name}", "description": f"[study-material:{subject.id}]"}
    return str((await api.post("/api/reading/workspaces", body=body))["workspace"]["workspace_id"])


async def add_to_collection(api: Api, collection_id: str, material_id: str) -> None:
    await api.post("/api/reading/workspaces/{}/materials", collection_id, body={"material_id": material_id})


async def attach(api: Api, course: Course, kind: str, ref_id: str, label: str) -> None:
    if ref_id not in course.resource_ids:
        await api.post("/api/courses/{}/resources", course.id, body={"kind": kind, "ref_id": ref_id, "label": label})


async def _own_collection(api: Api, subject: Subject) -> Row | None:
    found = await _collections(api)
    return next((each for each in found if _MARK.findall(each["description"]) == [subject.id]), None)


async def _collections(api: Api) -> list[Row]:
    """DeepTutor lists only the latest hundred, and the learner may have renamed ours."""
    found: dict[str, Row] = {}
    for search in (_TITLE, None):
        listed = (await api.get("/api/reading/workspaces", search=search))["workspaces"]
        found |= {each["workspace_id"]: each for each in listed if _MARK.search(each.get("description") or "")}
    return list(found.values())
