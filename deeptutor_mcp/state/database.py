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


class StorageError(SetupError):
    """The file cannot be read or written just now."""


@contextmanager
def connection_to(path: Path | None, name: str) -> Iterator[sqlite3.Connection]:
    """To a private file, made if need be, or with no path to an empty database. `name` is for errors."""
    try:
        # Closing any descriptor of the file would drop the locks that another thread's connection holds.
        with _CREATING:
            if path and not path.exists():
                make_private_folder(path.parent)
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
                keep_owner(path, like=path.parent)
        with closing(sqlite3.connect(path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None)) as db:
            yield db
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"Cannot use {name} {path}: {error}.") from error
    except StorageError:
        raise
    except SetupError as error:
        raise StorageError(str(error)) from error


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
        with connection_to(self.path, self.name) as db:
            return db.execute(query, values).fetchall() if self._format_of(db) else []

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with connection_to(self.path, self.name) as db:
            # With a rollback journal and not WAL, no second file keeps a copy of what was erased.
            db.executescript(f"PRAGMA secure_delete = ON; PRAGMA synchronous = {self.synchronous};")
            if not self._format_of(db):
                db.executescript(f"BEGIN IMMEDIATE; {self.tables} PRAGMA user_version = {self.format}; COMMIT;")
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db

    def _format_of(self, db: sqlite3.Connection) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > self.format:
            raise SetupError(f"{self.path} has format {version}, from a later release. Upgrade deeptutor-mcp.")
        return version
