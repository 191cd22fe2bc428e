"""A subject's cards and mistakes as a file."""

import asyncio
import shutil
from collections.abc import Sequence
from typing import Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.material.decks.cards import Deck, guid_for
from deeptutor_mcp.material.decks.jobs import Job, WriteJob, run_deck_worker
from deeptutor_mcp.material.decks.tables.delimited import as_csv
from deeptutor_mcp.material.reasons import UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.material.uploads import ONE_DECK_AT_A_TIME, new_folder
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.anki import ANKI_NOTES, NOTE_TYPES, anki_logs_in
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import first_ids, items_in, own_reviews_in
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.material.anki_progress import progress_of
from deeptutor_mcp.study.material.deck_cards import as_deck_card, place_in_anki
from deeptutor_mcp.study.model import Card, Item, Mistake, Subject
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.subjects.choose_subject import latest_subject, remembered_subject

Format = Literal["apkg", "csv"]


def nothing_to_export(subject: Subject) -> ToolError:
    return ToolError(Code.NOT_FOUND, f"{shown(subject.name)} has no cards or mistakes.", "subject")


async def export_subject(call: Call, name: str | None, subject_id: str | None, format: Format) -> bytes:
    def read(ledger: Transaction) -> bytes | WriteJob:
        if not learner_settings(ledger).is_imported:
            message = "DeepTutor's cards are being read for the first time. Try again in a minute."
            raise service.publisher.problem or ToolError(Code.CONFLICT, message)
        subject = remembered_subject(ledger, subject_id, name) or latest_subject(ledger)
        items = [item for kind in (Card, Mistake) for item in reversed(items_in(ledger, subject.id, kind))]
        if not items:
            raise nothing_to_export(subject)
        if format == "csv":
            return as_csv((as_deck_card(item), item.kind) for item in items)
        return _job_for(service.context(ledger, subject), items)

    service = await StudyService.open(call)
    if isinstance(job := await service.read(read), bytes):
        return job
    job.media_folder = str(service.learner.media_folder)
    try:
        return await _as_package(service, job)
    except UnusableFileError as error:
        raise ToolError(Code.INTERNAL_ERROR, str(error)) from None


def _job_for(context: StudyContext, items: Sequence[Item]) -> WriteJob:
    ledger = context.ledger
    notes = {note.guid: note for note in ANKI_NOTES.where(ledger)}
    note_types = {each.key: each.definition for each in NOTE_TYPES.where(ledger)}
    logs = anki_logs_in(ledger, context.subject.id)
    own_reviews = own_reviews_in(ledger, context.subject.id)
    earlier_ids = first_ids(ledger)
    deck = Deck()
    job = WriteJob(context.subject.name, deck, day_starts_at_hour=context.calendar.starting_hour)
    places = set()
    for item in items:
        first_id = earlier_ids.get(item.id, item.id)
        origin = item.anki if isinstance(item, Card) else None
        place = place_in_anki(item, first_id)
        note = notes.get(place[0]) if origin else None
        card = as_deck_card(item)
        card.progress = progress_of(context, item, logs.get(item.id, "[]"), own_reviews.get(item.id, ()))
        card.deck = origin.deck if origin else ""
        # A merge can bring one of Anki's cards twice, and a rebuilt ledger has cards without their notes.
        if (origin and not note) or place in places:
            note = None
            card.note_id = guid_for(first_id)
        else:
            card.note_id, card.ordinal = place
            card.cloze = item.cloze if isinstance(item, Card) else ""
        if note and origin:
            card.anki_id = origin.card_id
            deck.notes[note.guid] = note
            deck.note_types[note.note_type] = note_types[note.note_type]
        changed_at = max(item.edited_at, note.modified_at if note else item.made_at)
        job.changed_at[card.note_id] = max(changed_at, job.changed_at.get(card.note_id, 0))
        deck.cards.append(card)
        places.add((card.note_id, card.ordinal))
    return job


async def _as_package(service: StudyService, job: WriteJob) -> bytes:
    folder = await asyncio.to_thread(new_folder, service.call.runtime.settings.state_dir)
    try:
        async with service.call.lock(ONE_DECK_AT_A_TIME):
            await run_deck_worker(folder, Job(write=job), service.calendar.zone)
        return await asyncio.to_thread((folder / THE_FILE).read_bytes)
    finally:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
