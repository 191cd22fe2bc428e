"""Adds a file, a web address or a text to a subject, as cards or as a document.

The work runs in the background and may outlast its call. A stored receipt says how far it is, or how it ended.
"""

import asyncio
import hashlib
import logging
import mimetypes
import shutil
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from email.message import EmailMessage
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.material.decks.cards import Deck
from deeptutor_mcp.material.decks.jobs import MEDIA_FOLDER, ReadJob, Sides, read_deck
from deeptutor_mcp.material.formats import deck_format_of, suffix_by_content
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.material.uploads import (
    MAX_FILE_BYTES,
    ONE_DECK_AT_A_TIME,
    removed_afterwards,
    suffix_of,
    temporary_file,
    waiting_folder,
)
from deeptutor_mcp.public_fetch import MAX_REDIRECTS, Fetched, FetchError
from deeptutor_mcp.study.ids import digest, new_import_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.documents import states_by_material
from deeptutor_mcp.study.ledger.receipts import (
    AddedDeck,
    AddedDocument,
    Arrival,
    UnreadFile,
    WaitingTable,
    latest_receipts,
    remove_receipt,
    save_receipt,
)
from deeptutor_mcp.study.ledger.receipts import FileReceipt as FileReceipt
from deeptutor_mcp.study.ledger.receipts import FileRequest as FileRequest
from deeptutor_mcp.study.material.importing import import_deck
from deeptutor_mcp.study.material.new_cards import NewCards
from deeptutor_mcp.study.material.receipt_views import brief_view, full_view
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.service.documents import add_document, add_web_page, receipt_for
from deeptutor_mcp.study.service.media import delete_unused_media, media_lock, move_media_in
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject
from deeptutor_mcp.text.spacing import one_line

logger = logging.getLogger(__name__)

FETCH_SECONDS = 300
# After this, a reply says that the work goes on.
WAIT_SECONDS = 25
# Within this, the same deck from a chat is a repeat, as after a lost reply.
SAME_IMPORT_SECONDS = 600
TITLE_CHARS = 60
RECENT_SECONDS = 24 * 3600
MOST_IN_A_BRIEFING = 4


async def receipts(service: StudyService, link: str | None = None) -> list[FileReceipt]:
    """The receipts of one upload link, or else all receipts. The latest comes first."""
    locks = service.call.runtime.shared_locks
    stored = await service.read(partial(latest_receipts, link=link))
    unattended = {each.id for each in stored if each.status == "working" and not locks.is_running(each.id)}
    if unattended:
        # No process is working on these. Either it died, or it ended just now: read again to tell which.
        stored = await service.read(partial(latest_receipts, link=link))
    states = await service.read(states_by_material)
    for receipt in stored:
        if isinstance(receipt, AddedDocument):
            receipt.search_by_meaning = states.get(receipt.material_id)
        elif isinstance(receipt, UnreadFile) and receipt.id in unattended and not receipt.code:
            _mark_failed(receipt, Reason.INTERRUPTED, Code.INTERNAL_ERROR)
    return stored


async def recently_added(service: StudyService, subject: Subject) -> list[dict[str, Any]]:
    """The last day's files, for a briefing. Only so does a chat learn of a file that was sent by an upload link."""
    recent = [each for each in await receipts(service) if abs(time.time() - each.at) < RECENT_SECONDS]
    # The subject's own files come first, and among those a table that waits for the learner.
    recent.sort(key=lambda each: (each.subject not in subject.all_names, each.kind != "table"))
    return [brief_view(each) for each in recent[:MOST_IN_A_BRIEFING]]


def reply_for(receipt: FileReceipt) -> Reply:
    """Tell a model of a receipt, or raise the error that the file has failed with."""
    if isinstance(receipt, UnreadFile) and receipt.code:
        raise ToolError(receipt.code, str(receipt.message), receipt.field)
    return full_view(receipt)


async def add_upload(call: Call, wanted: FileRequest, path: Path, name: str) -> FileReceipt:
    """Add a file that has been received. The file is moved away, since the work on it may outlast the request."""
    intake = _Intake(await StudyService.open(call), wanted, name)
    own_path = await asyncio.to_thread(path.parent.rename, f"{path.parent}-taken") / path.name

    async def work() -> FileReceipt:
        async with removed_afterwards(own_path):
            return await intake.add_file(own_path, name)

    return await intake.run(path, work)


async def add_address(
    service: StudyService, wanted: FileRequest, url: str, name: str | None, field: str
) -> FileReceipt:
    """Fetch a file or a web page, and add it. `field` is the argument that the address came in."""
    intake = _Intake(service, wanted, wanted.title or name or "")

    async def work() -> FileReceipt:
        async with temporary_file(service.call.runtime.settings.state_dir) as path:
            if suffix_of(name or url) == ".apkg":
                service.call.runtime.deck_reader.expect_a_file()
            fetched = await _download(service, url, path, field)
            if field == "url" and "html" in fetched.headers.get("content-type", ""):
                page = await add_web_page(service, await service.read(intake.subject_in), fetched.url)
                return replace(await receipt_for(service, page, intake.arrival), kind="web_page")
            return await intake.add_file(path, name or _name_of(fetched))

    return await intake.run((service.call.scope, url, wanted), work)


async def add_text(service: StudyService, wanted: FileRequest, text: str) -> FileReceipt:
    """Add what the learner has pasted or dictated. With no title, its first words serve as one."""
    title = wanted.title or text.strip().partition("\n")[0].strip("# ")[:TITLE_CHARS] or "Notes"
    intake = _Intake(service, replace(wanted, title=title), title)

    async def work() -> FileReceipt:
        async with temporary_file(service.call.runtime.settings.state_dir) as path:
            await asyncio.to_thread(path.write_bytes, text.encode(errors="replace"))
            return await intake.add_file(path, "text.txt" if wanted.kind == "cards" else "text.md")

    return await intake.run((service.call.scope, text, wanted), work)


async def finish_table(
    service: StudyService, import_id: str, sides: Sides | None, *, as_document: bool, adds_reverses: bool = False
) -> FileReceipt:
    """Add a table whose columns are now chosen. With no choice, or the same one again, only return its receipt."""
    receipt = next((each for each in await receipts(service) if each.id == import_id), None)
    if receipt is None:
        raise ToolError(Code.NOT_FOUND, f"There is no import {shown(import_id)}. Add the file again.", "import_id")
    if not (sides or as_document):
        return receipt
    choice = digest(import_id, sides, as_document)
    if isinstance(receipt, WaitingTable):
        if sides and _is_for_another_sheet(sides, receipt):
            return receipt
        if adds_reverses:
            receipt.wanted = replace(receipt.wanted, adds_reverses=True)
        receipt = await _add_waiting_table(service, receipt, sides, choice, as_document=as_document)
    else:
        receipt = replace(receipt, is_repeat=True)
    has_failed = isinstance(receipt, UnreadFile) and receipt.code
    # A model may name the kind again when it only asks how a document is getting on.
    asks_after_a_document = not sides and receipt.kind != "deck"
    if receipt.content != choice and not (has_failed or asks_after_a_document):
        raise invalid("import_id", Reason.CHOSEN_ALREADY.said_in("en"))
    return receipt


def _is_for_another_sheet(sides: Sides, waiting: WaitingTable) -> bool:
    """Whether the choice repeats one for an earlier sheet. Raises for any other choice that misses the sheet shown."""
    sheet = waiting.preview.suggested.sheet
    earlier = waiting.wanted.choices
    if sheet in (None, sides.sheet) or not (earlier or sides.sheet):
        return False
    if any(replace(sides, sheet=sides.sheet or each.sheet) == each for each in earlier):
        return True
    raise invalid(
        "import_id", f"This choice was not used. The next one is for the sheet {shown(sheet)}: name it in columns."
    )


async def _add_waiting_table(
    service: StudyService, waiting: WaitingTable, sides: Sides | None, choice: str, *, as_document: bool
) -> FileReceipt:
    """Add the table as chosen. The file is kept until a choice has worked, so that a slip loses nothing."""
    if sides and not sides.fit(len(waiting.preview.rows[0])):
        raise invalid("columns", f"Nothing was added. {Reason.WRONG_COLUMNS.said_in('en')}")
    wanted = replace(waiting.wanted, kind="document" if as_document else "cards")
    if sides:
        wanted = replace(wanted, choices=(*wanted.choices, replace(sides, sheet=waiting.preview.suggested.sheet)))
    intake = _Intake(service, wanted, waiting.name, waiting)
    intake.arrival = replace(intake.arrival, id=waiting.id, content=choice)

    async def work() -> FileReceipt:
        async with temporary_file(service.call.runtime.settings.state_dir) as path:
            try:
                await asyncio.to_thread(shutil.copyfile, intake.waiting_folder / THE_FILE, path)
            except FileNotFoundError:
                raise UnusableFileError(Reason.NOT_KEPT) from None
            receipt = await intake.add_file(path, waiting.file_name)
        # The file stays if another of its sheets needs a choice.
        if not isinstance(receipt, WaitingTable):
            await asyncio.to_thread(shutil.rmtree, intake.waiting_folder, ignore_errors=True)
        return receipt

    return await intake.run(intake.waiting_folder, work)


def subject_for(wanted: FileRequest, ledger: Transaction) -> Subject:
    """Find the subject that a file is to go to. It may have been renamed since, or not be stored yet."""
    named = (wanted.subject_id, wanted.subject_name)
    return remembered_subject(ledger, *named) or Subject(*named)


class _Intake:
    """The work on one file. `waiting` is its receipt so far, if it is a table whose columns are now chosen."""

    def __init__(
        self, service: StudyService, wanted: FileRequest, name: str, waiting: WaitingTable | None = None
    ) -> None:
        self._service = service
        self._call = service.call
        self._wanted = wanted
        self._waiting = waiting
        self.subject_in = partial(subject_for, wanted)
        self.arrival = Arrival(id=new_import_id(), at=time.time(), subject=wanted.subject_name, name=name[:200])

    @property
    def waiting_folder(self) -> Path:
        return waiting_folder(self._call.runtime.settings.state_dir, self._call.scope, self.arrival.id)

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
            self.arrival.content = self.arrival.content or digest(
                content, wanted.subject_name, wanted.kind, wanted.adds_reverses
            )
            async with self._call.lock(ONE_DECK_AT_A_TIME):
                may_be_repeat = not (wanted.choices or wanted.restores_deleted)
                first = await self._service.read(self._first_receipt) if may_be_repeat else None
                if first:
                    return replace(first, is_repeat=True)
                calendar = self._service.calendar
                job = ReadJob(suffix, wanted.kind, wanted.choices, calendar.starting_hour)
                new_cards = NewCards(self.arrival.id, self._service.client, self._service.now, calendar)
                worker = self._call.runtime.deck_reader.take()
                outcome = await read_deck(path.parent, job, calendar.zone, worker, new_cards.prepare)
                if outcome.deck:
                    return await self._add_deck(outcome.deck, new_cards, path.parent)
                if outcome.preview:
                    if not self._waiting:
                        await asyncio.to_thread(shutil.move, path.parent, self.waiting_folder)
                    table = WaitingTable(**vars(self.arrival), file_name=name, wanted=wanted, preview=outcome.preview)
                    await self._save_receipt(table)
                    return table
        stem = wanted.title or name[: len(name) - len(suffix)].replace("\\", "/").rpartition("/")[2]
        suffix = await asyncio.to_thread(suffix_by_content, path, suffix)
        subject = await self._service.read(self.subject_in)
        reading = await add_document(self._service, subject, path, one_line(stem) or "Reading", suffix, content)
        return await receipt_for(self._service, reading, self.arrival)

    async def _work_and_save_receipt(self, work: Callable[[], Awaitable[FileReceipt]]) -> FileReceipt:
        unread = UnreadFile(**vars(self.arrival))
        receipt: FileReceipt = unread
        # By this lock, any process can tell a file that is being read from one whose reader has died.
        async with self._call.runtime.shared_locks.running(unread.id):
            await self._save_receipt(unread)
            try:
                receipt = await work()
            except UnusableFileError as error:
                _mark_failed(unread, error.reason, Code.INVALID_ARGUMENT)
            except ToolError as error:
                reason = Reason.OUTAGE.name if error.is_outage else None
                message = clean_message(error.message)
                receipt = replace(unread, code=error.code, message=message, field=error.field, reason=reason)
            except Exception:
                logger.exception("Adding a file crashed.")
                _mark_failed(unread, Reason.INTERRUPTED, Code.INTERNAL_ERROR)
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
        for earlier in latest_receipts(ledger, self._wanted.link):
            is_recent = self._wanted.link or abs(self.arrival.at - earlier.at) < SAME_IMPORT_SECONDS
            # A subject that has been deleted since took the import's cards with it.
            still_exists = earlier.kind == "table" or (earlier.kind == "deck" and self.subject_in(ledger).is_stored)
            if earlier.content == self.arrival.content and is_recent and still_exists:
                return earlier
        return None

    async def _add_deck(self, deck: Deck, new_cards: NewCards, folder: Path) -> AddedDeck:
        """Move the deck's media in, and then commit its cards together with their receipt."""
        service = self._service

        def store(ledger: Transaction) -> AddedDeck:
            context = replace(service.context(ledger, self.subject_in(ledger)), session=self.arrival.id)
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
                return await service.commit(store)
        finally:
            await delete_unused_media(service)


def _mark_failed(receipt: UnreadFile, reason: Reason, code: Code) -> None:
    receipt.code = code
    receipt.message = reason.said_in("en")
    receipt.reason = reason.name


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


async def _download(service: StudyService, url: str, path: Path, field: str) -> Fetched:
    try:
        with path.open("wb") as file:
            return await service.call.runtime.fetcher.fetch(
                url,
                requester=service.client,
                max_bytes=MAX_FILE_BYTES,
                seconds=FETCH_SECONDS,
                redirects=MAX_REDIRECTS,
                into=file,
            )
    except FetchError as error:
        advice = "Nothing was added. For a link to upload it by, call again with neither url nor file."
        raise invalid(field, f"The address {error}. {advice}") from None


def _name_of(fetched: Fetched) -> str:
    """Name a fetched file as its server does, or else after its address. Its media type supplies a missing suffix."""
    headers = EmailMessage()
    with suppress(ValueError):
        headers["Content-Disposition"] = fetched.headers.get("content-disposition", "")
    name = headers.get_filename() or unquote(PurePosixPath(urlsplit(fetched.url).path).name)
    suffix = mimetypes.guess_extension(fetched.headers.get("content-type", "").partition(";")[0].strip())
    return name if suffix_of(name) or suffix in (None, ".bin") else f"{name}{suffix}"
