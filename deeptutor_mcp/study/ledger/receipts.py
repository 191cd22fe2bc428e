"""What became of each file that was added."""

from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.study.ledger.database import Transaction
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


def save_receipt(ledger: Transaction, link: str | None, receipt: FileReceipt) -> None:
    _RECEIPTS.save(ledger, _Stored(receipt["id"], link, receipt))
    oldest = f"SELECT rowid FROM receipts ORDER BY rowid DESC LIMIT -1 OFFSET {MAX_RECEIPTS}"
    _RECEIPTS.delete(ledger, f"rowid IN ({oldest})")


def latest_receipts(
    ledger: Transaction, *, link: str | None = None, only: str | None = None, most: int = -1
) -> list[FileReceipt]:
    condition = "(:link IS NULL OR link = :link) AND id = coalesce(:only, id)"
    found = _RECEIPTS.where(ledger, condition, "ORDER BY rowid DESC LIMIT :most", link=link, only=only, most=most)
    return [each.body for each in found]


def remove_receipt(ledger: Transaction, import_id: str) -> bool:
    """Whether there was one."""
    ledger.run("DELETE FROM shared_cards WHERE import_id = :id", id=import_id)
    return bool(_RECEIPTS.delete(ledger, "id = :id", id=import_id))


def save_shared_card(ledger: Transaction, item_id: str, import_id: str) -> None:
    """Remember that this import found the card already there, brought by an earlier import."""
    ledger.run("REPLACE INTO shared_cards VALUES (:item, :id)", item=item_id, id=import_id)


def later_import_of(ledger: Transaction, item_id: str) -> str | None:
    """The import that the card will belong to if its own import is undone."""
    import_id: str | None = ledger.value("SELECT import_id FROM shared_cards WHERE item_id = :item", item=item_id)
    return import_id
