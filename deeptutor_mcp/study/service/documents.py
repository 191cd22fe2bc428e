"""Puts a document or a web page among a subject's readings, where its course and a search find it."""

import asyncio
import time
from pathlib import Path
from typing import NamedTuple

from deeptutor_mcp.courses import documents, readings
from deeptutor_mcp.courses.model import Course
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.material.documents.jobs import prepare_document
from deeptutor_mcp.material.formats import is_archive
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.uploads import file_name
from deeptutor_mcp.study.ledger.documents import (
    BASES,
    Document,
    list_for_indexing,
    materials_with_content,
    states_by_material,
)
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.receipts import AddedDocument, Arrival
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import StudyService

# How long a receipt waits for indexing, which is enough for a short document, and how often it looks.
INDEXING_SECONDS = 10
POLL_SECONDS = 0.2

_RECORDINGS = (".mp3", ".m4a", ".wav", ".aac", ".ogg", ".flac", ".mp4", ".mov", ".mkv", ".webm", ".m4v")


class Reading(NamedTuple):
    """A document that is in DeepTutor's library."""

    document: Document
    course: Course | None
    is_new: bool
    # False while DeepTutor is still fetching or transcribing it.
    is_read: bool


async def add_document(
    service: StudyService, subject: Subject, path: Path, title: str, suffix: str, content: str
) -> Reading:
    """Add the file to the subject, uploading it unless DeepTutor has it. `content` is a hash of the file as it came."""
    api = service.call.api
    async with service.call.lock("material", service.call.scope):
        library = await readings.library(api)
        known_ids = await service.read(lambda ledger: materials_with_content(ledger, content))
        row = next((library[each] for each in known_ids if each in library), None)
        row = row or await _upload_reading(service, path, title, suffix)
        collection_id, course = await _ensure_collection(service, subject)
        await documents.add_to_collection(api, collection_id, row["material_id"])
    document = await _hand_to_indexer(service, subject, row, content)
    return Reading(document, course, is_new=row["material_id"] not in library, is_read=row["status"] == "ready")


async def add_web_page(service: StudyService, subject: Subject, url: str) -> Reading:
    async with service.call.lock("material", service.call.scope):
        collection_id, course = await _ensure_collection(service, subject)
    row = await readings.import_web_page(service.call.api, collection_id, url)
    if row["status"] == "failed":
        cause = row.get("error_detail") or row.get("error_code")
        raise invalid("url", f"DeepTutor could not import that page: {cause}")
    document = await _hand_to_indexer(service, subject, row, content="")
    return Reading(document, course, is_new=True, is_read=row["status"] == "ready")


async def receipt_for(service: StudyService, reading: Reading, arrival: Arrival) -> AddedDocument:
    """Wait a little for the reading to be indexed, and make its receipt."""
    document = reading.document
    deadline = time.monotonic() + (INDEXING_SECONDS if reading.is_read else 0)
    while True:
        # Another process may be the one that indexes, so only the ledger can tell.
        state = (await service.read(states_by_material)).get(document.material_id, "being_read")
        if state not in ("being_read", "indexing") or time.monotonic() >= deadline:
            break
        await asyncio.sleep(POLL_SECONDS)
    base = await service.read(lambda ledger: BASES.get(ledger, document.subject_id))
    return AddedDocument(
        **vars(arrival),
        material_id=document.material_id,
        title=document.title,
        is_new=reading.is_new,
        course=reading.course.name if reading.course else None,
        knowledge_base=base.name if base and state not in ("no_model", "no_text", "being_read") else None,
        search_by_meaning=state,
    )


async def _upload_reading(service: StudyService, path: Path, title: str, suffix: str) -> readings.Row:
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
    row = await readings.wait_until_read(api, row | {"status": "queued"})
    if row["status"] == "failed":
        await readings.delete_reading(api, row["material_id"])
        raise UnusableFileError(Reason.NOT_TRANSCRIBED)
    return row


async def _hand_to_indexer(service: StudyService, subject: Subject, row: readings.Row, content: str) -> Document:
    title = row.get("title") or row.get("filename") or ""
    document = Document(subject.id, row["material_id"], title, "being_read", content)
    await service.write_if_possible(lambda ledger: list_for_indexing(ledger, document))
    service.publisher.indexer.wake()
    return document


async def _ensure_collection(service: StudyService, subject: Subject) -> tuple[str, Course | None]:
    """Store the subject if it is new, and find or create its collection. Returns the collection's id and the course."""
    if not subject.is_stored:
        await service.commit(lambda ledger: service.context(ledger, subject).mark_written())
    clues = await service.read(lambda ledger: link_clues(ledger, subject))
    return await documents.ensure_subject_collection(service.call.api, subject, clues)
