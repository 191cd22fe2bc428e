"""The journal: study writes that are accepted and not yet delivered, and open sessions. All processes share it.

This is stored user data: a change of schema raises FORMAT and migrates.
"""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from deeptutor_mcp.state.database import Database

FORMAT = 1
# For each account and workspace, waiting and failed together.
MAX_WRITES = 500
MAX_SESSIONS = 200

_TABLES = """
CREATE TABLE IF NOT EXISTS writes (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    at REAL NOT NULL,
    client TEXT NOT NULL,
    tool TEXT NOT NULL,
    payload TEXT NOT NULL,
    state TEXT NOT NULL,
    waiter INTEGER,
    outcome TEXT,
    target TEXT
);
CREATE TABLE IF NOT EXISTS sessions (
    scope TEXT NOT NULL,
    client TEXT NOT NULL,
    id TEXT NOT NULL,
    subject TEXT,
    subject_id TEXT,
    started INTEGER NOT NULL,
    used_at REAL NOT NULL,
    is_settled INTEGER NOT NULL,
    is_open INTEGER NOT NULL,
    last_finish TEXT NOT NULL,
    PRIMARY KEY (scope, client, id)
);
CREATE TABLE IF NOT EXISTS latest_writes (
    scope TEXT NOT NULL,
    target TEXT NOT NULL,
    id TEXT NOT NULL,
    subject_id TEXT NOT NULL,
    PRIMARY KEY (scope, target)
);
"""
_WRITE_COLUMNS = "scope, id, at, client, tool, state, waiter, outcome, target"
_SESSION_COLUMNS = "client, id, subject, subject_id, started, used_at, is_settled, is_open, last_finish"


class QueueFullError(Exception):
    pass


class State(StrEnum):
    WAITING = "waiting"
    # Kept until the owner retries or discards it.
    FAILED = "failed"
    # Only its receipt is left, for the call in another process that waits for it.
    DELIVERED = "delivered"


@dataclass(frozen=True)
class Write:
    # The DeepTutor, user and workspace whose queue it is in.
    scope: str
    id: str
    # When it happened.
    at: float
    client: str
    tool: str
    state: str = State.WAITING
    # The id of the process in which a call still waits for it.
    waiter: int | None = None
    # As JSON, the receipt or the error.
    outcome: str | None = None
    # As JSON, the address and sign-in that it was meant for. None if any will do.
    target: str | None = None

    @property
    def reason(self) -> str:
        """Why it failed."""
        return str(json.loads(self.outcome or "{}").get("error", {}).get("message", ""))


@dataclass(frozen=True)
class OpenSession:
    client: str
    id: str
    subject: str | None
    subject_id: str | None
    # Its place in the order of starts, which no clock can upset. 0 if it was never started.
    started: int
    used_at: float
    # Its subject was named, or something was saved under it.
    is_settled: bool
    is_open: bool
    # A hash of its last finish's words, by which a repeat with no id is known.
    last_finish: str = ""


def address_of(base_url: str) -> str:
    """As a write's target names it."""
    return base_url.replace("//localhost", "//127.0.0.1")


def journal_path(state_dir: Path) -> Path:
    return state_dir / "journal.sqlite3"


class Journal(Database):
    name, format, tables = "the journal", FORMAT, _TABLES

    def __init__(self, state_dir: Path) -> None:
        super().__init__(journal_path(state_dir))

    def add(self, write: Write, payload: dict[str, Any]) -> None:
        self.add_all([(write, payload)])

    def add_all(self, writes: Sequence[tuple[Write, dict[str, Any]]]) -> None:
        """All of them or none. They are of one scope."""
        with self._transaction() as db:
            waiting = db.execute("SELECT count(*) FROM writes WHERE scope = ?", (writes[0][0].scope,)).fetchone()[0]
            if waiting + len(writes) > MAX_WRITES:
                raise QueueFullError
            db.executemany(
                f"INSERT INTO writes ({_WRITE_COLUMNS}, payload) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                ((*astuple(write), json.dumps(payload)) for write, payload in writes),
            )

    def writes(self, scope: str | None = None) -> list[Write]:
        """The writes of one scope or of all, oldest first."""
        query = f"SELECT {_WRITE_COLUMNS} FROM writes WHERE scope = coalesce(?, scope) ORDER BY number"
        return [Write(*row) for row in self._read(query, scope)]

    def payload_of(self, write_id: str) -> dict[str, Any] | None:
        rows = self._read("SELECT payload FROM writes WHERE id = ?", write_id)
        return json.loads(rows[0][0]) if rows else None

    def fail(self, write_id: str, error: dict[str, Any]) -> None:
        with self._transaction() as db:
            db.execute(
                "UPDATE writes SET state = ?, outcome = ? WHERE id = ?", (State.FAILED, json.dumps(error), write_id)
            )

    def leave_receipt(self, write_id: str, receipt: dict[str, Any]) -> None:
        """Erase a delivered write, but for its receipt if a call still waits for that."""
        with self._transaction() as db:
            db.execute("DELETE FROM writes WHERE id = ? AND waiter IS NULL", (write_id,))
            db.execute(
                "UPDATE writes SET state = ?, outcome = ?, payload = '{}' WHERE id = ?",
                (State.DELIVERED, json.dumps(receipt), write_id),
            )

    def stop_waiting(self, write_id: str) -> Write | None:
        """Take the write out if it has ended, and return it. Otherwise note that no call waits for it any more."""
        with self._transaction() as db:
            query = f"SELECT {_WRITE_COLUMNS} FROM writes WHERE id = ? AND state != ?"
            if row := db.execute(query, (write_id, State.WAITING)).fetchone():
                db.execute("DELETE FROM writes WHERE id = ?", (write_id,))
                return Write(*row)
            db.execute("UPDATE writes SET waiter = NULL WHERE id = ?", (write_id,))
        return None

    def retry(self, write_id: str) -> None:
        with self._transaction() as db:
            db.execute(
                "UPDATE writes SET state = ?, outcome = NULL, waiter = NULL, target = NULL WHERE id = ? AND state != ?",
                (State.WAITING, write_id, State.DELIVERED),
            )

    def readdress(self, old_url: str, new_url: str) -> None:
        """For a DeepTutor that has moved with its data."""
        if self.writes():
            with self._transaction() as db:
                old, new = (json.dumps(address_of(url)) for url in (old_url, new_url))
                db.execute("UPDATE writes SET target = replace(target, ?, ?)", (old, new))

    def remove(self, *write_ids: str) -> None:
        with self._transaction() as db:
            db.executemany("DELETE FROM writes WHERE id = ?", [(each,) for each in write_ids])

    def sessions(self, scope: str) -> list[OpenSession]:
        rows = self._read(f"SELECT {_SESSION_COLUMNS} FROM sessions WHERE scope = ?", scope)
        return [OpenSession(*row) for row in rows]

    def save_session(self, scope: str, session: OpenSession) -> None:
        with self._transaction() as db:
            db.execute(
                f"REPLACE INTO sessions (scope, {_SESSION_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (scope, *astuple(session)),
            )
            db.execute(
                "DELETE FROM sessions WHERE rowid IN "
                "(SELECT rowid FROM sessions WHERE scope = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (scope, MAX_SESSIONS),
            )

    def latest_write(self, scope: str) -> tuple[str, str] | None:
        """The id of the scope's last delivered write, and of its subject."""
        rows = self._read("SELECT id, subject_id FROM latest_writes WHERE scope = ? ORDER BY rowid DESC", scope)
        return rows[0] if rows else None

    def save_latest_write(self, scope: str, target: str, write_id: str, subject_id: str) -> None:
        with self._transaction() as db:
            db.execute("REPLACE INTO latest_writes VALUES (?, ?, ?, ?)", (scope, target, write_id, subject_id))

    def has_reached(self, target: str) -> bool:
        """Whether any write was ever delivered there."""
        return bool(self._read("SELECT 1 FROM latest_writes WHERE target = ?", target))
