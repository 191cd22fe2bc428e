"""Names backups in a folder, and deletes old ones only where a newer one can stand in for them."""

import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.records import Record

_DATED = re.compile(r"deeptutor-mcp-\d{8}-\d{6}-([0-9a-f]{6})\.tar\.gz")


class _Series(Record):
    """The id in a backup's name. It tells this installation's backups from those of a machine whose card has failed."""

    id: str


def dated_file(settings: Settings, folder: Path) -> Path:
    """Return the path for a new backup in `folder`."""
    path = settings.state_dir / "backup-series.json"
    try:
        series = _Series.read(path)
    except SetupError:
        series = _Series(id=secrets.token_hex(3))
        # A card that has gone read-only is just when a backup is needed.
        with suppress(SetupError):
            if settings.state_dir.is_dir():
                series.write(path)
    return folder / f"deeptutor-mcp-{datetime.now(UTC):%Y%m%d-%H%M%S}-{series.id}.tar.gz"


def dated_in(folder: Path) -> list[Path]:
    """Return the backups in the folder, the newest first."""
    return sorted((each for each in folder.iterdir() if _DATED.fullmatch(each.name)), reverse=True)


def remove_old(newest: Path, kept: int) -> tuple[list[Path], list[Path]]:
    """Delete all but `kept` backups of this series, and return those deleted and those spared.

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
