"""Erases a session, an import or a subject from the ledger."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.anki import undo_deck_settings
from deeptutor_mcp.study.ledger.belongings import (
    erase_checks,
    erase_keys_of_deleted_items,
    erase_subject,
    items_of,
    records_of,
)
from deeptutor_mcp.study.ledger.copies import entry_id_of, remote_id_of
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.edits import erase_edits
from deeptutor_mcp.study.ledger.items import erase_item, first_id_of, save_item
from deeptutor_mcp.study.ledger.receipts import later_import_of, remove_receipt
from deeptutor_mcp.study.ledger.records import RECORDS, TRANSCRIPT_PARTS, transcript_of
from deeptutor_mcp.study.ledger.reviews import reviews_of
from deeptutor_mcp.study.ledger.session_days import remove_session_day, session_days_of_session, sessions_only_in
from deeptutor_mcp.study.model import Item


@dataclass(frozen=True)
class InUse:
    """What the learner has gone on with in DeepTutor's own app, and would lose if it were erased."""

    conversation_ids: Collection[str] = ()
    entry_ids: Collection[int] = ()


@dataclass
class Forgotten:
    # Each row has a kind, an id and a text, and one that was kept has the reason.
    removed: list[dict[str, str]] = field(default_factory=list)
    kept: list[dict[str, str]] = field(default_factory=list)
    # The kind and id of each removed thing, as DeepTutor's memory cites its sources.
    citations: set[tuple[str, str]] = field(default_factory=set)
    # What to drop from the search index: ids by kind, each with its title if it is a question.
    indexed: dict[str, dict[str, str | None]] = field(default_factory=lambda: defaultdict(dict))


def forget_session(ledger: Transaction, session: str, subject_id: str | None, in_use: InUse) -> Forgotten:
    """Erase a session or an import, in one subject or in all, except what has been used since."""
    done = Forgotten()
    had_a_receipt = is_import_id(session) and remove_receipt(ledger, session)
    undo_deck_settings(ledger, session)
    for item in items_of(ledger, session, subject_id):
        reason = _keep_if_used(ledger, item, in_use) if item.deleted_at is None else None
        if reason:
            done.kept.append(_row_for(item) | {"reason": reason})
        else:
            _forget_item(ledger, item, done)
    session_days = [each for each in session_days_of_session(ledger, session) if subject_id in (None, each.subject_id)]
    if session_days:
        _forget_transcript(ledger, session, in_use, done)
    _forget_the_rest(ledger, session, subject_id, done)
    for session_day in session_days:
        remove_session_day(ledger, session_day, heir=None)
    if not (had_a_receipt or session_days or done.removed or done.kept):
        raise ToolError(Code.NOT_FOUND, f"Nothing is stored for the session {shown(session)}.")
    return done


def forget_subject(ledger: Transaction, subject_id: str, in_use: InUse) -> Forgotten:
    """Erase a whole subject. Only a chat that the learner has continued in DeepTutor is kept."""
    done = Forgotten()
    for item in items_of(ledger, None, subject_id):
        _forget_item(ledger, item, done)
    for session in sessions_only_in(ledger, subject_id):
        _forget_transcript(ledger, session, in_use, done)
    _forget_the_rest(ledger, None, subject_id, done)
    erase_subject(ledger, subject_id)
    return done


def _keep_if_used(ledger: Transaction, item: Item, in_use: InUse) -> str | None:
    """Return why the item must be kept, or None. An item that a later import also has is reassigned to that import."""
    # Only reviews made here or in DeepTutor count: an import's snapshot has no result.
    if any(each.result for each in reviews_of(ledger, item)):
        return "It has been reviewed."
    if entry_id_of(ledger, item.position) in in_use.entry_ids:
        return "It has been bookmarked or worked on in DeepTutor."
    later_import = later_import_of(ledger, item.id)
    if later_import is None:
        return None
    item.session = later_import
    save_item(ledger, item)
    return f"The later import {later_import} has this card too. To remove the card, undo that import as well."


def _row_for(item: Item) -> dict[str, str]:
    return {"kind": item.kind, "id": item.id, "text": item.front[:100]}


def _forget_item(ledger: Transaction, item: Item, done: Forgotten) -> None:
    if item.deleted_at is None:
        done.removed.append(_row_for(item))
    done.citations.add(("quiz", first_id_of(ledger, item.id)))
    entry_id = entry_id_of(ledger, item.position)
    if entry_id:
        done.indexed["question"][str(entry_id)] = item.front
    erase_item(ledger, item)


def _forget_transcript(ledger: Transaction, session: str, in_use: InUse, done: Forgotten) -> None:
    for part in reversed(transcript_of(ledger, session)):
        row = {"kind": "transcript", "id": part.conversation_id, "text": part.title}
        if part.conversation_id in in_use.conversation_ids:
            done.kept.append(row | {"reason": "The learner has continued this chat in DeepTutor."})
            continue
        TRANSCRIPT_PARTS.erase(ledger, part)
        done.removed.append(row)
        done.citations.add(("chat", part.conversation_id))
        done.indexed["conversation"][part.conversation_id] = None


def _forget_the_rest(ledger: Transaction, session: str | None, subject_id: str | None, done: Forgotten) -> None:
    """Erase the records and checks, the hashes of deleted cards, and the earlier texts that recent edits have kept."""
    for record in records_of(ledger, session, subject_id):
        RECORDS.erase(ledger, record)
        done.removed.append({"kind": record.data.kind, "id": record.key, "text": record.title})
        remote_id = remote_id_of(ledger, "record", record.key)
        notebook_id = remote_id_of(ledger, "subject", record.data.subject)
        if remote_id and notebook_id:
            done.citations.add(("notebook", remote_id))
            done.indexed["note"][notebook_id] = None
    for check_id in erase_checks(ledger, session, subject_id):
        done.removed.append({"kind": "check", "id": check_id, "text": "Its questions and answers"})
    erase_keys_of_deleted_items(ledger, session, subject_id)
    erase_edits(ledger)
    ledger.must_leave_no_trace = True
