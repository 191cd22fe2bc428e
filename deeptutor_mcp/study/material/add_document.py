"""Puts a document or a web page among a subject's readings, where its course and a search find it."""

from pathlib import Path

from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.errors import ToolError, invalid
from deeptutor_mcp.study.courses import documents
from deeptutor_mcp.study.courses.linking import Course, LinkClues
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.receipts import FileReceipt
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.study_call import Reply, StudyCall, keep_subject


async def add_document(opened: StudyCall, subject: Subject, path: Path, filename: str) -> FileReceipt:
    if opened.outage:
        raise opened.outage
    call, api = opened.call, opened.call.api
    async with call.lock("material", call.scope, subject.id):
        reading, is_new = await documents.add_reading(api, path, filename)
        collection_id, course = await _collection(opened, subject)
        await documents.add_to_collection(api, collection_id, reading["material_id"])
        receipt = _about_reading(reading, course) | {
            "is_new": is_new,
            "has_text": await documents.has_text(api, reading),
        }
        try:
            base = receipt["has_text"] and await documents.index_document(
                api, subject, path, filename, reading["material_id"]
            )
            if base and course:
                await documents.attach(api, course, "knowledge_base", base, base)
        except ToolError as error:
            return receipt | {"knowledge_base": None, "not_indexed": clean_message(error.message)}
    return receipt | {"knowledge_base": base or None}


async def add_web_page(opened: StudyCall, subject: Subject, url: str) -> FileReceipt:
    if opened.outage:
        raise opened.outage
    call = opened.call
    async with call.lock("material", call.scope, subject.id):
        collection_id, course = await _collection(opened, subject)
    row = await documents.import_web_page(call.api, collection_id, url)
    if row["status"] == "failed":
        raise invalid(
            "url", f"DeepTutor could not import that page: {row.get('error_detail') or row.get('error_code')}"
        )
    return _about_reading(row, course) | {"kind": "web_page", "is_still_being_read": row["status"] != "ready"}


async def _collection(opened: StudyCall, subject: Subject) -> tuple[str, Course | None]:
    def begin_subject(book: Book) -> Reply:
        keep_subject(opened.study(book, subject))
        return {}

    if not subject.is_stored:
        await opened.commit(begin_subject)
    clues = await opened.read(lambda book: LinkClues.of(book, subject))
    return await documents.attached_collection(opened.call.api, subject, clues)


def _about_reading(row: documents.Row, course: Course | None) -> FileReceipt:
    title = row.get("title") or row.get("filename")
    return {"kind": "document", "material_id": row["material_id"], "title": title, "course": course and course.name}
