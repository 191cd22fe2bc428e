"""What became of each file that was added."""

from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.table import Table

MAX_RECEIPTS = 50

FileReceipt = dict[str, Any]


@dataclass
class _Stored:
    id: str
    # The hash of the upload link that it came by.
    link: str | None
    body: FileReceipt


_RECEIPTS = Table("receipts", _Stored)


def save_receipt(book: Book, link: str | None, receipt: FileReceipt) -> None:
    _RECEIPTS.save(book, _Stored(receipt["id"], link, receipt))
    oldest = f"SELECT rowid FROM receipts WHERE learner = :learner ORDER BY rowid DESC LIMIT -1 OFFSET {MAX_RECEIPTS}"
    _RECEIPTS.delete(book, f"rowid IN ({oldest})")


def latest_receipts(
    book: Book, *, link: str | None = None, only: str | None = None, most: int = -1
) -> list[FileReceipt]:
    condition = "(:link IS NULL OR link = :link) AND id = coalesce(:only, id)"
    found = _RECEIPTS.where(book, condition, "ORDER BY rowid DESC LIMIT :most", link=link, only=only, most=most)
    return [each.body for each in found]


def remove_receipt(book: Book, import_id: str) -> bool:
    """Whether there was one."""
    book.run("DELETE FROM shared_cards WHERE learner = :learner AND import_id = :id", id=import_id)
    return bool(_RECEIPTS.delete(book, "id = :id", id=import_id))


def note_shared_card(book: Book, key: str, import_id: str) -> None:
    """The import found this card already there, brought by an earlier one."""
    book.run("REPLACE INTO shared_cards VALUES (:learner, :key, :id)", key=key, id=import_id)


def later_import_of(book: Book, key: str) -> str | None:
    """The import whose card it becomes if its own is undone."""
    import_id: str | None = book.value(
        "SELECT import_id FROM shared_cards WHERE learner = :learner AND key = :key", key=key
    )
    return import_id
