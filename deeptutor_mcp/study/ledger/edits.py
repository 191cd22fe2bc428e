"""What the latest edits replaced, which a client is told so that it can undo them."""

from collections.abc import Mapping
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


def replaced_values(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """The earlier value of each field that had one and has changed."""
    return {name: value for name, value in before.items() if value not in (None, "", [], {}, after.get(name))}


def remember_replaced(
    ledger: Transaction, call: str, replaced: dict[str, Any], now: float, item_id: str = ""
) -> dict[str, Any]:
    """Store what an edit replaced, and return that.

    An edit that is sent again, as after a lost reply, has nothing left to replace. It gets what its first attempt got.
    """
    if not replaced:
        earlier = recent_edit(ledger, call, now)
        return earlier.replaced if earlier and earlier.item_id == item_id else {}
    _EDITS.delete(ledger, "abs(at - :now) >= :limit", now=now, limit=EDIT_REPEAT_SECONDS)
    _EDITS.save(ledger, Edit(call, replaced, item_id, now))
    return replaced


def recent_edit(ledger: Transaction, call: str, now: float) -> Edit | None:
    return _EDITS.first(
        ledger, "call = :call AND abs(at - :now) < :limit", call=call, now=now, limit=EDIT_REPEAT_SECONDS
    )


def erase_edits(ledger: Transaction) -> None:
    """Erase every edit, so that the replaced text of an erased card is not kept here."""
    _EDITS.delete(ledger)
