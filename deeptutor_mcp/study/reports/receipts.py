"""What became of each file that was added."""

from functools import partial
from typing import Any

from deeptutor_mcp.decks.reasons import Reason
from deeptutor_mcp.errors import Code
from deeptutor_mcp.study.ledger.receipts import FileReceipt, latest_receipts
from deeptutor_mcp.study.study_call import StudyCall


def failed_for(reason: Reason, code: Code = Code.INVALID_ARGUMENT) -> FileReceipt:
    return {"status": "failed", "code": code, "message": reason.said_in("en"), "reason": reason.name}


async def receipts(opened: StudyCall, **which: Any) -> list[FileReceipt]:
    """The latest first, each with its `status`: working, done or failed."""
    stored = await opened.read(partial(latest_receipts, **which))
    working = (each["id"] for each in stored if each["status"] == "working")
    if orphans := {each for each in working if not opened.call.runtime.shared_locks.is_running(each)}:
        # One may have ended well just now.
        stored = await opened.read(partial(latest_receipts, **which))
    interrupted = failed_for(Reason.INTERRUPTED, Code.INTERNAL_ERROR)
    return [each | interrupted if each["status"] == "working" and each["id"] in orphans else each for each in stored]
