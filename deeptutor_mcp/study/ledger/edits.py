"""What the latest edits replaced. A client that has lost a reply sends the edit again, and is told the same."""

from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import Table

EDIT_REPEAT_SECONDS = 3600


@dataclass(frozen=True)
class Edit:
    # A digest of the call.
    call: str
    # The earlier values, by field.
    replaced: dict[str, Any]
    # Empty unless the edit was of one card or mistake.
    item_id: str
    at: float


_EDITS = Table("edits", Edit, key=("call",))


def save_edit(ledger: Transaction, edit: Edit) -> None:
    _EDITS.delete(ledger, "abs(at - :now) >= :limit", now=edit.at, limit=EDIT_REPEAT_SECONDS)
    _EDITS.save(ledger, edit)


def recent_edit(ledger: Transaction, call: str, now: float) -> Edit | None:
    return _EDITS.first(
        ledger, "call = :call AND abs(at - :now) < :limit", call=call, now=now, limit=EDIT_REPEAT_SECONDS
    )


def erase_edits(ledger: Transaction) -> None:
    """Erase every edit, so that the replaced text of an erased card is not kept here."""
    _EDITS.delete(ledger)
