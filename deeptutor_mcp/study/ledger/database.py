"""One learner's ledger: its file, and a transaction on that file."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import path_exists
from deeptutor_mcp.state.database import connect, migrate, storage_errors
from deeptutor_mcp.study.ids import new_write_id
from deeptutor_mcp.study.ledger.schema import MIGRATIONS

Value = TypeVar("Value")

# A write that changes more rows than this is marked `is_bulk`, and is sent to DeepTutor after the smaller writes.
MOST_CHANGES_IN_A_LESSON = 200
# With 16 MB of pages in memory, a large import writes most of them once. The size limit shrinks the log afterwards.
# A statement that fires a trigger keeps a journal of its own, which would otherwise go to a file for every row.
_SETTINGS = """
PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 4194304; PRAGMA cache_spill = 4000;
PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
"""


@dataclass(frozen=True)
class Write:
    """The call or background job that a transaction's changes come from, as the owner's `writes` command lists it."""

    client: str = "deeptutor-mcp"
    tool: str = "background"
    at: float = field(default_factory=lambda: time.time())
    id: str = field(default_factory=new_write_id)


class Transaction:
    def __init__(self, db: sqlite3.Connection, write: Write | None = None) -> None:
        """With no `write`, the transaction only reads."""
        self.db = db
        self.write = write
        # Set this after erasing the learner's text for good, so that no copy stays in SQLite's log.
        self.must_leave_no_trace = False

    def run(self, statement: str, **values: object) -> sqlite3.Cursor:
        return self.db.execute(statement, values)

    def value(self, query: str, **values: object) -> Any:
        """The first cell of the first row, or None if there is no row."""
        row = self.db.execute(query, values).fetchone()
        return row and row[0]

    def column(self, query: str, **values: object) -> list[Any]:
        return [row[0] for row in self.db.execute(query, values)]


class LedgerFile:
    """Every process that shares the state folder shares this file. Connections stay open between transactions."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle_connections: list[sqlite3.Connection] = []
        self._inode: int | None = None
        # The inode of the file in which SQLite last met damage.
        self._damaged_inode: int | None = None
        self._pool_lock = threading.Lock()
        # Writers of this process queue here, and not in SQLite, which would make each of them poll in a thread.
        self._turn_to_write = asyncio.Lock()

    async def read(self, work: Callable[[Transaction], Value]) -> Value:
        def in_a_transaction() -> Value:
            with self.reading() as ledger:
                return work(ledger)

        return await asyncio.to_thread(in_a_transaction)

    async def write(
        self, work: Callable[[Transaction], Value], write: Write | None = None, *, is_durable: bool = False
    ) -> Value:
        def in_a_transaction() -> Value:
            with self.writing(write, is_durable=is_durable) as ledger:
                return work(ledger)

        async with self._turn_to_write:
            return await asyncio.to_thread(in_a_transaction)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """Read without creating the file. Until there is a file, the ledger is empty."""
        if not self.exists():
            with closing(connect(None)) as db:
                migrate(db, MIGRATIONS, self.path)
                yield Transaction(db)
            return
        with self._connection() as db, db:
            db.execute("BEGIN")
            yield Transaction(db)

    @contextmanager
    def writing(self, write: Write | None = None, *, is_durable: bool = True) -> Iterator[Transaction]:
        """Save all of the changes, or none. Without `is_durable` this is faster, but a power cut may undo it."""
        write = write or Write()
        with self._connection() as db:
            ledger = Transaction(db, write)
            db.execute("PRAGMA synchronous = FULL" if is_durable else "PRAGMA synchronous = NORMAL")
            with db:
                db.execute("BEGIN IMMEDIATE")
                last_change = ledger.value("SELECT coalesce(max(number), 0) FROM changes")
                yield ledger
                _sign_changes(ledger, write, last_change)
            if ledger.must_leave_no_trace:
                # The changes are saved by now, so a failure here must not be reported as "nothing was saved".
                with suppress(sqlite3.Error):
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def exists(self) -> bool:
        return path_exists(self.path)

    def has_shown_damage(self) -> bool:
        """Whether a transaction has failed because this very file is damaged. Asking reads none of the file."""
        with suppress(OSError):
            return self.path.stat().st_ino == self._damaged_inode
        return False

    def version(self) -> tuple[int, int] | None:
        """A value that differs after any process has written. Getting it costs no transaction."""
        try:
            return self.path.stat().st_ino, Path(f"{self.path}-wal").stat().st_mtime_ns
        except OSError:
            return None

    def check(self) -> None:
        """Raise if the file is damaged, or could not be written. This changes nothing."""
        with self.writing() as ledger:
            verdict = ledger.value("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise SetupError(f"{self.path} is damaged: {verdict.splitlines()[-1]}.")

    def close(self) -> None:
        while self._idle_connections:
            self._idle_connections.pop().close()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with storage_errors("the ledger", self.path), self._noting_damage():
            db, inode = self._take_connection()
            try:
                yield db
            finally:
                with self._pool_lock:
                    if inode == self._inode:
                        self._idle_connections.append(db)
                    else:
                        db.close()

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            # An error that Python's own module raises has no name.
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                self._damaged_inode = self.path.stat().st_ino
            raise

    def _take_connection(self) -> tuple[sqlite3.Connection, int | None]:
        """An idle connection or a new one, and the inode of the file that it has open."""
        with self._pool_lock:
            if not self.exists() or self.path.stat().st_ino != self._inode:
                # The file was moved away or replaced. An old connection would go on writing to the old file.
                self.close()
                self._inode = None
            if self._idle_connections:
                return self._idle_connections.pop(), self._inode
            db = connect(self.path)
            try:
                db.executescript(_SETTINGS)
                migrate(db, MIGRATIONS, self.path)
                self._inode = self.path.stat().st_ino
            except BaseException:
                db.close()
                raise
            return db, self._inode


def _sign_changes(ledger: Transaction, write: Write, after: int) -> None:
    """Label the new rows in `changes`, the queue for DeepTutor, with their write. The triggers that add them cannot."""
    ledger.run(
        "UPDATE changes SET write_id = :id, client = :client, tool = :tool, at = :at, "
        "is_bulk = (SELECT count(*) FROM changes WHERE number > :after) > :most "
        "WHERE number > :after AND write_id = ''",
        id=write.id,
        client=write.client,
        tool=write.tool,
        at=write.at,
        after=after,
        most=MOST_CHANGES_IN_A_LESSON,
    )
