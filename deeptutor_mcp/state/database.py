"""Opens and migrates the SQLite files in the state folder, which all processes share."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import keep_owner, make_private_folder

BUSY_SECONDS = 10

_CREATING = threading.Lock()


class StorageError(SetupError):
    """The file cannot be read or written just now."""


@contextmanager
def storage_errors(name: str, path: Path | None) -> Iterator[None]:
    """Turn any failure to use a database into a StorageError. `name` says which database it is."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"Cannot use {name} {path}: {error}.") from error
    except StorageError:
        raise
    except SetupError as error:
        raise StorageError(f"Cannot use {name}: {error}") from error


def connect(path: Path | None) -> sqlite3.Connection:
    """Connect to a private file, which is made if need be. With no path, the database is empty and in memory."""
    # No other thread may connect meanwhile: closing the new file's descriptor would drop that thread's SQLite locks.
    with _CREATING:
        if path and not path.exists():
            make_private_folder(path.parent)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            keep_owner(path, like=path.parent)
    return sqlite3.connect(
        path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, cached_statements=256
    )


@contextmanager
def connection_to(path: Path | None, name: str) -> Iterator[sqlite3.Connection]:
    with storage_errors(name, path), closing(connect(path)) as db:
        yield db


def migrate(db: sqlite3.Connection, migrations: Mapping[str, str], path: Path) -> None:
    """Run the scripts that the database has not had yet, all or none. `user_version` counts the scripts run."""
    if version_of(db, len(migrations), path) == len(migrations):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        # The version is read again under the lock, because another process may have migrated meanwhile.
        for script in list(migrations.values())[version_of(db, len(migrations), path) :]:
            _run_script(db, script)
        db.execute(f"PRAGMA user_version = {len(migrations)}")


def version_of(db: sqlite3.Connection, newest: int, path: Path) -> int:
    """The number of migrations that the database has had. Raise if that is more than `newest`."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > newest:
        raise SetupError(f"{path} has format {version}, from a later release. Upgrade deeptutor-mcp.")
    return version


def _run_script(db: sqlite3.Connection, script: str) -> None:
    """Run a script within the open transaction, which `executescript` would commit first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
