"""Finds or makes the session day of a record or an item that is imported from DeepTutor.

A session day is one day's work in one session and subject. It is finished once a debrief, the record that ends a
session, has been saved for it.
"""

from datetime import date

from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ids import is_from_words, is_import_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import count_records
from deeptutor_mcp.study.ledger.session_days import (
    SESSION_DAYS,
    next_number,
    put_last,
    session_days_between,
    session_days_of_session,
)
from deeptutor_mcp.study.model import Item, SessionDay
from deeptutor_mcp.study.records import Activity, Debrief, Record, Results


def session_day_of_item(ledger: Transaction, item: Item, *, is_dated_on_arrival: bool) -> int:
    """Find or add the session day on which the item was made, and return its id.

    `is_dated_on_arrival` is for items of releases 0.1 and 0.2. Those have the time at which they reached DeepTutor, so
    they can seem later than the end of their session.
    """
    session_day = _likeliest(ledger, item.subject_id, item.session, item.client, item.day, item.made_at)
    came_after_the_finish = session_day.is_finished and item.session is None and item.made_at > session_day.at
    if came_after_the_finish and not is_dated_on_arrival:
        session_day = _new_session_day(item.subject_id, None, item.client, item.day, item.made_at)
    return session_day.id or SESSION_DAYS.save(ledger, session_day).id


def file_record(ledger: Transaction, record: Record) -> None:
    """Link a record to its session day, and copy the record's results to that session day."""
    data = record.data
    if isinstance(data, Debrief):
        record.session_day_id = _finished_by(ledger, data).id
    elif isinstance(data, Activity):
        session_day = _new_session_day(data.subject, data.session, data.client, data.day, data.at)
        session_day.reported = data.latest
        session_day.reported_counts = data.counts
        session_day.has_practice = True
        SESSION_DAYS.save(ledger, session_day)
        if data.debriefs >= count_records(ledger, data.subject, Debrief):
            # No debrief has come since this practice, so it is the subject's latest work.
            put_last(ledger, session_day, data.at)
        record.session_day_id = session_day.id
    elif isinstance(data, Results):
        session_day = _likeliest(ledger, data.subject, data.session, data.client, data.day, data.at)
        session_day.has_practice = True
        record.session_day_id = SESSION_DAYS.save(ledger, session_day).id


def _finished_by(ledger: Transaction, debrief: Debrief) -> SessionDay:
    """The session day that the debrief ended, which is added if the ledger lacks it."""
    finished = [
        each
        for each in session_days_of_session(ledger, debrief.session)
        if each.is_finished
        and each.subject_id == debrief.subject
        and is_same_day((each.day, each.at), (debrief.day, debrief.at))
    ]
    if finished:
        session_day = finished[0]
    else:
        session_day = _new_session_day(debrief.subject, debrief.session, debrief.client, debrief.day, debrief.at)
        session_day.is_finished = True
        session_day.number = next_number(ledger, debrief.subject)
        # `first_subject` is set if the debrief came from a merged subject. Such a day stays sorted by its time.
        if not debrief.first_subject:
            put_last(ledger, session_day, debrief.at)
    if session_day.is_imported:
        session_day.reported += [each for each in debrief.practised or () if each not in session_day.reported]
    if debrief.minutes is not None:
        session_day.minutes = debrief.minutes
    return SESSION_DAYS.save(ledger, session_day)


def _likeliest(
    ledger: Transaction, subject_id: str, session: str | None, client: str, day: date, at: float
) -> SessionDay:
    """Find the session day of work done at `at`, or make an unsaved one.

    A day with the same session id is best. Where an id is missing or was made up, take the client's first session day
    of that date that had not ended by `at`, or else its last.
    """
    that_day = session_days_between(ledger, subject_id, day, day)
    own = [each for each in that_day if session and each.session == session]
    unsure = [
        each
        for each in that_day
        if each.client == client
        and not (is_import_id(session) or is_import_id(each.session))
        and (session is None or each.session is None or is_from_words(each.session))
    ]
    fitting = own or [each for each in unsure if each.at >= at or not each.is_finished] or unsure[-1:]
    return fitting[0] if fitting else _new_session_day(subject_id, session, client, day, at)


def _new_session_day(subject_id: str, session: str | None, client: str, day: date, at: float) -> SessionDay:
    return SessionDay(subject_id, session, client, day, at, position=at, is_imported=True)
