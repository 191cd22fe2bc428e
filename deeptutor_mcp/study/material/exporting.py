"""A subject's cards and mistakes as a file."""

import asyncio
import shutil
from dataclasses import replace
from typing import Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.material.decks.cards import Deck, guid_for
from deeptutor_mcp.material.decks.jobs import Job, WriteJob, run_deck_worker
from deeptutor_mcp.material.decks.tables.delimited import as_csv
from deeptutor_mcp.material.reasons import UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.material.uploads import ONE_DECK_AT_A_TIME, new_folder
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ledger.anki_notes import NOTE_TYPES, anki_note
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import items_in
from deeptutor_mcp.study.ledger.learners import learner_of
from deeptutor_mcp.study.material.anki_progress import progress_of
from deeptutor_mcp.study.material.deck_cards import as_deck_card, place_in_anki
from deeptutor_mcp.study.media_files import media_folder
from deeptutor_mcp.study.model import Item, Subject
from deeptutor_mcp.study.study_call import StudyCall
from deeptutor_mcp.study.subjects.choose_subject import latest_subject, remembered_subject

Format = Literal["apkg", "csv"]


def nothing_to_export(subject: Subject) -> ToolError:
    return ToolError(Code.NOT_FOUND, f"{shown(subject.name)} has no cards or mistakes.", "subject")


async def export_subject(call: Call, name: str | None, subject_id: str | None, format: Format) -> bytes:
    def read(book: Book) -> bytes | WriteJob:
        if not learner_of(book).is_pulled:
            message = "DeepTutor's cards are being read for the first time. Try again in a minute."
            raise opened.outage or ToolError(Code.CONFLICT, message)
        subject = remembered_subject(book, subject_id, name) or latest_subject(book)
        items = [item for kind in ("card", "mistake") for item in reversed(items_in(book, subject.id, kind))]
        if not items:
            raise nothing_to_export(subject)
        if format == "csv":
            return as_csv((as_deck_card(item), item.kind) for item in items)
        return _job_for(opened.study(book, subject), items)

    opened = await StudyCall.open(call)
    if isinstance(job := await opened.read(read), bytes):
        return job
    job.media_folder = str(await media_folder(opened))
    try:
        return await _as_package(opened, job)
    except UnusableFileError as error:
        raise ToolError(Code.INTERNAL_ERROR, str(error)) from None


def _job_for(study: Study, items: list[Item]) -> WriteJob:
    deck, types = Deck(), {each.key: each.definition for each in NOTE_TYPES.where(study.book)}
    job = WriteJob(study.subject.name, deck, day_starts_at_hour=study.calendar.starting_hour)
    places = set()
    for item in items:
        note = anki_note(study.book, item.note_id) if item.anki else None
        card = replace(as_deck_card(item), progress=progress_of(study, item), deck=item.anki.deck if item.anki else "")
        # A merge can bring one of Anki's cards twice, and a rebuilt ledger has cards without their notes.
        if (item.anki and not note) or place_in_anki(item) in places:
            note, card.note_id = None, guid_for(item.key)
        else:
            (card.note_id, card.ordinal), card.cloze = place_in_anki(item), item.cloze
        if note and item.anki:
            card.anki_id = item.anki.card_id
            deck.notes[note.guid], deck.note_types[note.note_type] = note, types[note.note_type]
        changed_at = max(item.edited_at, note.modified_at if note else item.made_at)
        job.changed_at[card.note_id] = max(changed_at, job.changed_at.get(card.note_id, 0))
        deck.cards.append(card)
        places.add((card.note_id, card.ordinal))
    return job


async def _as_package(opened: StudyCall, job: WriteJob) -> bytes:
    folder = await asyncio.to_thread(new_folder, opened.call.runtime.settings.state_dir)
    try:
        async with opened.call.lock(ONE_DECK_AT_A_TIME):
            await run_deck_worker(folder, Job(write=job), opened.calendar.zone)
        return await asyncio.to_thread((folder / THE_FILE).read_bytes)
    finally:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
