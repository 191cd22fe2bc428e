"""Decides which session and session day a "finish" (a call to `finish_session`) belongs to.

Clients omit the session id, add it on a retry, and finish twice. A session day is one day of work in one session and
subject. It is "unclaimed" until a finish covers it. Each finish stores a debrief, with hashes of what was sent.
"""

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import SAME_DAY_SECONDS, is_same_day
from deeptutor_mcp.study.ids import is_from_words, is_import_id, new_session_id
from deeptutor_mcp.study.inputs import Report
from deeptutor_mcp.study.ledger import session_days
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import RECORDS, debriefs_with, records_of_session_day
from deeptutor_mcp.study.ledger.subjects import last_started_session, subject_by_id
from deeptutor_mcp.study.model import Session, SessionDay
from deeptutor_mcp.study.records import Activity, Debrief
from deeptutor_mcp.study.sessions.transcripts import is_continued_by
from deeptutor_mcp.study.subjects.choose_subject import Choice

# An identical finish within this time is a repeat, if it has no session id.
OVERNIGHT_SECONDS = 18 * 3600
# The same, if both finishes are in one session.
RESENT_SECONDS = 36 * 3600
# How many earlier finishes a finish is compared with.
_LOOKED_BACK = 20


def place_finish(context: StudyContext, usual: Choice, report: Report) -> tuple[Choice, str]:
    """The subject and the session id for a finish. `usual` is the subject and session that another tool would get.

    A repeated finish gets the subject and session of the original, so that it does not end another chat.
    """
    own_session = usual.session if context.session else None
    is_subject_known = context.is_subject_named or bool(own_session and own_session.is_settled)
    earlier = _repeated_debrief(context, report, is_subject_known)
    if earlier:
        return Choice(subject_by_id(context.ledger, earlier.subject) or usual.subject, own_session), earlier.session
    return usual, context.session or _session_without_id(context, report, usual.session)


def claim_session_day(context: StudyContext, report: Report) -> SessionDay:
    """Find or create the finished session day for a finish, and move the session's unclaimed work to it."""
    ledger = context.ledger
    of_session = session_days.session_days_of_session(ledger, context.session)
    latest_first = [each for each in reversed(of_session) if each.is_finished and each.subject_id == context.subject.id]
    unclaimed = [each for each in of_session if not (each.is_finished or each.closed_by)]
    session_day = next((each for each in latest_first if is_same_day((each.day, each.at), context.moment)), None)
    if session_day is None and not any(each.has_practice for each in unclaimed):
        # The stored transcript, sent again, shows that this is the same chat however late it comes.
        is_same_chat = is_continued_by(ledger, str(context.session), report.transcript)
        for earlier in latest_first[:_LOOKED_BACK]:
            is_recent = abs(context.now - earlier.at) < RESENT_SECONDS
            if (is_recent or is_same_chat) and _has_this_finish(ledger, earlier, report):
                return earlier
    if session_day is None:
        session_day = SessionDay(
            context.subject.id, context.session, context.client, context.today, context.now, is_finished=True
        )
        session_day.number = session_days.next_number(ledger, context.subject.id)
        session_days.put_last(ledger, session_day, context.now)
    recent = session_days.unclaimed_session_days(ledger, context.client, context.now - OVERNIGHT_SECONDS)
    for other in unclaimed + [each for each in recent if each.session is None]:
        _take_over(ledger, session_day, other)
    return session_days.SESSION_DAYS.save(ledger, session_day)


def _repeated_debrief(context: StudyContext, report: Report, is_subject_known: bool) -> Debrief | None:
    """The debrief of an earlier finish that this one repeats, where one of the two came with no session id."""
    if any(each.is_finished for each in session_days.session_days_of_session(context.ledger, context.session)):
        return None
    for earlier in debriefs_with(context.ledger, report.words_hash, _LOOKED_BACK):
        if is_subject_known and earlier.subject != context.subject.id:
            continue
        is_today = is_same_day((earlier.day, earlier.at), context.moment)
        is_overnight = earlier.client == context.client and abs(context.now - earlier.at) < OVERNIGHT_SECONDS
        if context.session:
            is_repeat = is_today and (earlier.came_without_id or is_from_words(earlier.session))
        else:
            is_repeat = (is_today or is_overnight) and not _has_moved_on(context, earlier, is_today)
        if is_repeat:
            return earlier
    return None


def _has_moved_on(context: StudyContext, earlier: Debrief, is_today: bool) -> bool:
    """Whether the client is now in another chat than the one that sent `earlier`, on another day or subject."""
    started = last_started_session(context.ledger, context.client)
    if started is None or started.id == earlier.session:
        return False
    if started.started_at <= earlier.at:
        # This client's chat began before that finish. It is another chat if another client sent the finish, and this
        # client's chat is still open on a different subject.
        return earlier.client != context.client and started.is_open and started.subject_id != earlier.subject
    return not is_today or started.subject_id != earlier.subject


def _session_without_id(context: StudyContext, report: Report, open_session: Session | None) -> str:
    """The session for a finish that has no id and repeats none: the chat that it continues, or else a new one."""
    ledger = context.ledger
    for last in session_days.latest_finished(ledger, context.subject.id, _LOOKED_BACK):
        if last.session and last.client == context.client and abs(context.now - last.at) < SAME_DAY_SECONDS:
            if is_continued_by(ledger, last.session, report.transcript):
                return last.session
            break
    if open_session:
        return open_session.id
    for each in reversed(session_days.unclaimed_session_days(ledger, context.client, context.now - OVERNIGHT_SECONDS)):
        if each.session and each.subject_id == context.subject.id and not is_import_id(each.session):
            return each.session
    return new_session_id(context.subject.id, context.today)


def _has_this_finish(ledger: Transaction, session_day: SessionDay, report: Report) -> bool:
    """Whether the session day has a debrief with the report's text and results.

    A debrief's `sent` is None if its results were saved only in part, and then the text alone decides.
    """
    debriefs = (data for _, data in records_of_session_day(ledger, session_day.id, Debrief))
    return any(each.content == report.words_hash and each.sent in (None, report.results_hash) for each in debriefs)


def _take_over(ledger: Transaction, finished: SessionDay, other: SessionDay) -> None:
    """Fold unfinished work into the finished session day. Work on another day or subject is only marked as closed."""
    if other.subject_id != finished.subject_id or not is_same_day((other.day, other.at), (finished.day, finished.at)):
        other.closed_by = finished.id
        session_days.SESSION_DAYS.save(ledger, other)
        return
    for record, _ in records_of_session_day(ledger, other.id, Activity):
        RECORDS.erase(ledger, record)
    finished.reported += [(question, result) for question, result in other.reported if result != "mistake"]
    finished.unknown_points += other.unknown_points
    session_days.remove_session_day(ledger, other, heir=finished)
