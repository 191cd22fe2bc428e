"""Where a file waits while it is read, and what it is called."""

import hashlib
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.text.spacing import one_line

MAX_FILE_BYTES = 100 * 1024 * 1024
LEFT_OVER_SECONDS = 24 * 3600
# In UTF-8. DeepTutor writes a file of that name.
NAME_BYTES = 240
# A lock's name. A deck is held in memory, here and in the worker.
ONE_DECK_AT_A_TIME = "a deck"

_LOOKALIKES = str.maketrans('/\\"', "／＼”") | dict.fromkeys(range(32))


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


def waiting_folder(state_dir: Path, scope: str, import_id: str) -> Path:
    """Where a table is kept until the learner has chosen its columns."""
    return state_dir / "uploads" / hashlib.sha256(ascii([scope, import_id]).encode()).hexdigest()[:20]


def file_name(stem: str, suffix: str) -> str:
    """DeepTutor takes a reading's title from it."""
    safe = one_line(stem).translate(_LOOKALIKES).lstrip(".").encode(errors="replace")[:NAME_BYTES]
    return f"{safe.decode(errors='ignore').strip() or 'Reading'}{suffix}"


def suffix_of(name: str) -> str:
    """Not the end of a number, as in 1706.03762."""
    return match[0].lower() if (match := re.search(r"\.[A-Za-z][A-Za-z0-9]{0,9}$", name)) else ""
