"""Takes a file or an address, and makes cards or a reading of it. The work goes on after its call."""

import asyncio
import logging
import mimetypes
import re
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from email.message import EmailMessage
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote, urlsplit

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.decks.cards import FileDeck
from deeptutor_mcp.decks.reasons import Reason, UnusableFileError
from deeptutor_mcp.errors import Code, SetupError, ToolError, invalid
from deeptutor_mcp.files import make_private_folder
from deeptutor_mcp.public_fetch import MAX_REDIRECTS, Fetched, FetchError
from deeptutor_mcp.study.ids import new_import_id
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.receipts import FileReceipt, save_receipt
from deeptutor_mcp.study.material.add_document import add_document, add_web_page
from deeptutor_mcp.study.material.importing import import_deck
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.reports.receipts import failed_for
from deeptutor_mcp.study.study_call import StudyCall
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject
from deeptutor_mcp.text.spacing import one_line

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 100 * 1024 * 1024
FETCH_SECONDS = 300
# After this a reply says that the work goes on.
WAIT_SECONDS = 25
LEFT_OVER_SECONDS = 24 * 3600
# In UTF-8. DeepTutor writes a file of that name.
NAME_BYTES = 240

_LOOKALIKES = str.maketrans('/\\"', "／＼”") | dict.fromkeys(range(32))


@dataclass(frozen=True)
class Wanted:
    # By name too, since the subject may not exist yet.
    subject_id: str
    subject_name: str
    title: str | None = None
    kind: Literal["cards", "document"] | None = None
    # The hash of the upload link that it came by.
    link: str | None = None

    def subject_in(self, book: Book) -> Subject:
        return remembered_subject(book, self.subject_id, self.subject_name) or Subject(
            self.subject_id, self.subject_name
        )


def new_folder(state_dir: Path) -> Path:
    """For one file. It is in the state folder, since the system's temporary one may be in memory."""
    parent = state_dir / "uploads"
    try:
        make_private_folder(parent)
        for old in parent.iterdir():
            with suppress(OSError):
                if time.time() - old.stat().st_mtime > LEFT_OVER_SECONDS:
                    shutil.rmtree(old)
        return Path(tempfile.mkdtemp(dir=parent))
    except (OSError, SetupError):
        raise UnusableFileError(Reason.NO_ROOM) from None


def file_name(stem: str, suffix: str) -> str:
    """DeepTutor takes a reading's title from it."""
    safe = one_line(stem).translate(_LOOKALIKES).lstrip(".").encode(errors="replace")[:NAME_BYTES]
    return f"{safe.decode(errors='ignore').strip() or 'Reading'}{suffix}"


async def add_upload(call: Call, wanted: Wanted, path: Path, name: str) -> None:
    """Removes the file's folder when it is done. The receipt is kept for the link."""
    opened = await StudyCall.open(call)

    async def work(about: FileReceipt) -> FileReceipt:
        try:
            return await _add_file(opened, wanted, about, path, name)
        finally:
            await asyncio.to_thread(shutil.rmtree, path.parent, ignore_errors=True)

    await _run(opened, path, wanted, name, work)


async def add_address(opened: StudyCall, wanted: Wanted, url: str, name: str | None, field: str) -> FileReceipt:
    call = opened.call

    async def work(about: FileReceipt) -> FileReceipt:
        path = await asyncio.to_thread(new_folder, call.runtime.settings.state_dir) / "file"
        try:
            fetched = await _download(call, url, path, field)
            if field == "url" and "html" in fetched.headers.get("content-type", ""):
                return await add_web_page(opened, await opened.read(wanted.subject_in), fetched.url)
            return await _add_file(opened, wanted, about, path, name or _name_of(fetched))
        finally:
            await asyncio.to_thread(shutil.rmtree, path.parent, ignore_errors=True)

    return await _run(opened, (call.scope, url, wanted), wanted, wanted.title or name or "", work)


async def _run(
    opened: StudyCall, key: Hashable, wanted: Wanted, name: str, work: Callable[[FileReceipt], Awaitable[FileReceipt]]
) -> FileReceipt:
    """The receipt, once the work is done or has had its time. The same key, meanwhile, is the same work."""
    call = opened.call
    about = {"id": new_import_id(), "at": time.time(), "subject": wanted.subject_name, "name": name[:200]}
    working = about | {"kind": "file", "status": "working"}

    async def job() -> FileReceipt:
        # By this, any process can tell a file that is being read from one whose reader has died.
        async with call.runtime.shared_locks.running(str(about["id"])):
            return await recorded()

    async def recorded() -> FileReceipt:
        await opened.note(lambda book: save_receipt(book, wanted.link, working))
        failed = working | {"status": "failed"}
        receipt = working | failed_for(Reason.INTERRUPTED, Code.INTERNAL_ERROR)
        try:
            receipt = about | {"status": "done"} | await work(about)
        except UnusableFileError as error:
            receipt = working | failed_for(error.reason)
        except ToolError as error:
            receipt = failed | {"code": error.code, "message": clean_message(error.message), "field": error.field}
        except Exception:
            logger.exception("Adding a file crashed.")
        finally:
            await opened.note(lambda book: save_receipt(book, wanted.link, receipt))
        return receipt

    running = call.runtime.jobs.start(key, job)
    await asyncio.wait([running], timeout=min(WAIT_SECONDS, call.seconds_left))
    receipt: FileReceipt = running.result() if running.done() else working
    return receipt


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
    return name if _suffix_of(name) or suffix in (None, ".bin") else f"{name}{suffix}"


def _suffix_of(name: str) -> str:
    """Not the end of a number, as in 1706.03762."""
    return match[0].lower() if (match := re.search(r"\.[A-Za-z][A-Za-z0-9]{0,9}$", name)) else ""


async def _add_file(opened: StudyCall, wanted: Wanted, about: FileReceipt, path: Path, name: str) -> FileReceipt:
    # Loaded on first use, to keep its libraries out of an idle service's memory.
    from deeptutor_mcp.decks.reading import read_deck, suffix_by_content

    suffix = _suffix_of(name)
    stem = wanted.title or name[: len(name) - len(suffix)].replace("\\", "/").rpartition("/")[2]
    # One at a time, since a deck is held in memory.
    async with opened.call.lock("reading a deck"):
        try:
            deck = await asyncio.to_thread(read_deck, path, f"file{suffix}", wanted.kind)
        except OSError:
            raise UnusableFileError(Reason.NO_ROOM) from None
        if deck is not None:
            return await _add_deck(opened, wanted, about, deck)
    filename = file_name(stem, await asyncio.to_thread(suffix_by_content, path, suffix))
    return await add_document(opened, await opened.read(wanted.subject_in), path, filename)


async def _add_deck(opened: StudyCall, wanted: Wanted, about: FileReceipt, deck: FileDeck) -> FileReceipt:
    """Its receipt is committed with its cards."""

    def store(book: Book) -> FileReceipt:
        study = replace(opened.study(book, wanted.subject_in(book)), session=about["id"])
        receipt.update(about | {"subject": study.subject.name, "status": "done"} | import_deck(study, deck))
        save_receipt(book, wanted.link, receipt)
        return {}

    receipt: FileReceipt = {}
    await opened.commit(store)
    return receipt
