"""What became of each file that was added."""

from functools import partial
from typing import Any

from deeptutor_mcp.errors import Code
from deeptutor_mcp.material.reasons import Reason
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.documents import DOCUMENTS
from deeptutor_mcp.study.ledger.receipts import FileReceipt, latest_receipts
from deeptutor_mcp.study.service.call import StudyService


def failed_for(reason: Reason, code: Code = Code.INVALID_ARGUMENT) -> FileReceipt:
    return {"status": "failed", "code": code, "message": reason.said_in("en"), "reason": reason.name}


def with_index_state(ledger: Transaction, receipt: FileReceipt) -> FileReceipt:
    """A document's receipt, with how it can be searched now."""
    document = DOCUMENTS.first(ledger, "material_id = :id", id=receipt.get("material_id"))
    if document is None:
        return receipt
    return receipt | {"search_by_meaning": document.state, "has_text": document.state != "no_text"}


async def receipts(service: StudyService, **which: Any) -> list[FileReceipt]:
    """The latest first, each with its `status`: working, done or failed."""
    stored = await service.read(partial(latest_receipts, **which))
    working = (each["id"] for each in stored if each["status"] == "working")
    if orphans := {each for each in working if not service.call.runtime.shared_locks.is_running(each)}:
        # One may have ended well just now.
        stored = await service.read(partial(latest_receipts, **which))
    stored = await service.read(lambda ledger: [with_index_state(ledger, each) for each in stored])
    interrupted = failed_for(Reason.INTERRUPTED, Code.INTERNAL_ERROR)
    return [each | interrupted if each["status"] == "working" and each["id"] in orphans else each for each in stored]
