"""What became of each file that was added. A deck's receipt counts its cards as the journal delivers them."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.decks.reasons import Reason
from deeptutor_mcp.errors import Code
from deeptutor_mcp.state.database import JournalError
from deeptutor_mcp.state.journal import State, Write

Receipt = dict[str, Any]

_PREFIX = "import-"


def new_import_id() -> str:
    return f"{_PREFIX}{secrets.token_hex(6)}"


def is_import_id(text: str) -> bool:
    return text.startswith(_PREFIX)


def failed_for(reason: Reason, code: Code = Code.INVALID_ARGUMENT) -> Receipt:
    return {"status": "failed", "code": code, "message": reason.said_in("en"), "reason": reason.name}


async def save_receipt(call: Call, link: str | None, receipt: Receipt) -> None:
    # It is only a report.
    with suppress(JournalError):
        await asyncio.to_thread(call.backend.transfers.save_receipt, call.scope, link, receipt)


async def receipts(call: Call, **which: Any) -> list[Receipt]:
    """The latest first, each with its `status`: working, done or failed."""
    # Read first: a batch is counted before it leaves the journal.
    writes = await call.backend.courier.bulk_writes(call.scope)
    try:
        stored = await asyncio.to_thread(call.backend.transfers.receipts, call.scope, **which)
        working = (each["id"] for each in stored if each["kind"] == "file" and each["status"] == "working")
        if orphans := {each for each in working if not call.backend.shared_locks.is_running(each)}:
            # One may have ended well just now.
            stored = await asyncio.to_thread(call.backend.transfers.receipts, call.scope, **which)
    except JournalError:
        return []
    for receipt in stored:
        states = {each.state for each in _batches_of(receipt["id"], writes)}
        if receipt["kind"] == "deck":
            receipt["status"] = "working" if State.WAITING in states else "failed" if states else "done"
        elif receipt["status"] == "working" and receipt["id"] in orphans:
            receipt |= failed_for(Reason.INTERRUPTED, Code.INTERNAL_ERROR)
    return stored


async def stop_import(call: Call, import_id: str) -> bool:
    """Whether it was known. Hold the account's lock for this."""
    known = bool(await receipts(call, only=import_id))
    if waiting := _batches_of(import_id, await call.backend.courier.bulk_writes(call.scope)):
        await call.backend.courier.withdraw(waiting)
    if known:
        await asyncio.to_thread(call.backend.transfers.remove_receipt, call.scope, import_id)
    return known or bool(waiting)


async def later_imports(call: Call) -> dict[str, str]:
    """By a card's key, an import that found it already there, and whose card it becomes if its own is undone."""
    return await asyncio.to_thread(call.backend.transfers.shared_cards, call.scope)


def _batches_of(import_id: str, writes: list[Write]) -> list[Write]:
    return [each for each in writes if each.id.startswith(f"{import_id}-")]
