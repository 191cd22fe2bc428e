"""The queue of work for DeepTutor, which gets a copy of the ledger's rows.

A change is either a changed row, which a trigger has queued, or an errand: a job that needs DeepTutor to be done.
A "write" is one tool call's changes. A "bulk" write, such as an import, is sent after the smaller ones.
"""

import json
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, get_args

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import AMONG, Table, as_list

# The rows of which DeepTutor gets a copy. `practice` is a session day that has no debrief yet.
CopiedKind = Literal["item", "subject", "record", "transcript", "practice"]
# Work that needs something which only DeepTutor has: its grader, its mastery paths, or an earlier release's data.
ErrandKind = Literal["grade", "void", "find_points", "upgrade"]

ERRANDS: tuple[ErrandKind, ...] = get_args(ErrandKind)
FIRST_REST_SECONDS = 1
LONGEST_REST_SECONDS = 60
# Practice is put off until the learner pauses, so nobody waits for it and it is not listed as undelivered.
_IS_NOT_PRACTICE = "kind != 'practice'"


@dataclass
class Change:
    """A row whose copy in DeepTutor must be updated or deleted, or else an errand."""

    kind: Literal[CopiedKind, ErrandKind]
    # The row's key in its own table.
    key: Any
    # The id by which the row's copy is found in DeepTutor, even after the row was erased. For grading, the check's id.
    name: str
    subject_id: str
    details: dict[str, Any]
    write_id: str
    client: str
    tool: str
    at: float
    is_bulk: bool
    attempts: int
    tried_at: float
    # A failed change stays until the owner retries or discards it.
    has_failed: bool
    reason: str
    number: int

    @property
    def is_resting(self) -> bool:
        """Whether it is too soon to try again. The first retry comes at once, and each rest then doubles."""
        rest = min(FIRST_REST_SECONDS * 2.0 ** (self.attempts - 2), LONGEST_REST_SECONDS)
        return self.attempts > 1 and abs(time.time() - self.tried_at) < rest


@dataclass(frozen=True)
class UndeliveredWrite:
    """A call of which some changes have not reached DeepTutor."""

    id: str
    at: float
    client: str
    tool: str
    has_failed: bool
    reason: str


CHANGES = Table("changes", Change, key=("number",), is_numbered=True)


def add_errand(ledger: Transaction, kind: ErrandKind, key: object, name: str = "", **details: object) -> None:
    """Add an errand, in place of any that waits under the same kind and key."""
    ledger.run(
        "REPLACE INTO changes (kind, key, name, subject_id, details) VALUES (:kind, :key, :name, '', :details)",
        kind=kind,
        key=key,
        name=name,
        details=json.dumps(details),
    )


def mark_changed(ledger: Transaction, kind: CopiedKind, key: object, name: str, subject_id: str) -> None:
    """Have a row sent again although it has not changed."""
    statement = "INSERT INTO changed VALUES (:kind, :key, :name, :subject)"
    ledger.run(statement, kind=kind, key=key, name=name, subject=subject_id)


def ready_changes(ledger: Transaction, *, is_bulk: bool, most: int) -> list[Change]:
    """The oldest changed rows that can be sent now."""
    condition = "has_failed = 0 AND is_bulk = :is_bulk AND +kind IN ('item', 'subject', 'record', 'transcript')"
    waiting = CHANGES.each(ledger, condition, "ORDER BY number", is_bulk=is_bulk)
    return list(islice((change for change in waiting if not change.is_resting), most))


def waiting_errands(ledger: Transaction, kinds: Collection[str] = ERRANDS) -> list[Change]:
    return CHANGES.where(ledger, f"kind IN {AMONG} AND +has_failed = 0", "ORDER BY +number", among=as_list(kinds))


def practice_changes(ledger: Transaction) -> list[Change]:
    return CHANGES.where(ledger, "kind = 'practice'")


def has_waiting_changes(ledger: Transaction) -> bool:
    """Whether anything but practice waits, be it ready or resting after a failure."""
    return bool(ledger.value(f"SELECT 1 FROM changes WHERE has_failed = 0 AND {_IS_NOT_PRACTICE} LIMIT 1"))


def has_change(ledger: Transaction, kind: CopiedKind, key: object) -> bool:
    return bool(ledger.value("SELECT 1 FROM changes WHERE kind = :kind AND key = :key", kind=kind, key=key))


def changes_of_write(ledger: Transaction, write_id: str) -> list[Change]:
    return CHANGES.where(ledger, f"write_id = :id AND {_IS_NOT_PRACTICE}", "ORDER BY number", id=write_id)


def is_being_graded(ledger: Transaction, check_id: str) -> bool:
    return any(errand.name == check_id for errand in waiting_errands(ledger, ("grade", "void")))


@contextmanager
def without_sending(ledger: Transaction) -> Iterator[None]:
    """Keep what is saved meanwhile off the queue, because it was read from DeepTutor."""
    last_number = ledger.value("SELECT coalesce(max(number), 0) FROM changes")
    yield
    CHANGES.delete(ledger, "number > :number", number=last_number)


def drop_changes(ledger: Transaction, changes: Iterable[Change]) -> None:
    """Take these changes off the queue. A row that has changed again has a new change, which stays."""
    CHANGES.delete(ledger, f"number IN {AMONG}", among=as_list(change.number for change in changes))


def save_attempt(ledger: Transaction, change: Change) -> None:
    """Save how an attempt went. A change that the owner has just discarded does not come back."""
    CHANGES.update(ledger, change, ("attempts", "tried_at", "has_failed", "reason"))


def undelivered_writes(ledger: Transaction, *, with_bulk: bool = True) -> list[UndeliveredWrite]:
    """The writes that are still queued, oldest first. Without `with_bulk`, a bulk write counts only if it failed."""
    waiting = "has_failed = 0" if with_bulk else "has_failed = 0 AND is_bulk = 0"
    rows = ledger.run(
        "SELECT write_id, min(at), client, tool, max(has_failed), max(reason) FROM ("
        f"SELECT * FROM changes WHERE {waiting} AND {_IS_NOT_PRACTICE} "
        "UNION ALL SELECT * FROM changes WHERE has_failed = 1"
        ") GROUP BY write_id ORDER BY min(number)"
    )
    return [UndeliveredWrite(*row) for row in rows]


def retry_write(ledger: Transaction, write_id: str) -> None:
    ledger.run("UPDATE changes SET has_failed = 0, attempts = 0, reason = '' WHERE write_id = :id", id=write_id)


def discard_write(ledger: Transaction, write_id: str) -> None:
    """Stop trying to deliver a write.

    Its items are listed in `deliveries` first. DeepTutor may keep one that was erased here, and by that row a later
    import knows not to bring the item back.
    """
    ledger.run(
        "INSERT OR IGNORE INTO deliveries (kind, key, name, subject_id, stamp, is_adopted) "
        "SELECT kind, key, name, subject_id, 0, 0 FROM changes WHERE write_id = :id AND kind = 'item'",
        id=write_id,
    )
    CHANGES.delete(ledger, "write_id = :id", id=write_id)
