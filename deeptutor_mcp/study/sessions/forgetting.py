"""Erases a session or an import, except what has been used since."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.checks import erase_checks
from deeptutor_mcp.study.ledger.copies import entry_id_of, remote_id_of
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.documents import BASES, DOCUMENTS
from deeptutor_mcp.study.ledger.edits import erase_edits
from deeptutor_mcp.study.ledger.items import ITEMS, erase_item, first_id_of, reviews_of, save_item
from deeptutor_mcp.study.ledger.receipts import later_import_of, remove_receipt
from deeptutor_mcp.study.ledger.records import RECORDS, TRANSCRIPT_PARTS, erase_record, transcript_of
from deeptutor_mcp.study.ledger.session_days import SESSION_DAYS, remove_session_day, session_days_of_session
from deeptutor_mcp.study.ledger.subjects import SESSIONS, SUBJECTS
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.records import Record

_IN_SESSION = "session = :session AND +subject_id = coalesce(:subject, subject_id)"


@dataclass(frozen=True)
class InUse:
    """What the learner has gone on with in DeepTutor's own app, and would lose if it were erased."""

    conversation_ids: Collection[str] = ()
    entry_ids: Collection[int] = ()


@dataclass
class Forgotten:
    removed: list[dict[str, str]] = field(default_factory=list)
    kept: list[dict[str, str]] = field(default_factory=list)
    was_known: bool = False
    # How a memory fact's citation of a removed item ends.
    citations: set[tuple[str, str]] = field(default_factory=set)
    # For the search index: by kind, the ids of what held forgotten text, and a question's title.
    indexed: dict[str, dict[str, str | None]] = field(default_factory=lambda: defaultdict(dict))


def forget(ledger: Transaction, session: str, subject_id: str | None, in_use: InUse, done: Forgotten) -> None:
    """In one subject or in all."""
    done.was_known = is_import_id(session) and remove_receipt(ledger, session)
    _forget_items(ledger, session, subject_id, in_use, done)
    erase_edits(ledger)
    ledger.must_leave_no_trace = True
    session_days = [each for each in session_days_of_session(ledger, session) if subject_id in (None, each.subject_id)]
    if session_days:
        _forget_transcript(ledger, session, in_use, done)
    whose = {"session": session, "subject": subject_id}
    _forget_records(ledger, RECORDS.where(ledger, _IN_SESSION, "ORDER BY position", **whose), done)
    _forget_checks(erase_checks(ledger, _IN_SESSION, **whose), done)
    for session_day in session_days:
        remove_session_day(ledger, session_day, heir=None)
    done.was_known |= bool(session_days or done.removed or done.kept)


def sessions_of_subject(ledger: Transaction, subject_id: str) -> list[str]:
    query = "SELECT DISTINCT session FROM session_days WHERE subject_id = :id AND is_finished"
    return ledger.column(query, id=subject_id)


def forget_subject(ledger: Transaction, subject_id: str, in_use: InUse, done: Forgotten) -> None:
    """All of it, whether or not it has been used."""
    own = "subject_id = :subject"
    items = ITEMS.where(ledger, own, subject=subject_id)
    for item in items:
        _erase_item(ledger, item, done)
    for session in sessions_of_subject(ledger, subject_id):
        if all(each.subject_id == subject_id for each in session_days_of_session(ledger, session) if each.is_finished):
            _forget_transcript(ledger, session, in_use, done)
    _forget_records(ledger, RECORDS.where(ledger, own, subject=subject_id), done)
    _forget_checks(erase_checks(ledger, own, subject=subject_id), done)
    for table in (SESSION_DAYS, SESSIONS, DOCUMENTS, BASES):
        table.delete(ledger, own, subject=subject_id)
    erase_edits(ledger)
    ledger.must_leave_no_trace = True
    SUBJECTS.delete(ledger, ":subject IN (id, merged_into)", subject=subject_id)


def _forget_records(ledger: Transaction, records: list[Record], done: Forgotten) -> None:
    for record in records:
        erase_record(ledger, record)
        done.removed.append({"kind": record.data.kind, "id": record.key, "text": record.title})
        remote_id = remote_id_of(ledger, "record", record.key)
        notebook_id = remote_id_of(ledger, "subject", record.data.subject)
        if remote_id and notebook_id:
            done.citations.add(("notebook", remote_id))
            done.indexed["note"][notebook_id] = None


def _forget_checks(check_ids: list[str], done: Forgotten) -> None:
    done.removed += [{"kind": "check", "id": each, "text": "Its questions and answers"} for each in check_ids]


def _row_for(item: Item) -> dict[str, str]:
    return {"kind": item.kind, "id": item.id, "text": item.front[:100]}


def _erase_item(ledger: Transaction, item: Item, done: Forgotten) -> None:
    if item.deleted_at is None:
        done.removed.append(_row_for(item))
    done.citations.add(("quiz", first_id_of(ledger, item.id)))
    entry_id = entry_id_of(ledger, item.position)
    if entry_id:
        done.indexed["question"][str(entry_id)] = item.front
    erase_item(ledger, item)


def _forget_items(ledger: Transaction, session: str, subject_id: str | None, in_use: InUse, done: Forgotten) -> None:
    items = ITEMS.where(ledger, _IN_SESSION, "ORDER BY kind DESC, position DESC", session=session, subject=subject_id)
    for item in items:
        row, is_live = _row_for(item), item.deleted_at is None
        if is_live and (reason := _use_of(ledger, item, in_use)):
            done.kept.append(row | {"reason": reason})
        elif is_live and (heir := later_import_of(ledger, item.id)):
            item.session = heir
            save_item(ledger, item)
            done.kept.append(row | {"reason": f"{heir} has it too. Undo that as well to remove it."})
        else:
            _erase_item(ledger, item, done)


def _forget_transcript(ledger: Transaction, session: str, in_use: InUse, done: Forgotten) -> None:
    for part in reversed(transcript_of(ledger, session)):
        row = {"kind": "transcript", "id": part.conversation_id, "text": part.title}
        if part.conversation_id in in_use.conversation_ids:
            done.kept.append(row | {"reason": "The learner has continued this chat in DeepTutor."})
            continue
        TRANSCRIPT_PARTS.delete(ledger, "id = :id", id=part.id)
        done.removed.append(row)
        done.citations.add(("chat", part.conversation_id))
        done.indexed["conversation"][part.conversation_id] = None


def _use_of(ledger: Transaction, item: Item, in_use: InUse) -> str | None:
    # An imported card comes with Anki's reviews, and a snapshot with no result.
    if any(each.result and each.source != "anki" for each in reviews_of(ledger, item)):
        return "It has been reviewed."
    if entry_id_of(ledger, item.position) in in_use.entry_ids:
        return "It has been bookmarked or worked on in DeepTutor."
    return None
