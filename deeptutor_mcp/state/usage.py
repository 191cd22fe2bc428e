"""When each client was last seen. Kept apart from its credential, which the service never writes."""

import contextlib
import math
from datetime import UTC, datetime
from pathlib import Path

from cachetools import TTLCache
from pydantic import AwareDatetime

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.state.records import Record, delete_record, record_path

# Spares a Raspberry Pi's memory card a write for every request.
RECORD_SECONDS = 60


class LastUse(Record):
    time: AwareDatetime
    client_id: str | None = None


class Usage:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "usage"
        self._recorded: TTLCache[str, str | None] = TTLCache(math.inf, RECORD_SECONDS)

    def note(self, name: str, client_id: str | None) -> None:
        """Record that the client was seen now: at most once a minute, unless its client id has changed."""
        if name in self._recorded and client_id in (None, self._recorded.get(name)):
            return
        if client_id is None:
            before = self.last(name)
            client_id = before.client_id if before else None
        self._recorded[name] = client_id
        use = LastUse(time=datetime.now(UTC).replace(microsecond=0), client_id=client_id)
        with contextlib.suppress(SetupError):
            use.write(record_path(self._folder, name), durable=False)

    def last(self, name: str) -> LastUse | None:
        return LastUse.read_or_none(record_path(self._folder, name))

    def forget(self, name: str) -> None:
        delete_record(record_path(self._folder, name))
