"""A learner's pictures and sounds, in a folder of their own in the state folder."""

import asyncio
import os
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.study.ledger.anki import media_in_use
from deeptutor_mcp.study.ledger.copies import copy_state
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.material.matching import empty_the_bin
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.text.media_marks import MEDIA_NAME

MAX_MEDIA_BYTES = 1024**3


async def read_media(service: StudyService, name: str) -> bytes | None:
    """Read one of the learner's own files. Any other name gives None."""
    with suppress(OSError):
        if MEDIA_NAME.fullmatch(name):
            return await asyncio.to_thread((service.learner.media_folder / name).read_bytes)
    return None


def media_lock(service: StudyService) -> AbstractAsyncContextManager[None]:
    """Hold this from moving files in until their cards are stored. Without it, the files would look unused."""
    return service.call.runtime.shared_locks.hold(f"media {service.learner.folder}")


def move_media_in(source: Path, folder: Path) -> int:
    """Move the pictures and sounds in `source` into a learner's folder, and count them."""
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
        # Get the files onto the disk before the learner is told that their cards are saved.
        os.sync()
    return len(files)


async def tidy_up(service: StudyService) -> None:
    """Erase for good the cards that were deleted long ago, and the notes and files that no card uses."""
    await service.write_if_possible(lambda ledger: empty_the_bin(ledger, service.now))
    await delete_unused_media(service)


async def delete_unused_media(service: StudyService) -> None:
    folder = service.learner.media_folder
    if not await asyncio.to_thread(_files_in, folder) or await service.read(_may_lack_cards):
        return
    async with media_lock(service):
        await asyncio.to_thread(_delete_all_but, folder, await service.read(media_in_use))


def _may_lack_cards(ledger: Transaction) -> bool:
    """Whether DeepTutor may hold cards that the ledger has yet to import. Their files would look unused."""
    copy = copy_state(ledger)
    return not learner_settings(ledger).is_imported or bool(copy.unknown_entries)


def _files_in(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if folder.is_dir() else []


def _delete_all_but(folder: Path, used: set[str]) -> None:
    for file in _files_in(folder):
        if file.name not in used:
            file.unlink(missing_ok=True)
