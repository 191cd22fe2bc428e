"""What the latest edits replaced. A client that has lost a reply sends the edit again, and is told the same."""

import json
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.study.ledger.database import Book

EDIT_REPEAT_SECONDS = 3600


@dataclass(frozen=True)
class Edit:
    # The earlier values, by field.
    replaced: dict[str, Any]
    # Zero unless the edit was of one card or mistake.
    item_id: int = 0


def save_edit(book: Book, call: str, edit: Edit, now: float) -> None:
    """Store an edit under the digest of its call. The column `call` holds that digest, and then the values as JSON."""
    book.run(
        "DELETE FROM edits WHERE learner = :learner AND (abs(at - :now) >= :limit OR call GLOB :call || ' *')",
        call=call,
        now=now,
        limit=EDIT_REPEAT_SECONDS,
    )
    text = f"{call} {json.dumps(edit.replaced)}"
    book.run("INSERT INTO edits VALUES (:learner, :text, :item, :now)", text=text, item=edit.item_id, now=now)


def recent_edit(book: Book, call: str, now: float) -> Edit | None:
    row = book.run(
        "SELECT call, item_id FROM edits WHERE learner = :learner AND abs(at - :now) < :limit "
        "AND call GLOB :call || ' *'",
        call=call,
        now=now,
        limit=EDIT_REPEAT_SECONDS,
    ).fetchone()
    if row is None:
        return None
    return Edit(json.loads(row[0].removeprefix(call)), row[1])


def erase_edits(book: Book) -> None:
    """Erase all of the learner's edits, so that no earlier text outlives what it belonged to."""
    book.run("DELETE FROM edits WHERE learner = :learner")
