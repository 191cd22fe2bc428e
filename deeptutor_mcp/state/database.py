"""One SQLite file in the state folder, which all processes share."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import keep_owner, make_private_folder

BUSY_SECONDS = 10

_CREATING = threading.Lock()


class JournalError(SetupError):
    """The file cannot be read or written just now."""


class Database:
    """Each method is one transaction on a connection of its own, and may wait for the disk."""

    # What to call it in an error.
    name: ClassVar[str]
    format: ClassVar[int]
    tables: ClassVar[str]
    synchronous: ClassVar[str] = "EXTRA"

    def __init__(self, path: Path) -> None:
        self.path = path

    def _read(self, query: str, *values: object) -> list[Any]:
        """The rows. Reading never creates the file."""
        if not os.access(self.path, os.F_OK):
            return []
        with self._connection() as db:
            return db.execute(query, values).fetchall() if self._format_of(db) else []

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as db:
            # With a rollback journal and not WAL, no second file keeps a copy of what was erased.
            db.executescript(f"PRAGMA secure_delete = ON; PRAGMA synchronous = {self.synchronous};")
            if not self._format_of(db):
                db.executescript(f"BEGIN IMMEDIATE; {self.tables} PRAGMA user_version = {self.format}; COMMIT;")
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            # Closing any descriptor of the file would drop the locks that another thread's connection holds.
            with _CREATING:
                if not self.path.exists():
                    make_private_folder(self.path.parent)
                    os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
                    keep_owner(self.path, like=self.path.parent)
            with closing(sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None)) as db:
                yield db
        except (OSError, sqlite3.Error) as error:
            raise JournalError(f"Cannot use {self.name} {self.path}: {error}.") from error
        except SetupError as error:
            raise JournalError(str(error)) from error

    def _format_of(self, db: sqlite3.Connection) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > self.format:
            raise SetupError(f"{self.path} has format {version}, from a later release. Upgrade deeptutor-mcp.")
        return version
