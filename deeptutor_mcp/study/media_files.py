"""A learner's pictures and sounds, in a folder of their own in the state folder."""

import asyncio
import os
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.study.ledger.anki_notes import media_in_use
from deeptutor_mcp.study.ledger.items import purge_deleted_items
from deeptutor_mcp.study.study_call import StudyCall
from deeptutor_mcp.text.media_marks import MEDIA_NAME

MAX_MEDIA_BYTES = 1024**3


async def media_folder(opened: StudyCall) -> Path:
    return opened.call.runtime.settings.state_dir / "media" / str(await opened.read(lambda book: book.learner))


async def read_media(opened: StudyCall, name: str) -> bytes | None:
    """None unless it is one of this learner's."""
    with suppress(OSError):
        if MEDIA_NAME.fullmatch(name):
            return await asyncio.to_thread((await media_folder(opened) / name).read_bytes)
    return None


def media_lock(opened: StudyCall) -> AbstractAsyncContextManager[None]:
    """An import holds it from bringing its files until its cards are stored, or they would look unused."""
    return opened.call.runtime.shared_locks.hold(f"media {opened.call.scope}")


def move_media_in(source: Path, folder: Path) -> int:
    """How many files there were."""
    files = [each for each in _files_in(source) if MEDIA_NAME.fullmatch(each.name)]
    sizes = {each.name: each.stat().st_size for each in (*_files_in(folder), *files)}
    if files and sum(sizes.values()) > MAX_MEDIA_BYTES:
        raise UnusableFileError(Reason.TOO_MUCH_MEDIA)
    try:
        for file in files:
            make_private_folder(folder)
            file.replace(folder / file.name)
    except (OSError, SetupError):
        raise UnusableFileError(Reason.NO_ROOM) from None
    if files:
        # The cards that name them are about to be acknowledged.
        os.sync()
    return len(files)


async def tidy_up(opened: StudyCall) -> None:
    """Erase for good the cards that were deleted long ago, and the notes and files that no card uses."""
    await opened.note(lambda book: purge_deleted_items(book, opened.now))
    await delete_unused_media(opened)


async def delete_unused_media(opened: StudyCall) -> None:
    if not await asyncio.to_thread(_files_in, folder := await media_folder(opened)):
        return
    async with media_lock(opened):
        await asyncio.to_thread(_delete_all_but, folder, await opened.read(media_in_use))


def _files_in(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if folder.is_dir() else []


def _delete_all_but(folder: Path, used: set[str]) -> None:
    for file in _files_in(folder):
        if file.name not in used:
            file.unlink(missing_ok=True)
