"""Copies one file while its program may be writing to it."""

import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

ATTEMPTS = 5
BUSY_SECONDS = 60
# The endings of SQLite's helper files. Their content goes into the copy of the database, so they need no copy.
SIDECARS = ("-wal", "-shm", "-journal")


def copy_whole(source: Path, target: Path) -> str | None:
    """Copy the file as it was at one moment, and return None.

    If no consistent copy can be had, copy the file anyway and return the problem, worded to follow the file's name.
    """
    with source.open("rb") as file:
        is_database = file.read(16) == b"SQLite format 3\0"
    if not is_database:
        return _copy_between_writes(source, target)
    try:
        _copy_database(f"{source.absolute().as_uri()}?mode=ro", target)
    except sqlite3.Error:
        return _copy_database_by_its_files(source, target)
    return None


def _copy_database(source_uri: str, target: Path) -> None:
    target.unlink(missing_ok=True)
    with (
        closing(sqlite3.connect(source_uri, uri=True, timeout=BUSY_SECONDS)) as live,
        closing(sqlite3.connect(target)) as copy,
    ):
        # Taking the read lock first gives up after BUSY_SECONDS. `backup` alone would wait for a writer for ever.
        live.execute("BEGIN")
        live.execute("SELECT count(*) FROM sqlite_master")
        live.backup(copy)


def _copy_database_by_its_files(source: Path, target: Path) -> str | None:
    """Copy the database with its log, and open it elsewhere. On a full disk, SQLite cannot open it in place."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        endings = [ending for ending in ("", "-wal", "-journal") if Path(f"{source}{ending}").exists()]
        problems = [_copy_between_writes(Path(f"{source}{ending}"), Path(folder, f"db{ending}")) for ending in endings]
        try:
            _copy_database(Path(folder, "db").absolute().as_uri(), target)
        except sqlite3.Error as error:
            _copy_between_writes(source, target)
            return f"could not be read as a database ({error}), and was copied as it lay"
    return next(filter(None, problems), None)


def _copy_between_writes(source: Path, target: Path) -> str | None:
    """Copy the file again until it has not changed during a copy. Return None, or the problem if it kept changing."""
    for _ in range(ATTEMPTS):
        before = source.stat()
        shutil.copyfile(source, target)
        if _version(before) == _version(source.stat()):
            return None
        time.sleep(0.2)
    return "kept changing while it was copied"


def _version(stat: os.stat_result) -> tuple[int, ...]:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
