"""The ways to add material to a subject: an upload, a web address, a text, or the choice of a table's columns.

Each gets its file onto the disk, hands it to an `Intake`, and gives a receipt.
"""

import asyncio
import mimetypes
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from email.message import EmailMessage
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.material.uploads import (
    MAX_FILE_BYTES,
    removed_afterwards,
    suffix_of,
    temporary_file,
)
from deeptutor_mcp.public_fetch import MAX_REDIRECTS, Fetched, FetchError
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.documents import states_by_material
from deeptutor_mcp.study.ledger.receipts import (
    AddedDocument,
    UnreadFile,
    WaitingTable,
    latest_receipts,
)
from deeptutor_mcp.study.ledger.receipts import FileReceipt as FileReceipt
from deeptutor_mcp.study.ledger.receipts import FileRequest as FileRequest
from deeptutor_mcp.study.material.receipt_views import brief_view, full_view
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.service.documents import add_web_page, receipt_for
from deeptutor_mcp.study.service.intake import Intake, mark_failed, subject_for

FETCH_SECONDS = 300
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
            mark_failed(receipt, Reason.INTERRUPTED, Code.INTERNAL_ERROR)
    return stored


async def recently_added(service: StudyService, subject: Subject) -> list[dict[str, Any]]:
    """The last day's files, for a briefing. A chat has no other way to learn of a file from an upload link."""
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
    intake = Intake(await StudyService.open(call), wanted, name)
    own_path = await asyncio.to_thread(path.parent.rename, f"{path.parent}-taken") / path.name

    async def work() -> FileReceipt:
        async with removed_afterwards(own_path):
            return await intake.add_file(own_path, name)

    return await intake.run(path, work)


async def add_address(
    service: StudyService, wanted: FileRequest, url: str, name: str | None, field: str
) -> FileReceipt:
    """Fetch a file or a web page, and add it. `field` is the argument that the address came in."""
    intake = Intake(service, wanted, wanted.title or name or "")

    async def work() -> FileReceipt:
        async with temporary_file(service.call.runtime.settings.state_dir) as path:
            if suffix_of(name or url) == ".apkg":
                service.call.runtime.deck_reader.expect_a_file()
            fetched = await _download(service, url, path, field)
            if field == "url" and "html" in fetched.headers.get("content-type", ""):
                page = await add_web_page(service, await service.read(partial(subject_for, wanted)), fetched.url)
                return replace(await receipt_for(service, page, intake.arrival), kind="web_page")
            return await intake.add_file(path, name or _name_of(fetched))

    return await intake.run((service.call.scope, url, wanted), work)


async def add_text(service: StudyService, wanted: FileRequest, text: str) -> FileReceipt:
    """Add what the learner has pasted or dictated. With no title, its first words serve as one."""
    title = wanted.title or text.strip().partition("\n")[0].strip("# ")[:TITLE_CHARS] or "Notes"
    intake = Intake(service, replace(wanted, title=title), title)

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
    intake = Intake(service, wanted, waiting.name, waiting)
    intake.arrival.content = choice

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
