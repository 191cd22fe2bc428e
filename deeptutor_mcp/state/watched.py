"""A file that is parsed again whenever it changes, so that edits apply on the next request."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from deeptutor_mcp.errors import SetupError

logger = logging.getLogger(__name__)

Content = TypeVar("Content")

# File times are coarse and inodes are reused, so two quick changes can look like one.
_SETTLE_SECONDS = 0.05


class WatchedFile(Generic[Content]):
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
