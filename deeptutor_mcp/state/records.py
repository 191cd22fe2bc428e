"""Named, versioned JSON files in the state folder: reading, writing and watching them."""

import json
import logging
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.files import read_text, write_private

logger = logging.getLogger(__name__)

FORMAT = 1

# Safe as a file name in any script: 60 characters of four bytes fit in 255 with the suffixes.
NAME = re.compile(r"\w[\w.@-]{0,59}")

Content = TypeVar("Content")

# A file that changed this recently is parsed again next time: file times are too coarse to show a second quick change.
_SETTLE_SECONDS = 0.05


class StateRecord(BaseModel):
    """Stored user data: add fields with defaults, or raise the format and migrate."""

    # An unknown field may be a restriction from a later release, which must not be ignored.
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path, "State folder")
        try:
            version = json.loads(text)["format"]
            if type(version) is int and version > FORMAT:
                raise SetupError(f"{path} has format {version}, from a later release. Upgrade deeptutor-mcp.")
            return cls.model_validate_json(text)
        except (ValueError, LookupError, TypeError, RecursionError):
            raise SetupError(f"{path} is damaged. Make it again, or copy it out of a backup.") from None

    @classmethod
    def read_or_none(cls, path: Path) -> Self | None:
        """The record, or None if its file is missing or unusable."""
        try:
            return cls.read(path)
        except SetupError:
            return None

    def write(self, path: Path, *, durable: bool = True) -> None:
        # Defaults are left out, so a release that lacks an unused option can still read the file.
        fields = {"format": self.format} | self.model_dump(mode="json", exclude_defaults=True)
        write_private(path, json.dumps(fields, indent=2) + "\n", durable=durable)


def is_name(name: str) -> bool:
    return NAME.fullmatch(name) is not None


def record_path(folder: Path, name: str) -> Path:
    if not is_name(name):
        raise SetupError(
            f"{shown(name)} is not a usable name. Use up to 60 letters, digits, and . _ - or @, with no spaces."
        )
    return folder / f"{name}.json"


def record_names(folder: Path) -> list[str]:
    try:
        return sorted(file.stem for file in folder.iterdir() if file.suffix == ".json" and is_name(file.stem))
    except OSError:
        return []


def delete_record(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot delete {path}: {error.strerror}.") from error


class WatchedFile(Generic[Content]):
    """A file that is parsed again whenever it changes, so that edits apply on the next request."""

    def __init__(self, path: Path, parse: Callable[[Path], Content]) -> None:
        self.path = path
        self._parse = parse
        self._stamp: object = None
        self._content: Content | None = None
        self._problem: str | None = None

    def current(self) -> Content | None:
        """The parsed content, or None while the file is missing or damaged. Each new problem is logged once."""
        try:
            stat = self.path.stat()
        except OSError:
            return None
        stamp = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if stamp != self._stamp:
            try:
                self._content = self._parse(self.path)
                self._problem = None
            except SetupError as error:
                if str(error) != self._problem:
                    logger.error("%s Meanwhile it lets nobody in.", error)
                self._content = None
                self._problem = str(error)
            settled = abs(time.time() - stat.st_ctime) > _SETTLE_SECONDS
            self._stamp = stamp if settled and self._content is not None else None
        return self._content
