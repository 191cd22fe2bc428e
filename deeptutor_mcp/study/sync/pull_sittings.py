"""Finds or makes the subject and the sitting of something that is known only from DeepTutor's copy."""

from datetime import date

from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ids import is_from_words, is_import_id
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.records import count_records
from deeptutor_mcp.study.ledger.sittings import (
    SITTINGS,
    next_number,
    put_last,
    remove_sitting,
    sitting_by_id,
    sittings_between,
    sittings_of_session,
)
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, subject_by_id
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Item, Sitting, Subject
from deeptutor_mcp.study.records import Activity, Debrief, Record, Results


def pulled_subject(book: Book, subject_id: str, name: str, written_at: float) -> Subject:
    subject = subject_by_id(book, subject_id)
    return subject or SUBJECTS.save(book, Subject(subject_id, name or DEFAULT_SUBJECT, written_at=max(1, written_at)))


def sitting_of_item(book: Book, item: Item) -> int | None:
    if item.kind == "question":
        return None
    sitting = _likeliest(book, item.subject_id, item.session, item.client, item.day, item.made_at)
    return sitting.id or SITTINGS.save(book, sitting).id


def file_in_sitting(book: Book, record: Record, *, is_new: bool) -> None:
    """Give a record its sitting, and the sitting what the record says."""
    data = record.data
    if isinstance(data, Debrief) and is_new:
        record.sitting_id = _finished_by(book, data).id
    elif isinstance(data, Activity):
        sitting = sitting_by_id(book, record.sitting_id) or _unfinished(
            data.subject, data.session, data.client, data.day, data.at
        )
        if sitting.is_pulled:
            sitting.reported, sitting.reported_counts, sitting.has_practice = data.latest, data.counts, True
            SITTINGS.save(book, sitting)
            if data.debriefs >= count_records(book, data.subject, Debrief):
                put_last(book, sitting, data.at)
        record.sitting_id = sitting.id
    elif isinstance(data, Results) and is_new:
        sitting = _likeliest(book, data.subject, data.session, data.client, data.day, data.at)
        sitting.has_practice = True
        record.sitting_id = SITTINGS.save(book, sitting).id


def withdraw_from_sitting(book: Book, record: Record) -> None:
    """After a record was deleted in DeepTutor. Another installation deletes an Activity when its debrief comes."""
    sitting = sitting_by_id(book, record.sitting_id)
    if sitting is None:
        return
    if isinstance(record.data, Debrief):
        debriefs = "SELECT 1 FROM records WHERE learner = :learner AND sitting_id = :id AND kind = 'debrief'"
        sitting.is_finished = bool(book.value(debriefs, id=sitting.id))
        SITTINGS.save(book, sitting)
    elif isinstance(record.data, Activity) and sitting.is_pulled:
        that_day = sittings_between(book, sitting.subject_id, sitting.day, sitting.day)
        finished = [each for each in that_day if each.is_finished and each.client == sitting.client]
        remove_sitting(book, sitting, heir=finished[-1] if finished else None)


def _finished_by(book: Book, debrief: Debrief) -> Sitting:
    same_day = [
        each
        for each in sittings_of_session(book, debrief.session)
        if each.subject_id == debrief.subject and is_same_day((each.day, each.at), (debrief.day, debrief.at))
    ]
    sitting = next((each for each in same_day if each.is_finished), None)
    if sitting is None:
        sitting = _unfinished(debrief.subject, debrief.session, debrief.client, debrief.day, debrief.at)
        sitting.is_finished, sitting.number = True, next_number(book, debrief.subject)
        if not debrief.first_subject:
            put_last(book, sitting, debrief.at)
    if sitting.is_pulled:
        sitting.reported += [each for each in debrief.practised or () if each not in sitting.reported]
    sitting.minutes = sitting.minutes if debrief.minutes is None else debrief.minutes
    sitting.has_unread_transcript = True
    return SITTINGS.save(book, sitting)


def _likeliest(book: Book, subject_id: str, session: str | None, client: str, day: date, at: float) -> Sitting:
    """Its own session's that day. With the id left out on either side, the next that its client finished that day."""
    that_day = sittings_between(book, subject_id, day, day)
    own = [each for each in that_day if session and each.session == session]
    unsure = [
        each
        for each in that_day
        if each.client == client
        and not (is_import_id(session) or is_import_id(each.session))
        and (session is None or each.session is None or is_from_words(each.session))
    ]
    fitting = own or [each for each in unsure if each.at >= at or not each.is_finished] or unsure[-1:]
    return fitting[0] if fitting else _unfinished(subject_id, session, client, day, at)


def _unfinished(subject_id: str, session: str | None, client: str, day: date, at: float) -> Sitting:
    return Sitting(subject_id, session, client, day, at, position=at, is_pulled=True)
