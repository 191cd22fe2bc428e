"""Where things lie, as a backup, a restore and the doctor must agree."""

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
    """That of the owner's own DeepTutor. connection.env names an embedded one, which is part of the state folder."""
    data = settings.home and (settings.home / "data").resolve()
    is_embedded = settings.embedded or (data and data.is_relative_to(embedded_folder(settings).resolve()))
    return None if is_embedded else data


def matches(name: str, pattern: str) -> bool:
    """A star stays within one step of the path."""
    return name.count("/") == pattern.count("/") and fnmatch(name, pattern)
