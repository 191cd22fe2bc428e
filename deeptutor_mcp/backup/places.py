"""Where backups and the data in them lie, how backups are named, and which old ones are deleted."""

import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path

from pydantic import AwareDatetime

from deeptutor_mcp.embedded.home import embedded_folder
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import DRAFT_PREFIX
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.links import SEED_FILE
from deeptutor_mcp.state.records import StateRecord

# The folders into which a restore has moved what it replaced.
ASIDES = "before-restore-*"
LEFT_BY_RESTORES = (ASIDES, f"{DRAFT_PREFIX}*")
# Within the state folder, what belongs to this machine and is neither backed up nor moved by a restore.
STAYS = (
    "deeptutor/env-*",
    "deeptutor/install.*",
    "models",
    "locks",
    "changes.lock",
    "last-backup.json",
    SEED_FILE,
    *LEFT_BY_RESTORES,
)

_DATED = re.compile(r"deeptutor-mcp-\d{8}-\d{6}-([0-9a-f]{6})\.tar\.gz")


class LastBackup(StateRecord):
    time: AwareDatetime
    file: str
    # What the backup could not reach, and whether DeepTutor's data folder was among that.
    missed: tuple[str, ...] = ()
    lacks_learning_data: bool = False
    is_on_same_disk: bool = False
    # When it was restored, if another machine made it. The nightly timer here could not have run before then.
    restored: AwareDatetime | None = None


def last_backup_path(settings: Settings) -> Path:
    return settings.state_dir / "last-backup.json"


def external_data_folder(settings: Settings) -> Path | None:
    """Return the data folder of a DeepTutor that the owner runs. An embedded one is a part of the state folder."""
    if settings.embedded or settings.home is None:
        return None
    data = (settings.home / "data").resolve()
    # A second process can reach the embedded DeepTutor with `home` set and `embedded` off, so check the path too.
    return None if data.is_relative_to(embedded_folder(settings).resolve()) else data


def matches(name: str, pattern: str) -> bool:
    """Match a path against a pattern in which a star never crosses a slash."""
    return name.count("/") == pattern.count("/") and fnmatch(name, pattern)


class _Series(StateRecord):
    """The id in a backup's name. It keeps this installation from deleting the backups of an earlier one."""

    id: str


def dated_file(settings: Settings, folder: Path) -> Path:
    """Return the path for a new backup in `folder`."""
    path = settings.state_dir / "backup-series.json"
    try:
        series = _Series.read(path)
    except SetupError:
        series = _Series(id=secrets.token_hex(3))
        # Go on even if the id cannot be saved: a disk that has gone read-only is just when a backup is needed.
        with suppress(SetupError):
            if settings.state_dir.is_dir():
                series.write(path)
    return folder / f"deeptutor-mcp-{datetime.now(UTC):%Y%m%d-%H%M%S}-{series.id}.tar.gz"


def dated_in(folder: Path) -> list[Path]:
    """Return the backups in the folder, the newest first."""
    return sorted((each for each in folder.iterdir() if _DATED.fullmatch(each.name)), reverse=True)


def remove_old(newest: Path, kept: int) -> tuple[list[Path], list[Path]]:
    """Delete all but the latest `kept` backups with the id of `newest`, and return those deleted and those spared.

    A backup over twice the size of `newest` is spared, since data may have been lost. `newest` stays even if the clock
    has gone back.
    """
    series = newest.name.rpartition("-")[2]
    old = [each for each in dated_in(newest.parent) if each.name.endswith(series) and each != newest][kept - 1 :]
    spared = [each for each in old if each.stat().st_size > 2 * newest.stat().st_size]
    removed = [each for each in old if each not in spared]
    for path in removed:
        path.unlink()
    return removed, spared
