"""Whose ledger it is: one learner for each DeepTutor, user and workspace."""

import json
import secrets
import sqlite3
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ledger.database import Book

# Up to this many, DeepTutor lists the whole Question Bank at once, so each call can look at it.
SMALL_BANK = 200


@dataclass
class Learner:
    scope: str
    # The stored account that background work signs in with. None is the owner.
    account: str | None = None
    # DeepTutor's id for a named account's user. A name can be given to someone else.
    user_id: str | None = None
    calendar: str = str(Calendar())
    # As the learner has set it. It comes before each client's.
    timezone: str | None = None
    # Tells what this ledger wrote to DeepTutor from what another installation did.
    author: str = field(default_factory=lambda: secrets.token_hex(4))
    # The address and owner's user name at which DeepTutor has our copy.
    target: str | None = None
    # The settings now name a DeepTutor that has none of it, and the owner has not said that this is meant.
    is_held: bool = False
    # DeepTutor bars this user from notebooks and imported chats.
    is_barred: bool = False
    # The first pull has ended, so counts are whole.
    is_pulled: bool = False
    # The number of entries that DeepTutor last said it has.
    bank_size: int = 0
    # When all of them were last read, and how long that took.
    scanned_at: float = 0
    scan_seconds: float = 0
    # DeepTutor's counts as they should be if nothing has been done there since. See `sync/signs.py`.
    signs: dict[str, int] = field(default_factory=dict)
    # When DeepTutor was last found to have lost data. It has given out some ids a second time since.
    resent_at: float = 0
    id: int = 0

    @property
    def has_small_bank(self) -> bool:
        return self.bank_size <= SMALL_BANK


_FIELDS = [each.name for each in fields(Learner)]


def all_learners(db: sqlite3.Connection, condition: str = "true", *values: object) -> list[Learner]:
    rows = db.execute(f"SELECT {', '.join(_FIELDS)} FROM learners WHERE {condition}", values)
    stored = [dict(zip(_FIELDS, row, strict=True)) for row in rows]
    return [Learner(**each | {"signs": json.loads(each["signs"])}) for each in stored]


def learner_in(db: sqlite3.Connection, scope: str) -> Learner | None:
    return next(iter(all_learners(db, "scope = ?", scope)), None)


def ensure_learner(db: sqlite3.Connection, scope: str) -> Learner:
    if learner := learner_in(db, scope):
        return learner
    learner = Learner(scope)
    cells = _as_cells(asdict(learner) | {"id": None})
    insert = f"INSERT INTO learners ({', '.join(cells)}) VALUES ({', '.join(f':{name}' for name in cells)})"
    learner.id = db.execute(insert, cells).lastrowid or 0
    return learner


def learner_of(book: Book) -> Learner:
    """The learner's row. With no ledger yet, an empty one."""
    return next(iter(all_learners(book.db, "id = ?", book.learner)), None) or Learner("")


def change_learner(book: Book, **changes: Any) -> None:
    assignments = ", ".join(f"{name} = :{name}" for name in changes)
    book.run(f"UPDATE learners SET {assignments} WHERE id = :learner", **_as_cells(changes))


def _as_cells(values: dict[str, Any]) -> dict[str, Any]:
    return {name: json.dumps(value) if isinstance(value, dict) else value for name, value in values.items()}


def calendar_of(book: Book) -> Calendar:
    """That of the learner's latest write, for work that no call is behind."""
    return Calendar.parse(learner_of(book).calendar)
