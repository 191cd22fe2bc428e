"""The ledger's file, and one learner's part of it within a transaction."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.state.database import connection_to
from deeptutor_mcp.study.ledger.schema import MIGRATIONS

LEDGER_FILE = "ledger.sqlite3"


@dataclass(frozen=True)
class Origin:
    """The call, or the background work, that a change comes from. The owner sees it in `writes`."""

    write_id: str
    client: str
    tool: str
    at: float


@dataclass(frozen=True)
class Book:
    """One learner's rows, in an open transaction."""

    db: sqlite3.Connection
    learner: int
    origin: Origin | None = None

    def run(self, statement: str, **values: object) -> sqlite3.Cursor:
        """The statement may use `:learner`."""
        return self.db.execute(statement, {"learner": self.learner, **values})

    def value(self, query: str, **values: object) -> Any:
        row = self.run(query, **values).fetchone()
        return row and row[0]

    def column(self, query: str, **values: object) -> list[Any]:
        return [row[0] for row in self.run(query, **values)]


class Ledger:
    """Every process that shares the state folder shares this. Its methods wait for the disk."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / LEDGER_FILE

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Reading never creates the file: until there is one, it is empty."""
        with self._open(in_memory=not os.access(self.path, os.F_OK)) as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def writing(self, *, is_durable: bool = True) -> Iterator[sqlite3.Connection]:
        """All of it is saved, or none. What is not durable may be lost to a power cut just after it."""
        with self._open(in_memory=False) as db:
            # With a rollback journal and not WAL, no second file keeps a copy of what was erased. Without spilling, a
            # large import shuts readers out only while it commits.
            db.executescript(
                "PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA cache_spill = OFF; "
                f"PRAGMA synchronous = {'EXTRA' if is_durable else 'NORMAL'};"
            )
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db

    def check(self) -> None:
        """Raises if the file is damaged, or could not be written. It changes nothing."""
        if os.access(self.path, os.F_OK):
            with self.writing() as db:
                if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise SetupError(f"{self.path} is damaged: {verdict.splitlines()[-1]}.")

    @contextmanager
    def _open(self, *, in_memory: bool) -> Iterator[sqlite3.Connection]:
        with connection_to(None if in_memory else self.path, "the ledger") as db:
            if self._applied_to(db) < len(MIGRATIONS):
                self._migrate(db)
            yield db

    def _applied_to(self, db: sqlite3.Connection) -> int:
        applied: int = db.execute("PRAGMA user_version").fetchone()[0]
        if applied > len(MIGRATIONS):
            raise SetupError(f"{self.path} has format {applied}, from a later release. Upgrade deeptutor-mcp.")
        return applied

    def _migrate(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)")
            # Another process may have come first.
            for name in list(MIGRATIONS)[self._applied_to(db) :]:
                for statement in MIGRATIONS[name].split(";\n"):
                    db.execute(statement)
                db.execute("INSERT INTO migrations VALUES (?)", (name,))
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
