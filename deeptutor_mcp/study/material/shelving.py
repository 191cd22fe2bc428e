"""Puts a document or a web page among a subject's readings, where its course and a search find it."""

from pathlib import Path

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.errors import ToolError, invalid
from deeptutor_mcp.study.sessions.current_subject import load_index, study_at
from deeptutor_mcp.study.sessions.placing import Place
from deeptutor_mcp.study.store import documents
from deeptutor_mcp.study.store.courses import Course
from deeptutor_mcp.study.store.receipts import Receipt
from deeptutor_mcp.study.store.subject import Study


async def shelve_file(call: Call, place: Place, path: Path, filename: str) -> Receipt:
    study = await study_at(call, await load_index(call), place)
    async with call.lock("material", call.scope, study.subject.id):
        reading, is_new = await documents.add_reading(study, path, filename)
        collection_id, course = await _collection(call, study)
        await documents.add_to_collection(study.api, collection_id, reading["material_id"])
        receipt = _about_reading(reading, course) | {
            "is_new": is_new,
            "has_text": await documents.has_text(study.api, reading),
        }
        try:
            base = receipt["has_text"] and await documents.index_document(study, path, filename, reading["material_id"])
            if base and course:
                await documents.attach(study.api, course, "knowledge_base", base, base)
        except ToolError as error:
            return receipt | {"knowledge_base": None, "not_indexed": clean_message(error.message)}
    return receipt | {"knowledge_base": base or None}


async def shelve_web_page(call: Call, place: Place, url: str) -> Receipt:
    study = await study_at(call, await load_index(call), place)
    async with call.lock("material", call.scope, study.subject.id):
        collection_id, course = await _collection(call, study)
    row = await documents.import_web_page(study.api, collection_id, url)
    if row["status"] == "failed":
        raise invalid(
            "url", f"DeepTutor could not import that page: {row.get('error_detail') or row.get('error_code')}"
        )
    return _about_reading(row, course) | {"kind": "web_page", "is_still_being_read": row["status"] != "ready"}


async def _collection(call: Call, study: Study) -> tuple[str, Course | None]:
    if study.subject.notebook is None:
        async with call.between_study_writes():
            await (
                await study_at(call, await load_index(call), Place(study.subject.name, study.subject.id))
            ).ensure_notebook()
    return await documents.attached_collection(study)


def _about_reading(row: Receipt, course: Course | None) -> Receipt:
    title = row.get("title") or row.get("filename")
    return {"kind": "document", "material_id": row["material_id"], "title": title, "course": course and course.name}
