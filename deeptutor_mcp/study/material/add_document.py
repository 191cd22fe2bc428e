"""Puts a document or a web page among a subject's readings, where its course and a search find it."""

import asyncio
import time
from pathlib import Path

from deeptutor_mcp.courses import documents, readings
from deeptutor_mcp.courses.model import Course
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.material.documents.jobs import prepare_document
from deeptutor_mcp.material.formats import is_archive
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.uploads import file_name
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.documents import (
    BASES,
    DOCUMENTS,
    Document,
    IndexState,
    states_by_material,
    try_again,
)
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.receipts import FileReceipt
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import Reply, StudyService

# A short document is indexed by then, and its receipt can say so.
INDEXING_SECONDS, LOOK_SECONDS = 10, 0.2

_RECORDINGS = ".mp3 .m4a .wav .aac .ogg .flac .mp4 .mov .mkv .webm .m4v".split()  # noqa: SIM905


async def add_document(
    service: StudyService,
    subject: Subject,
    path: Path,
    title: str,
    suffix: str,
    content: str,
    seconds: float | None = None,
) -> FileReceipt:
    """`content` is the same for the same file. `seconds` is how long to wait for its indexing, if not the usual."""
    call, api = service.call, service.call.api
    async with call.lock("material", call.scope):
        before = await readings.library(api)
        same = await service.read(lambda ledger: DOCUMENTS.where(ledger, "content = :content", content=content))
        row = next((before[each.material_id] for each in same if each.material_id in before), None)
        row = row or await _new_reading(service, path, title, suffix)
        collection_id, course = await _collection(service, subject)
        await documents.add_to_collection(api, collection_id, row["material_id"])
    receipt = await _follow(service, subject, row, course, content, INDEXING_SECONDS if seconds is None else seconds)
    return receipt | {"is_new": row["material_id"] not in before}


async def add_web_page(service: StudyService, subject: Subject, url: str) -> FileReceipt:
    call = service.call
    async with call.lock("material", call.scope):
        collection_id, course = await _collection(service, subject)
    row = await readings.import_web_page(call.api, collection_id, url)
    if row["status"] == "failed":
        cause = row.get("error_detail") or row.get("error_code")
        raise invalid("url", f"DeepTutor could not import that page: {cause}")
    return await _follow(service, subject, row, course, "", INDEXING_SECONDS) | {"kind": "web_page"}


async def _new_reading(service: StudyService, path: Path, title: str, suffix: str) -> readings.Row:
    api = service.call.api
    if suffix not in _RECORDINGS and not await asyncio.to_thread(is_archive, path):
        suffix = await prepare_document(path, suffix, title)
    if not await readings.can_be_read(api, suffix):
        raise UnusableFileError(Reason.UNUSABLE_KIND)
    try:
        row = await readings.add_reading(api, path, file_name(title, suffix))
    except ToolError as error:
        if error.code is Code.INVALID_ARGUMENT:
            raise UnusableFileError(Reason.UNREADABLE_DOCUMENT) from None
        raise
    if suffix not in _RECORDINGS:
        return row | {"status": "ready"}
    if (row := await readings.once_read(api, row | {"status": "queued"}))["status"] == "failed":
        await readings.delete_reading(api, row["material_id"])
        raise UnusableFileError(Reason.NOT_TRANSCRIBED)
    return row


async def _follow(
    service: StudyService, subject: Subject, row: readings.Row, course: Course | None, content: str, seconds: float
) -> FileReceipt:
    """Hand the document to the indexer, wait a little for it, and return the receipt."""
    material_id, title = row["material_id"], row.get("title") or row.get("filename") or ""

    def note(ledger: Transaction) -> None:
        if not DOCUMENTS.first(
            ledger, "subject_id = :subject AND material_id = :id AND content != ''", subject=subject.id, id=material_id
        ):
            DOCUMENTS.save(ledger, Document(subject.id, material_id, title, "being_read", content))
        try_again(ledger)

    async def state() -> IndexState:
        return (await service.read(states_by_material)).get(material_id, "being_read")

    await service.write_if_possible(note)
    service.publisher.indexer.wake()
    deadline = time.monotonic() + (seconds if row["status"] == "ready" else 0)
    while await state() in ("being_read", "indexing") and time.monotonic() < deadline:  # noqa: ASYNC110 (another process may do it)
        await asyncio.sleep(LOOK_SECONDS)
    base = await service.read(lambda ledger: BASES.first(ledger, "subject_id = :id", id=subject.id))
    is_for_a_base = base and await state() not in ("no_model", "no_text", "being_read")
    about = {"kind": "document", "material_id": material_id, "title": title, "course": course and course.name}
    return about | {"knowledge_base": base.name if base and is_for_a_base else None}


async def _collection(service: StudyService, subject: Subject) -> tuple[str, Course | None]:
    def begin_subject(ledger: Transaction) -> Reply:
        service.context(ledger, subject).mark_written()
        return {}

    if not subject.is_stored:
        await service.commit(begin_subject)
    clues = await service.read(lambda ledger: link_clues(ledger, subject))
    return await documents.attached_collection(service.call.api, subject, clues)
