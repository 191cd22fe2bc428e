"""A subject's documents in DeepTutor: a reading collection, and a knowledge base where it can index."""

import asyncio
import re
import time
import unicodedata
from pathlib import Path
from typing import Any

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.courses.linking import Course, LinkClues, linked_to
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.upstream.api import Api, if_offered

POLL_SECONDS = 1
PAGE_SECONDS = 120
# A PDF with fewer characters than this to a page may have nothing but DeepTutor's notes of its pictures.
SPARSE_PAGE_CHARS, PAGES_LOOKED_AT = 200, 10

_TITLE = "Material from outside chats"
_MARK = re.compile(r"\[study-material:([0-9a-f]{10})\]")
_PICTURE_NOTE = re.compile(r"\[图片 \d+: \S+\]")

Row = dict[str, Any]


async def study_material_ids(api: Api) -> set[str]:
    """The documents in any subject's collection."""
    return {tab["material"]["material_id"] for each in await _collections(api) for tab in each["tabs"]}


async def add_reading(api: Api, path: Path, filename: str) -> tuple[Row, bool]:
    """The reading, and whether it is new. DeepTutor knows a file by its bytes."""
    before = {each["material_id"] for each in await api.get("/api/reading/materials")}
    with path.open("rb") as file:
        saved = await api.send_file("/api/reading/materials", field="file", filename=filename, file=file)
    return saved, saved["material_id"] not in before


async def has_text(api: Api, reading: Row) -> bool:
    if reading["render_mode"] != "pdf" or reading["char_count"] > SPARSE_PAGE_CHARS * reading["unit_count"]:
        return True
    count = reading["unit_count"]
    for locator in range(1, count + 1, max(1, count // PAGES_LOOKED_AT)):
        unit = await api.get("/api/reading/materials/{}/units/{}", reading["material_id"], locator)
        if _PICTURE_NOTE.sub("", unit["text"]).strip():
            return True
    return False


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


async def import_web_page(api: Api, collection_id: str, url: str) -> Row:
    """Its row in the library, once DeepTutor's importer has ended or has had its time."""
    body = {"urls": [url], "workspace_id": collection_id}
    (row,) = (await api.post("/api/reading/library/import-urls", body=body))["materials"]
    deadline = time.monotonic() + PAGE_SECONDS
    while row["status"] in ("queued", "processing") and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
        listed = (await api.get("/api/reading/library/materials"))["materials"]
        row = next((each for each in listed if each["material_id"] == row["material_id"]), row)
    return dict(row)


async def attach(api: Api, course: Course, kind: str, ref_id: str, label: str) -> None:
    if ref_id not in course.resource_ids:
        await api.post("/api/courses/{}/resources", course.id, body={"kind": kind, "ref_id": ref_id, "label": label})


async def index_document(api: Api, subject: Subject, path: Path, filename: str, material_id: str) -> str | None:
    """The base that it is in, or None if DeepTutor cannot index. Indexing goes on after this."""
    status = await if_offered(api.get("/api/system/status"))
    if not status or status["embeddings"]["status"] != "configured":
        return None
    bases = {each["name"] for each in await api.get("/api/knowledge-bases")}
    # A renamed subject keeps its base.
    names = [_base_name(each) for each in subject.all_names]
    name = next((each for each in names if each in bases), names[0])
    exists, place = name in bases, f"{material_id[:8]}/{filename}"
    stored = (await api.get("/api/knowledge-bases/{}/files", name))["files"] if exists else []
    if not any(each["name"].startswith(f"{material_id[:8]}/") for each in stored):
        if exists:
            await _until_idle(api, name)
        with path.open("rb") as file:
            sent: dict[str, Any] = {"field": "files", "filename": filename, "file": file}
            if exists:
                await api.send_file("/api/knowledge-bases/{}/upload", name, **sent, form={"rel_paths": place})
            else:
                await api.send_file("/api/knowledge-bases", **sent, form={"name": name, "rel_paths": place})
    return name


async def _until_idle(api: Api, name: str) -> None:
    """A file that is added while the base is first being indexed would be left out."""
    deadline = time.monotonic() + PAGE_SECONDS
    while (await api.get("/api/knowledge-bases/{}", name)).get("status") in ("initializing", "processing"):
        if time.monotonic() > deadline:
            raise ToolError(Code.CONFLICT, "Its knowledge base is still being indexed. Add the file again later.")
        await asyncio.sleep(POLL_SECONDS)


def _base_name(subject_name: str) -> str:
    safe = re.sub(r'[<>:"/\\|?*#%]', " ", subject_name).strip(" .")
    return unicodedata.normalize("NFC", f"{safe} (from chats)").strip()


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
