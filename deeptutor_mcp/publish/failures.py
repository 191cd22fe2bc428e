"""Counts the failures of a change that DeepTutor does not take. After too many, it is left to the owner."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from deeptutor_mcp.catalog.cleaning import clean_message
from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.publish.destination import Destination
from deeptutor_mcp.publish.stamp import UnexpectedStampError
from deeptutor_mcp.study.ledger.changes import Change, save_attempt
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import item_by_id
from deeptutor_mcp.study.ledger.records import record_by_key, transcript_part_by_id

logger = logging.getLogger(__name__)

# For a failure that may be temporary, such as HTTP 500.
MAX_ATTEMPTS = 6
# For time-outs and broken connections, counted only while DeepTutor is up.
MAX_STALLS = 40
_MAY_BE_TEMPORARY = (Code.DEEPTUTOR_ERROR, Code.CONFLICT, Code.WRITE_OUTCOME_UNKNOWN)


async def attempt(destination: Destination, changes: Sequence[Change], send: Callable[[], Awaitable[None]]) -> bool:
    """Run `send` and say whether it succeeded. A failure is counted against the changes.

    A failure that would stop every other change too, such as DeepTutor being down, is raised instead.
    """
    try:
        await send()
        return True
    except ToolError as error:
        await _count_failure(destination, changes, error)
    except (SetupError, UnexpectedStampError):
        raise
    except Exception:
        logger.exception("Delivering a %s crashed.", changes[0].kind)
        crash = ToolError(Code.INTERNAL_ERROR, "The service crashed; its log has the detail.")
        await _count_failure(destination, changes, crash)
    return False


async def _count_failure(destination: Destination, changes: Sequence[Change], error: ToolError) -> None:
    # A refused sign-in, a missing workspace and a DeepTutor that is down are not the fault of these changes.
    if error.code is Code.DEEPTUTOR_SIGN_IN_FAILED or error.field == "workspace_id":
        raise error
    if error.is_outage and not await destination.runtime.presence.is_ready():
        raise error

    def save(ledger: Transaction) -> None:
        for change in changes:
            change.attempts += 1
            change.tried_at = time.time()
            change.has_failed = change.attempts >= _most_attempts(error)
            change.reason = clean_message(error.message)
            save_attempt(ledger, change)

    await destination.ledger.write(save)
    if changes[0].has_failed:
        logger.warning(
            "DeepTutor did not take a change (%s, %s). Run `%s writes`.", changes[0].kind, error.code, MANAGE
        )


def _most_attempts(error: ToolError) -> int:
    if error.is_outage:
        return MAX_STALLS
    return MAX_ATTEMPTS if error.code in _MAY_BE_TEMPORARY else 1


def content_of(ledger: Transaction, change: Change) -> dict[str, object]:
    """What a change stands for, in words that the owner can read."""
    content = {name: value for name, value in change.details.items() if name in ("arguments", "results", "point")}
    item = item_by_id(ledger, change.details.get("item", change.name))
    if item:
        content |= {"front": item.front, "back": item.back, "deleted": item.deleted_at is not None}
    record = record_by_key(ledger, change.name) if change.kind == "record" else None
    if record:
        content |= {"title": record.title, "summary": record.summary, "text": record.text}
    part = transcript_part_by_id(ledger, change.key) if change.kind == "transcript" else None
    if part:
        content |= {"title": part.title, "lines": part.lines}
    return {"kind": change.kind} | content
