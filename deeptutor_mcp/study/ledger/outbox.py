"""What DeepTutor has yet to be given. An operation is committed together with the change that it stands for."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.table import AMONG, Table, as_list

MOST_IN_A_PROMPT_CHANGE = 100

# Most name a row, and bring its copy into line with how the row is at the time of delivery.
OperationKind = Literal[
    "item",
    "review",
    "subject",
    "focus",
    "record",
    "practice",
    "transcript",
    "merge",
    "erase_item",
    "erase_record",
    "erase_transcript",
    "find_points",
    "grade",
    "void",
    "erase_subject",
    "earlier_write",
]


class Lane(IntEnum):
    # Its call waits for it.
    PROMPT = 0
    # It is put off until the learner pauses, because DeepTutor rewrites a whole notebook for it.
    AFTER_A_PAUSE = 1
    # An import, a merge or an upgrade, which must not hold up a lesson.
    BULK = 2
    # It may wait for a model, so it has a worker of its own.
    SLOW = 3


@dataclass
class Operation:
    kind: OperationKind
    # Operations with one target are delivered in order.
    target: str
    details: dict[str, Any] = field(default_factory=dict)
    lane: int = Lane.PROMPT
    write_id: str = ""
    client: str = ""
    tool: str = ""
    at: float = 0
    attempts: int = 0
    tried_at: float = 0
    # It is kept until the owner retries or discards it.
    has_failed: bool = False
    reason: str | None = None
    id: int = 0


@dataclass(frozen=True)
class UndeliveredWrite:
    """The operations that are left of one call."""

    learner: int
    id: str
    at: float
    client: str
    tool: str
    has_failed: bool
    reason: str


OPERATIONS = Table("outbox", Operation, key=("id",))


def item_target(key: str) -> str:
    return f"item {key}"


def subject_target(subject_id: str) -> str:
    return f"subject {subject_id}"


def enqueue(book: Book, kind: OperationKind, target: str, lane: Lane = Lane.PROMPT, **details: Any) -> None:
    origin = book.origin
    assert origin
    if lane is Lane.AFTER_A_PAUSE:
        OPERATIONS.delete(book, "target = :target AND lane = :lane", target=target, lane=lane)
    OPERATIONS.save(
        book, Operation(kind, target, details, lane, origin.write_id, origin.client, origin.tool, origin.at)
    )


def waiting(book: Book, lane: Lane) -> Iterator[Operation]:
    return OPERATIONS.each(book, "has_failed = 0 AND lane = :lane", "ORDER BY id", lane=lane)


def operations_on(book: Book, target: str) -> list[Operation]:
    return OPERATIONS.where(book, "target = :target", "ORDER BY id", target=target)


def lanes_left(book: Book, write_id: str) -> set[Lane]:
    """Where a write has operations that are not delivered, without those that are only put off."""
    lanes = book.column("SELECT DISTINCT lane FROM outbox WHERE learner = :learner AND write_id = :id", id=write_id)
    return set(map(Lane, lanes)) - {Lane.AFTER_A_PAUSE}


def lane_for(count: int) -> Lane:
    """For a change to so many items at once."""
    return Lane.PROMPT if count <= MOST_IN_A_PROMPT_CHANGE else Lane.BULK


def remove(book: Book, *operations: Operation) -> None:
    for operation in operations:
        OPERATIONS.delete(book, "id = :id", id=operation.id)


def note_tried(book: Book, operations: list[Operation], now: float) -> list[Operation]:
    """From now on, DeepTutor may have them."""
    ids = as_list(each.id for each in operations)
    book.run(f"UPDATE outbox SET tried_at = :now WHERE id IN {AMONG}", now=now, among=ids)
    return operations


def withdraw_untried(book: Book, target: str) -> bool:
    """Whether all that waits for the target is bulk work that was never tried. If so, it is removed."""
    operations = operations_on(book, target)
    is_untried = bool(operations) and all(each.lane == Lane.BULK and not each.tried_at for each in operations)
    if is_untried:
        remove(book, *operations)
    return is_untried


def note_failure(book: Book, operation: Operation) -> None:
    """Update the row in place. Saving it whole would bring back one that the owner just discarded."""
    book.run(
        "UPDATE outbox SET attempts = :attempts, tried_at = :tried_at, has_failed = :has_failed, reason = :reason "
        "WHERE id = :id",
        **{name: getattr(operation, name) for name in ("id", "attempts", "tried_at", "has_failed", "reason")},
    )


def undelivered_writes(db: sqlite3.Connection, learner: int, *, with_bulk: bool = True) -> list[UndeliveredWrite]:
    """Oldest first. What is only put off is left out."""
    lanes = [Lane.PROMPT, Lane.SLOW, *([Lane.BULK] if with_bulk else [])]
    waiting = f"SELECT * FROM outbox WHERE learner = :learner AND has_failed = 0 AND lane IN {AMONG}"
    failed = "SELECT * FROM outbox WHERE learner = :learner AND has_failed = 1"
    rows = db.execute(
        "SELECT learner, write_id, min(at), client, tool, max(has_failed), coalesce(max(reason), '') "
        f"FROM ({waiting} UNION ALL {failed}) GROUP BY write_id ORDER BY min(id)",
        {"learner": learner, "among": as_list(lanes)},
    )
    return [UndeliveredWrite(*row) for row in rows]


def learners_with_work(db: sqlite3.Connection) -> set[int]:
    exists = "SELECT 1 FROM outbox WHERE learner = learners.id AND has_failed = 0"
    return {learner for (learner,) in db.execute(f"SELECT id FROM learners WHERE EXISTS ({exists})")}


def retry(book: Book, write_id: str) -> None:
    book.run(
        "UPDATE outbox SET has_failed = 0, attempts = 0, reason = NULL WHERE learner = :learner AND write_id = :id",
        id=write_id,
    )


def discard(book: Book, write_id: str) -> None:
    OPERATIONS.delete(book, "write_id = :id", id=write_id)
