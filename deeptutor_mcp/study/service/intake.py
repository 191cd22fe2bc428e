"""The work on one file, which becomes cards, a document, or a table that waits for the learner's choice.

The work runs in the background and may outlast its call. A stored receipt says how far it is, or how it ended.
"""

import asyncio
import hashlib
import logging
import shutil
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path

from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.material.decks.cards import Deck
from deeptutor_mcp.material.decks.jobs import MEDIA_FOLDER, READING_WORKER, DeckOutcome, ReadJob, join_parts
from deeptutor_mcp.material.formats import deck_format_of, suffix_by_content
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.running import Worker
from deeptutor_mcp.material.uploads import (
    ONE_DECK_AT_A_TIME,
    suffix_of,
    waiting_folder,
)
from deeptutor_mcp.study.ids import digest, new_import_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.receipts import (
    AddedDeck,
    Arrival,
    FileReceipt,
    FileRequest,
    UnreadFile,
    WaitingTable,
    latest_receipts,
    remove_receipt,
    save_receipt,
)
from deeptutor_mcp.study.material.importing import import_deck
from deeptutor_mcp.study.material.new_cards import NewCards
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.documents import add_document, receipt_for
from deeptutor_mcp.study.service.media import delete_unused_media, media_lock, move_media_in
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject
from deeptutor_mcp.text.spacing import one_line

logger = logging.getLogger(__name__)

# After this, a reply says that the work goes on.
WAIT_SECONDS = 25
# Within this, the same deck from a chat is a repeat, as after a lost reply.
SAME_IMPORT_SECONDS = 600


def subject_for(wanted: FileRequest, ledger: Transaction) -> Subject:
    """Find the subject that a file is to go to. It may have been renamed since, or not be stored yet."""
    named = (wanted.subject_id, wanted.subject_name)
    return remembered_subject(ledger, *named) or Subject(*named)


class Intake:
    """The work on one file. `waiting` is its receipt so far, if it is a table whose columns are now chosen."""

    def __init__(
        self, service: StudyService, wanted: FileRequest, name: str, waiting: WaitingTable | None = None
    ) -> None:
        self._service = service
        self._call = service.call
        self._wanted = wanted
        self._waiting = waiting
        import_id = waiting.id if waiting else new_import_id()
        self.arrival = Arrival(id=import_id, at=time.time(), subject=wanted.subject_name, name=name[:200])
        self.waiting_folder = waiting_folder(self._call.runtime.settings.state_dir, self._call.scope, import_id)

    async def run(self, key: Hashable, work: Callable[[], Awaitable[FileReceipt]]) -> FileReceipt:
        """Start the work, unless work with this key is under way, and wait a while for its receipt."""
        job = self._call.runtime.jobs.start(key, partial(self._work_and_save_receipt, work))
        await asyncio.wait([job], timeout=min(WAIT_SECONDS, self._call.seconds_left))
        return job.result() if job.done() else UnreadFile(**vars(self.arrival))

    async def add_file(self, path: Path, name: str) -> FileReceipt:
        """Add the file as cards or as a document. A table whose front and back are unclear waits for the learner."""
        wanted = self._wanted
        suffix = suffix_of(name)
        content = await asyncio.to_thread(_hash_of, path)
        if await asyncio.to_thread(deck_format_of, path, suffix, wanted.kind):
            if not self._waiting:
                self.arrival.content = digest(content, wanted.subject_name, wanted.kind, wanted.adds_reverses)
            async with self._call.lock(ONE_DECK_AT_A_TIME):
                receipt = await self._add_as_cards(path.parent, name)
            if receipt:
                return receipt
        stem = wanted.title or name[: len(name) - len(suffix)].replace("\\", "/").rpartition("/")[2]
        suffix = await asyncio.to_thread(suffix_by_content, path, suffix)
        subject = await self._service.read(partial(subject_for, wanted))
        reading = await add_document(self._service, subject, path, one_line(stem) or "Reading", suffix, content)
        return await receipt_for(self._service, reading, self.arrival)

    async def _add_as_cards(self, folder: Path, name: str) -> FileReceipt | None:
        """Add the folder's file as a deck, or keep it as a waiting table. Returns None if it is a document."""
        wanted = self._wanted
        if not (wanted.choices or wanted.restores_deleted):
            first = await self._service.read(self._first_receipt)
            if first:
                return replace(first, is_repeat=True)
        calendar = self._service.calendar
        job = ReadJob(suffix_of(name), wanted.kind, wanted.choices, calendar.starting_hour)
        new_cards = NewCards(self.arrival.id, self._service.client, self._service.now, calendar)

        def prepare_cards(part: DeckOutcome) -> None:
            if part.deck:
                new_cards.prepare(part.deck.cards)

        worker = self._call.runtime.deck_reader.take() or Worker(READING_WORKER, folder)
        outcome = join_parts(await worker.run(folder, job, DeckOutcome, calendar.zone, prepare_cards))
        if outcome.deck:
            return await self._add_deck(outcome.deck, new_cards, folder)
        if outcome.preview is None:
            return None
        if not self._waiting:
            await asyncio.to_thread(shutil.move, folder, self.waiting_folder)
        table = WaitingTable(**vars(self.arrival), file_name=name, wanted=wanted, preview=outcome.preview)
        await self._save_receipt(table)
        return table

    async def _work_and_save_receipt(self, work: Callable[[], Awaitable[FileReceipt]]) -> FileReceipt:
        unread = UnreadFile(**vars(self.arrival))
        receipt: FileReceipt = unread
        # By this lock, any process can tell a file that is being read from one whose reader has died.
        async with self._call.runtime.shared_locks.running(unread.id):
            await self._save_receipt(unread)
            try:
                receipt = await work()
            except UnusableFileError as error:
                mark_failed(unread, error.reason, Code.INVALID_ARGUMENT)
            except ToolError as error:
                reason = Reason.OUTAGE.name if error.is_outage else None
                message = clean_message(error.message)
                receipt = replace(unread, code=error.code, message=message, field=error.field, reason=reason)
            except Exception:
                logger.exception("Adding a file crashed.")
                mark_failed(unread, Reason.INTERRUPTED, Code.INTERNAL_ERROR)
            if self._waiting and isinstance(receipt, UnreadFile) and receipt.reason != Reason.NOT_KEPT.name:
                await self._save_receipt(replace(self._waiting, code=receipt.code, reason=receipt.reason))
                return replace(receipt, message=f"{receipt.message} The file is kept: send another choice for it.")
            await self._save_receipt(receipt)
        return receipt

    async def _save_receipt(self, receipt: FileReceipt) -> None:
        """Store the receipt. If the file was sent before, remove this attempt's receipt, since the first serves."""
        if receipt.is_repeat:
            await self._service.write_if_possible(lambda ledger: remove_receipt(ledger, self.arrival.id))
        else:
            await self._service.write_if_possible(lambda ledger: save_receipt(ledger, self._wanted.link, receipt))

    def _first_receipt(self, ledger: Transaction) -> FileReceipt | None:
        """Find the receipt that this deck got before: through the same link, or from a chat a moment ago."""
        is_subject_stored = subject_for(self._wanted, ledger).is_stored
        for earlier in latest_receipts(ledger, self._wanted.link):
            is_recent = self._wanted.link or abs(self.arrival.at - earlier.at) < SAME_IMPORT_SECONDS
            # A subject that has been deleted since took the import's cards with it.
            still_exists = earlier.kind == "table" or (earlier.kind == "deck" and is_subject_stored)
            if earlier.content == self.arrival.content and is_recent and still_exists:
                return earlier
            if earlier.kind == "deck" and earlier.updated:
                # Cards have changed since any older receipt, and this file may be meant to change them back.
                break
        return None

    async def _add_deck(self, deck: Deck, new_cards: NewCards, folder: Path) -> AddedDeck:
        """Move the deck's media in, and then commit its cards together with their receipt."""
        service = self._service

        def store(media_kept: int, ledger: Transaction) -> AddedDeck:
            context = replace(service.context(ledger, subject_for(self._wanted, ledger)), session=self.arrival.id)
            arrival = replace(self.arrival, subject=context.subject.name)
            counts = import_deck(
                context,
                deck,
                new_cards,
                restores_deleted=self._wanted.restores_deleted,
                adds_reverses=self._wanted.adds_reverses,
            )
            receipt = AddedDeck(**vars(arrival), **vars(counts), media_kept=media_kept)
            save_receipt(ledger, self._wanted.link, receipt)
            return receipt

        try:
            async with media_lock(service):
                media_kept = await asyncio.to_thread(move_media_in, folder / MEDIA_FOLDER, service.learner.media_folder)
                return await service.commit(partial(store, media_kept))
        finally:
            await delete_unused_media(service)


def mark_failed(receipt: UnreadFile, reason: Reason, code: Code) -> None:
    receipt.code = code
    receipt.message = reason.said_in("en")
    receipt.reason = reason.name


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
