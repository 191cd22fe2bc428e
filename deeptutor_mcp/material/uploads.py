"""Where a file waits while it is read, and what it is called."""

import asyncio
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import digest_of, make_private_folder
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.text.spacing import one_line

MAX_FILE_BYTES = 100 * 1024 * 1024
LEFT_OVER_SECONDS = 24 * 3600
# The longest name of a document, in UTF-8. DeepTutor writes a file of that name.
NAME_BYTES = 240
# The name of the lock for work on a deck, which is held whole in memory by both the service and its worker.
ONE_DECK_AT_A_TIME = "a deck"

# Replaces the signs that a file's name cannot have with ones that look like them, and removes control characters.
_LOOKALIKES = str.maketrans('/\\"', "／＼”") | dict.fromkeys(range(32))


def new_folder(state_dir: Path) -> Path:
    """Make a folder for one file, and remove those that earlier files have left behind.

    The folder is in the state folder, since the system's temporary folder may be in memory.
    """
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


@asynccontextmanager
async def temporary_file(state_dir: Path) -> AsyncIterator[Path]:
    """Give the path for a file in a new folder, which is removed afterwards."""
    async with removed_afterwards(await asyncio.to_thread(new_folder, state_dir) / THE_FILE) as path:
        yield path


@asynccontextmanager
async def removed_afterwards(path: Path) -> AsyncIterator[Path]:
    """Remove the file's folder at the end, with all that a worker has left there."""
    try:
        yield path
    finally:
        await asyncio.to_thread(shutil.rmtree, path.parent, ignore_errors=True)


def waiting_folder(state_dir: Path, scope: str, import_id: str) -> Path:
    """Name the folder where an uploaded table waits until the learner has chosen the columns for its cards."""
    return state_dir / "uploads" / f"{digest_of(scope)[:20]}-{digest_of(ascii(import_id))[:20]}"


def waiting_folders_of(state_dir: Path, scope: str) -> list[Path]:
    return list(state_dir.glob(f"uploads/{digest_of(scope)[:20]}-*"))


def file_name(stem: str, suffix: str) -> str:
    """Make a safe name for a document. DeepTutor takes the reading's title from the name."""
    safe = one_line(stem).translate(_LOOKALIKES).lstrip(".").encode(errors="replace")[:NAME_BYTES]
    return f"{safe.decode(errors='ignore').strip() or 'Reading'}{suffix}"


def suffix_of(name: str) -> str:
    """Find a name's suffix, in lower case. The end of a number, as in 1706.03762, is no suffix."""
    suffix = re.search(r"\.[A-Za-z][A-Za-z0-9]{0,9}$", name)
    return suffix[0].lower() if suffix else ""
