"""Takes a file or an address, and keeps a receipt of what becomes of it. The work goes on after its call."""

import asyncio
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
from urllib.parse import unquote, urlsplit

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.material.uploads import MAX_FILE_BYTES, new_folder, suffix_of, waiting_folder
from deeptutor_mcp.public_fetch import MAX_REDIRECTS, Fetched, FetchError
from deeptutor_mcp.study.ids import new_import_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.receipts import FileReceipt, remove_receipt, save_receipt
from deeptutor_mcp.study.material.add_document import add_web_page
from deeptutor_mcp.study.material.add_file import FileRequest, add_file
from deeptutor_mcp.study.reports.receipts import failed_for, receipts, with_index_state
from deeptutor_mcp.study.service.call import StudyService

logger = logging.getLogger(__name__)

FETCH_SECONDS = 300
# After this a reply says that the work goes on.
WAIT_SECONDS = 25
TITLE_CHARS = 60

Work = Callable[[FileReceipt], Awaitable[FileReceipt]]


async def add_upload(call: Call, wanted: FileRequest, path: Path, name: str) -> None:
    """Removes the file's folder when it is done. The receipt is kept for the link."""
    service = await StudyService.open(call)
    await _run(service, path, wanted, _new_receipt(wanted, name), partial(_add_and_remove, service, wanted, path, name))


async def add_address(
    service: StudyService, wanted: FileRequest, url: str, name: str | None, field: str
) -> FileReceipt:
    call = service.call

    async def work(about: FileReceipt) -> FileReceipt:
        path = await asyncio.to_thread(new_folder, call.runtime.settings.state_dir) / THE_FILE
        try:
            fetched = await _download(call, url, path, field)
            if field == "url" and "html" in fetched.headers.get("content-type", ""):
                return await add_web_page(service, await service.read(wanted.subject_in), fetched.url)
            return await add_file(service, wanted, about, path, name or _name_of(fetched))
        finally:
            await asyncio.to_thread(shutil.rmtree, path.parent, ignore_errors=True)

    return await _run(
        service, (call.scope, url, wanted), wanted, _new_receipt(wanted, wanted.title or name or ""), work
    )


async def add_text(service: StudyService, wanted: FileRequest, text: str) -> FileReceipt:
    """What the learner has pasted or dictated. With no title, its first words are one."""
    title = wanted.title or text.strip().partition("\n")[0].strip("# ")[:TITLE_CHARS] or "Notes"
    wanted, name = (
        replace(wanted, title=title, kind=wanted.kind or "document"),
        "text.txt" if wanted.kind == "cards" else "text.md",
    )

    async def work(about: FileReceipt) -> FileReceipt:
        path = await asyncio.to_thread(new_folder, service.call.runtime.settings.state_dir) / THE_FILE
        await asyncio.to_thread(path.write_bytes, text.encode(errors="replace"))
        return await _add_and_remove(service, wanted, path, name, about)

    return await _run(service, (service.call.scope, text, wanted), wanted, _new_receipt(wanted, title), work)


async def go_on_with(service: StudyService, import_id: str, sides: Sides | None, *, as_document: bool) -> FileReceipt:
    """Finish a table that waits for a choice. With no choice, or once it has been made, its receipt as it is."""
    found = await receipts(service, only=import_id)
    if not found:
        raise ToolError(Code.NOT_FOUND, f"There is no import {shown(import_id)}. Add the file again.", "import_id")
    if (waiting := found[0])["status"] != "needs_choice" or not (sides or as_document):
        return waiting | {"is_repeat": bool(sides) and waiting["kind"] == "deck"}
    if sides and not sides.fit(len(waiting["preview"]["rows"][0])):
        raise invalid("columns", f"Nothing was added. {Reason.WRONG_COLUMNS.said_in('en')}")
    call = service.call
    wanted = replace(FileRequest(**waiting["wanted"]), sides=sides, kind="document" if as_document else "cards")
    path = waiting_folder(call.runtime.settings.state_dir, call.scope, import_id) / THE_FILE

    async def work(about: FileReceipt) -> FileReceipt:
        if not await asyncio.to_thread(path.exists):
            raise UnusableFileError(Reason.NOT_KEPT)
        done = await _add_and_remove(service, wanted, path, waiting["file_name"], about)
        return done | {"content": waiting["content"]}

    return await _run(service, path, wanted, _new_receipt(wanted, waiting["name"]) | {"id": import_id}, work)


def _new_receipt(wanted: FileRequest, name: str) -> FileReceipt:
    return {"id": new_import_id(), "at": time.time(), "subject": wanted.subject_name, "name": name[:200]}


async def _add_and_remove(
    service: StudyService, wanted: FileRequest, path: Path, name: str, about: FileReceipt
) -> FileReceipt:
    try:
        return await add_file(service, wanted, about, path, name)
    finally:
        await asyncio.to_thread(shutil.rmtree, path.parent, ignore_errors=True)


async def _run(
    service: StudyService, key: Hashable, wanted: FileRequest, about: FileReceipt, work: Work
) -> FileReceipt:
    """The receipt, once the work is done or has had its time. The same key, meanwhile, is the same work."""
    call, working = service.call, about | {"kind": "file", "status": "working"}

    async def job() -> FileReceipt:
        # By this, any process can tell a file that is being read from one whose reader has died.
        async with call.runtime.shared_locks.running(about["id"]):
            await service.write_if_possible(lambda ledger: save_receipt(ledger, wanted.link, working))
            receipt = working | failed_for(Reason.INTERRUPTED, Code.INTERNAL_ERROR)
            try:
                receipt = about | {"status": "done"} | await work(about)
            except UnusableFileError as error:
                receipt = working | failed_for(error.reason)
            except ToolError as error:
                receipt = working | _failed_with(error)
            except Exception:
                logger.exception("Adding a file crashed.")
            finally:
                await service.write_if_possible(partial(keep, receipt=receipt))
            return receipt

    def keep(ledger: Transaction, receipt: FileReceipt) -> None:
        if receipt.get("is_repeat"):
            remove_receipt(ledger, about["id"])
        else:
            save_receipt(ledger, wanted.link, receipt)

    running = call.runtime.jobs.start(key, job)
    await asyncio.wait([running], timeout=min(WAIT_SECONDS, call.seconds_left))
    return await service.read(partial(with_index_state, receipt=running.result() if running.done() else working))


def _failed_with(error: ToolError) -> FileReceipt:
    """The page shows a reason in place of the message, which is for a model."""
    failed = {"status": "failed", "code": error.code, "message": clean_message(error.message), "field": error.field}
    return failed | ({"reason": Reason.OUTAGE.name} if error.is_outage else {})


async def _download(call: Call, url: str, path: Path, field: str) -> Fetched:
    try:
        with path.open("wb") as file:
            return await call.runtime.fetcher.fetch(
                url,
                requester=call.caller.name,
                max_bytes=MAX_FILE_BYTES,
                seconds=FETCH_SECONDS,
                redirects=MAX_REDIRECTS,
                into=file,
            )
    except FetchError as error:
        advice = "Nothing was added. For a link to upload it by, call again with neither url nor file."
        raise invalid(field, f"The address {error}. {advice}") from None


def _name_of(fetched: Fetched) -> str:
    headers = EmailMessage()
    with suppress(ValueError):
        headers["Content-Disposition"] = fetched.headers.get("content-disposition", "")
    name = headers.get_filename() or unquote(PurePosixPath(urlsplit(fetched.url).path).name)
    suffix = mimetypes.guess_extension(fetched.headers.get("content-type", "").partition(";")[0].strip())
    return name if suffix_of(name) or suffix in (None, ".bin") else f"{name}{suffix}"
