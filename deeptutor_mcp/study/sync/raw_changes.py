"""Tells the ledger at once of what one of our own tools has done to a row of the Question Bank."""

from contextlib import suppress

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import SetupError, ToolError
from deeptutor_mcp.runtime import scope_of
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ledger.copies import ENTRY_COPIES
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import item_by_id
from deeptutor_mcp.study.ledger.outbox import OPERATIONS, item_target
from deeptutor_mcp.study.sync.mirror import Mirror
from deeptutor_mcp.study.sync.scan import take_deletion, take_entry


async def note_changed(call: Call, entry_id: int | str) -> None:
    """Hold `call.between_study_writes()` for this. If it fails, the next pull does the same."""
    mirror = _mirror_of(call)
    with suppress(SetupError, ToolError):
        if await _is_in_use(mirror):
            await take_entry(mirror, entry_id)


async def note_deleted(call: Call, entry_id: str) -> None:
    def delete(book: Book) -> None:
        for copy in ENTRY_COPIES.where(book, "entry_id = :id", id=entry_id):
            if item := item_by_id(book, copy.item_id):
                OPERATIONS.delete(book, "target = :target", target=item_target(item.key))
                take_deletion(book, item)

    mirror = _mirror_of(call)
    with suppress(SetupError):
        if await _is_in_use(mirror):
            await mirror.write(delete)


async def _is_in_use(mirror: Mirror) -> bool:
    learner = await mirror.learner()
    mirror.calendar = Calendar.parse(learner.calendar)
    return learner.is_pulled


def _mirror_of(call: Call) -> Mirror:
    """For the workspace that the call names, which need not be its caller's."""
    runtime, caller = call.runtime, call.caller
    scope = scope_of(runtime.instance, caller.username, call.api.workspace)
    return Mirror(runtime, scope, caller.account, Calendar())
