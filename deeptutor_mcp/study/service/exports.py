"""Writes a subject's cards and mistakes as a file."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.material.decks.jobs import WRITING_WORKER
from deeptutor_mcp.material.formats import has_anki
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.running import run_worker
from deeptutor_mcp.material.uploads import ONE_DECK_AT_A_TIME, temporary_file
from deeptutor_mcp.study.ledger.items import has_items
from deeptutor_mcp.study.ledger.subjects import all_subjects
from deeptutor_mcp.study.material.exporting import csv_of, package_job
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.subjects.choose_subject import latest_subject, remembered_subject

Format = Literal["apkg", "csv"]


@dataclass(frozen=True)
class Export:
    content: bytes
    subject_name: str
    # The learner's other subjects that have cards or mistakes.
    other_subject_names: list[str]


async def require_exportable(service: StudyService, subject: Subject, format: Format) -> None:
    if not await service.read(lambda ledger: has_items(ledger, subject.id)):
        raise ToolError(Code.NOT_FOUND, f"{shown(subject.name)} has no cards or mistakes.", "subject")
    if format == "apkg" and not has_anki():
        raise invalid("format", Reason.NO_ANKI.said_in("en"))


async def export_subject(call: Call, name: str | None, subject_id: str | None, format: Format) -> Export:
    """Write one subject as a file. With no name and no id, the latest subject is taken."""
    service = await StudyService.open(call)
    subject = await service.read(lambda ledger: remembered_subject(ledger, subject_id, name) or latest_subject(ledger))
    if not service.settings.is_imported:
        message = "DeepTutor's cards are being read for the first time. Try again in a minute."
        raise service.publisher.problem or ToolError(Code.CONFLICT, message)
    await require_exportable(service, subject, format)
    with_items = await service.read(
        lambda ledger: [each for each in all_subjects(ledger) if has_items(ledger, each.id)]
    )
    other_names = sorted(each.name for each in with_items if each.id != subject.id)
    return Export(await _file_of(service, subject, format), subject.name, other_names)


async def _file_of(service: StudyService, subject: Subject, format: Format) -> bytes:
    call = service.call
    if format == "csv":
        return await service.read_in(subject, csv_of)
    try:
        async with call.lock(ONE_DECK_AT_A_TIME), temporary_file(call.runtime.settings.state_dir) as path:
            job = service.read_in(subject, lambda context: package_job(context, service.learner.media_folder))
            await run_worker(WRITING_WORKER, path.parent, job, type(None), service.calendar.zone)
            return await asyncio.to_thread(path.read_bytes)
    except UnusableFileError as error:
        raise ToolError(Code.INTERNAL_ERROR, str(error)) from None
