"""The audit log of calls and their outcomes, and each client's last use. Neither holds a learner's text."""

import contextlib
import json
import logging
import math
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from cachetools import TTLCache
from filelock import FileLock, Timeout
from pydantic import AwareDatetime, BaseModel, ValidationError

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import keep_owner, make_private_folder
from deeptutor_mcp.state.records import StateRecord, delete_record, record_path

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 4 * 1024 * 1024

# A client's last use is written at most this often, to spare a Raspberry Pi's memory card.
RECORD_SECONDS = 60
# What a sign-in event has in the audit log in place of a tool's name.
SIGN_IN = "(sign-in)"
# A flood of refusals must not push the record of calls out of the log.
QUIET_SECONDS = 600
MAX_QUIET_CAUSES = 4096


class AuditEntry(BaseModel):
    time: AwareDatetime
    client: str
    tool: str
    write: bool
    targets: dict[str, str]
    outcome: str
    ms: int
    # For a refused sign-in or an ended grant.
    cause: str | None = None


class AuditLog:
    """One JSON object a line, in a current file and the one before. Several processes may append at once."""

    def __init__(self, state_dir: Path) -> None:
        self._current = state_dir / "audit.log"
        self._previous = state_dir / "audit.previous.log"
        self._failing = False

    def add(
        self, *, client: str, tool: str, write: bool, targets: dict[str, str], outcome: str, ms: int, cause: str = ""
    ) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = {"time": time, "client": client, "tool": tool, "write": write, "targets": targets}
        entry |= {"outcome": outcome, "ms": ms}
        if cause:
            entry["cause"] = cause
        try:
            self._append(json.dumps(entry).encode() + b"\n")
            self._failing = False
        except (OSError, SetupError) as error:
            # A full disk must not stop the learner from studying.
            if not self._failing:
                logger.error("Calls are going unrecorded: the audit log cannot be written (%s).", error)
            self._failing = True

    def entries(self) -> Iterator[AuditEntry]:
        """Every entry, oldest first. A line that a crash cut short is passed over."""
        for path in (self._previous, self._current):
            try:
                lines = path.read_bytes().splitlines()
            except FileNotFoundError:
                continue
            except OSError as error:
                raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
            for line in lines:
                with contextlib.suppress(ValidationError):
                    yield AuditEntry.model_validate_json(line)

    def _append(self, line: bytes) -> None:
        """Append the line, and begin a new file if that makes the current one too large."""
        make_private_folder(self._current.parent)
        descriptor = os.open(self._current, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, line)
            size = os.fstat(descriptor).st_size
        finally:
            os.close(descriptor)
        is_new_file = size == len(line)
        if is_new_file:
            keep_owner(self._current, like=self._current.parent)
        elif size > MAX_FILE_BYTES:
            with contextlib.suppress(Timeout), FileLock(self._current.with_suffix(".lock"), timeout=0):
                if self._current.stat().st_size > MAX_FILE_BYTES:
                    self._current.replace(self._previous)


class SignInEvents:
    """Writes to the audit log and the service's log why a client was refused or lost an OAuth connection."""

    def __init__(self, state_dir: Path) -> None:
        self._audit = AuditLog(state_dir)
        self._recent: TTLCache[tuple[str, str], None] = TTLCache(MAX_QUIET_CAUSES, QUIET_SECONDS)

    def refused(self, client: str, cause: str, detail: str = "") -> None:
        """Log a refusal, at most once in QUIET_SECONDS for each client and cause.

        Text that a sender can vary belongs in `detail`, which does not make a refusal count as new.
        """
        if (client, cause) not in self._recent:
            self._recent[client, cause] = None
            self.record(client, "REFUSED", f"{cause} {detail}".strip())

    def record(self, client: str, outcome: str, cause: str, **targets: str) -> None:
        logger.warning("Client %s: %s", client, cause)
        self._audit.add(client=client, tool=SIGN_IN, write=False, targets=targets, outcome=outcome, ms=0, cause=cause)


class LastUse(StateRecord):
    time: AwareDatetime
    client_id: str | None = None


class Usage:
    """When each client was last seen. This is kept apart from its credential, which the service never writes."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "usage"
        self._recorded: TTLCache[str, str | None] = TTLCache(math.inf, RECORD_SECONDS)

    def record(self, name: str, client_id: str | None) -> None:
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
