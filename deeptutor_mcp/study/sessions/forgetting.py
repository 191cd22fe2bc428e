"""Erases a session or an import, except what has been used since."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.checks import erase_checks
from deeptutor_mcp.study.ledger.copies import copy_of
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.documents import BASES, DOCUMENTS
from deeptutor_mcp.study.ledger.edits import erase_edits
from deeptutor_mcp.study.ledger.items import ITEMS, erase_item, reviews_of, save_item
from deeptutor_mcp.study.ledger.outbox import Lane, enqueue, lane_for, subject_target
from deeptutor_mcp.study.ledger.receipts import later_import_of, remove_receipt
from deeptutor_mcp.study.ledger.records import RECORDS, TRANSCRIPT_PARTS, erase_record, transcript_of
from deeptutor_mcp.study.ledger.sittings import SITTINGS, remove_sitting, sittings_of_session
from deeptutor_mcp.study.ledger.subjects import SESSIONS, SUBJECTS
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.records import Record

_IN_SESSION = "session = :session AND +subject_id = coalesce(:subject, subject_id)"


@dataclass
class Forgotten:
    removed: list[dict[str, str]] = field(default_factory=list)
    kept: list[dict[str, str]] = field(default_factory=list)
    was_known: bool = False
    # How a memory fact's citation of a removed item ends.
    citations: set[tuple[str, str]] = field(default_factory=set)
    # For the search index: by kind, the ids of what held forgotten text, and a question's title.
    indexed: dict[str, dict[str, str | None]] = field(default_factory=lambda: defaultdict(dict))


def forget(book: Book, session: str, subject_id: str | None, continued: Collection[str], done: Forgotten) -> None:
    """In one subject or in all. `continued` are the conversations that the learner has gone on with in DeepTutor."""
    done.was_known = is_import_id(session) and remove_receipt(book, session)
    _forget_items(book, session, subject_id, done)
    erase_edits(book)
    sittings = [each for each in sittings_of_session(book, session) if subject_id in (None, each.subject_id)]
    if sittings:
        _forget_transcript(book, session, continued, done)
    whose = {"session": session, "subject": subject_id}
    _forget_records(book, RECORDS.where(book, _IN_SESSION, "ORDER BY position", **whose), Lane.PROMPT, done)
    _forget_checks(erase_checks(book, _IN_SESSION, **whose), done)
    for sitting in sittings:
        remove_sitting(book, sitting, heir=None)
    done.was_known |= bool(sittings or done.removed or done.kept)


def sessions_of_subject(book: Book, subject_id: str) -> list[str]:
    query = "SELECT DISTINCT session FROM sittings WHERE learner = :learner AND subject_id = :id AND is_finished"
    return book.column(query, id=subject_id)


def forget_subject(book: Book, subject_id: str, continued: Collection[str], done: Forgotten) -> None:
    """All of it, whether or not it has been used."""
    own = "subject_id = :subject"
    items = ITEMS.where(book, own, subject=subject_id)
    lane = lane_for(len(items) + RECORDS.count(book, own, subject=subject_id))
    for item in items:
        _erase_item(book, item, lane, done)
    for session in sessions_of_subject(book, subject_id):
        if all(each.subject_id == subject_id for each in sittings_of_session(book, session) if each.is_finished):
            _forget_transcript(book, session, continued, done)
    _forget_records(book, RECORDS.where(book, own, subject=subject_id), lane, done)
    _forget_checks(erase_checks(book, own, subject=subject_id), done)
    for table in (SITTINGS, SESSIONS, DOCUMENTS, BASES):
        table.delete(book, own, subject=subject_id)
    erase_edits(book)
    SUBJECTS.delete(book, ":subject IN (id, merged_into)", subject=subject_id)
    enqueue(book, "erase_subject", subject_target(subject_id), lane, subject=subject_id)


def _forget_records(book: Book, records: list[Record], lane: Lane, done: Forgotten) -> None:
    for record in records:
        erase_record(book, record, lane)
        done.removed.append({"kind": record.data.kind, "id": record.remote_id or record.key, "text": record.title})
        if record.notebook_id and record.remote_id:
            done.citations.add(("notebook", record.remote_id))
            done.indexed["note"][record.notebook_id] = None


def _forget_checks(check_ids: list[str], done: Forgotten) -> None:
    done.removed += [{"kind": "check", "id": each, "text": "Its questions and answers"} for each in check_ids]


def _row_for(item: Item) -> dict[str, str]:
    return {"kind": item.kind, "id": item.public_id, "text": item.front[:100]}


def _erase_item(book: Book, item: Item, lane: Lane, done: Forgotten) -> None:
    erase_item(book, item, lane)
    done.removed += [_row_for(item)] if item.deleted_at is None else []
    done.citations.add(("quiz", item.key))
    done.indexed["question"][item.public_id] = item.front


def _forget_items(book: Book, session: str, subject_id: str | None, done: Forgotten) -> None:
    items = ITEMS.where(book, _IN_SESSION, "ORDER BY kind DESC, id DESC", session=session, subject=subject_id)
    lane = lane_for(len(items))
    for item in items:
        row, is_live = _row_for(item), item.deleted_at is None
        if is_live and (reason := _use_of(book, item)):
            done.kept.append(row | {"reason": reason})
        elif is_live and (heir := later_import_of(book, item.key)):
            item.session = heir
            save_item(book, item, lane)
            done.kept.append(row | {"reason": f"{heir} has it too. Undo that as well to remove it."})
        else:
            _erase_item(book, item, lane, done)


def _forget_transcript(book: Book, session: str, continued: Collection[str], done: Forgotten) -> None:
    for part in reversed(transcript_of(book, session)):
        row = {"kind": "transcript", "id": part.conversation_id, "text": part.title}
        if part.conversation_id in continued:
            done.kept.append(row | {"reason": "The learner has continued this chat in DeepTutor."})
            continue
        TRANSCRIPT_PARTS.delete(book, "id = :id", id=part.id)
        enqueue(book, "erase_transcript", f"transcript {session}", conversation=part.conversation_id)
        done.removed.append(row)
        done.citations.add(("chat", part.conversation_id))
        done.indexed["conversation"][part.conversation_id] = None


def _use_of(book: Book, item: Item) -> str | None:
    # An imported card comes with Anki's reviews, and a snapshot with no result.
    if any(each.result and each.source != "anki" for each in reviews_of(book, item)):
        return "It has been reviewed."
    copy = copy_of(book, item.id)
    return "It has been bookmarked or worked on in DeepTutor." if copy and copy.was_worked_on else None
