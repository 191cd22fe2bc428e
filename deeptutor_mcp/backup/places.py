"""The places that a backup, a restore and the doctor must agree on."""

from fnmatch import fnmatch
from pathlib import Path

from pydantic import AwareDatetime

from deeptutor_mcp.embedded.home import embedded_folder
from deeptutor_mcp.files import DRAFT_PREFIX
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.records import Record

LEFT_BY_RESTORES = ("before-restore-*", f"{DRAFT_PREFIX}*")
# Within the state folder, what belongs to this machine and is neither backed up nor moved by a restore.
STAYS = ("deeptutor/env-*", "deeptutor/install.*", "locks", "changes.lock", "last-backup.json", *LEFT_BY_RESTORES)


class LastBackup(Record):
    time: AwareDatetime
    file: str
    missed: tuple[str, ...] = ()
    lacks_learning_data: bool = False
    is_on_same_disk: bool = False


def last_backup_path(settings: Settings) -> Path:
    return settings.state_dir / "last-backup.json"


def own_data_folder(settings: Settings) -> Path | None:
    """Return the data folder of a DeepTutor that the owner runs. An embedded one is a part of the state folder."""
    if settings.embedded or settings.home is None:
        return None
    data = (settings.home / "data").resolve()
    # connection.env names an embedded DeepTutor as if it were the owner's.
    return None if data.is_relative_to(embedded_folder(settings).resolve()) else data


def matches(name: str, pattern: str) -> bool:
    """Match a path against a pattern in which a star never crosses a slash."""
    return name.count("/") == pattern.count("/") and fnmatch(name, pattern)
