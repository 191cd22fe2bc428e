"""Which session and session day a finish belongs to. Clients omit the id, add it on a retry, and finish twice."""

from dataclasses import dataclass, field
from functools import cached_property

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS, SAME_DAY_SECONDS, Calendar, is_same_day
from deeptutor_mcp.study.ids import digest, is_from_words, is_import_id, new_session_id
from deeptutor_mcp.study.inputs import CardResult, Message, NewCard, NewMistake, PointResult
from deeptutor_mcp.study.ledger import session_days
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import debriefs_with, erase_record, records_of_session_day
from deeptutor_mcp.study.ledger.subjects import SESSIONS, subject_named
from deeptutor_mcp.study.model import Session, SessionDay, Subject
from deeptutor_mcp.study.records import Activity, Debrief
from deeptutor_mcp.study.sessions.transcripts import is_continued_by
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject
from deeptutor_mcp.text.likeness import normal

# How long after a finish the same finish is a repeat: with a session id left out, and with one on both sides.
OVERNIGHT_SECONDS = 18 * 3600
RESENT_SECONDS = 36 * 3600
# How long after a session has logged a result or a mistake its finish may list that again.
LATE_FINISH_SECONDS = 7 * DAY_SECONDS
_LOOKED_BACK = 20


@dataclass(frozen=True)
class Report:
    """All that a finish sends."""

    report: str
    debrief: str
    priorities: list[str] = field(default_factory=list)
    minutes: float | None = None
    transcript: list[Message] = field(default_factory=list)
    mistakes: list[NewMistake] = field(default_factory=list)
    new_cards: list[NewCard] = field(default_factory=list)
    card_results: list[CardResult] = field(default_factory=list)
    point_results: list[PointResult] = field(default_factory=list)

    @cached_property
    def words_hash(self) -> str:
        return digest(normal(self.report), normal(self.debrief))

    @cached_property
    def results_hash(self) -> str:
        sent = (*self.mistakes, *self.card_results, *self.point_results)
        return digest(self.minutes, [each.model_dump(exclude_none=True) for each in sent])


@dataclass(frozen=True)
class Claim:
    """The finished session day, and the others whose results the finish may repeat."""

    session_day: SessionDay
    closed: list[SessionDay]

    @property
    def session_days(self) -> list[SessionDay]:
        recent = [each for each in self.closed if abs(self.session_day.at - each.at) < LATE_FINISH_SECONDS]
        return [*recent, self.session_day]


def session_repeated_by(
    ledger: Transaction,
    client: str,
    report: Report,
    given: str | None,
    name: str | None,
    now: float,
    calendar: Calendar,
) -> str | None:
    """The session of an earlier finish that this one sends again, if either of the two came with no id."""
    if given and any(each.is_finished for each in session_days.session_days_of_session(ledger, given)):
        return None
    named = subject_named(ledger, name) if name else _settled_subject(ledger, client, given)
    if name and named is None:
        return None
    for _, earlier in debriefs_with(ledger, report.words_hash, _LOOKED_BACK):
        is_today = is_same_day((earlier.day, earlier.at), (calendar.day_of(now), now))
        is_overnight = earlier.client == client and abs(now - earlier.at) < OVERNIGHT_SECONDS
        if named and named.id != earlier.subject:
            continue
        if given:
            if is_today and (earlier.came_without_id or is_from_words(earlier.session)):
                return earlier.session
        elif (is_today or is_overnight) and not _has_moved_on(ledger, client, earlier, is_today=is_today):
            return earlier.session
    return None


def session_for(context: StudyContext, report: Report, open_session: Session | None) -> str:
    """For a finish with no id that repeats none."""
    for session_day in session_days.latest_finished(context.ledger, context.subject.id, _LOOKED_BACK):
        if (
            session_day.client == context.client
            and abs(context.now - session_day.at) < SAME_DAY_SECONDS
            and session_day.session
        ):
            if is_continued_by(context.ledger, session_day.session, report.transcript):
                return session_day.session
            break
    if open_session:
        return open_session.id
    unclaimed = session_days.unclaimed_session_days(context.ledger, context.client, context.now - OVERNIGHT_SECONDS)
    own = (each.session for each in reversed(unclaimed) if each.subject_id == context.subject.id)
    return next((each for each in own if each and not is_import_id(each)), None) or new_session_id(
        context.subject.id, context.today
    )


def claim_session_day(context: StudyContext, report: Report) -> Claim:
    """The session day that the finish goes to, having taken over what its session did before."""
    ledger = context.ledger
    of_session = session_days.session_days_of_session(ledger, context.session)
    finished = [each for each in of_session if each.is_finished and each.subject_id == context.subject.id]
    unclaimed = [each for each in of_session if not (each.is_finished or each.closed_by)]
    session_day = next((each for each in reversed(finished) if is_same_day((each.day, each.at), context.moment)), None)
    if session_day is None and not any(each.has_practice for each in unclaimed):
        # The stored transcript, sent again, shows that this is the same chat however late it comes.
        is_same_chat = is_continued_by(ledger, str(context.session), report.transcript)
        for earlier in reversed(finished[-_LOOKED_BACK:]):
            is_recent = abs(context.now - earlier.at) < RESENT_SECONDS
            if (is_recent or is_same_chat) and _was_sent_to(context, earlier, report):
                return Claim(earlier, session_days.closed_by(ledger, earlier))
    if session_day is None:
        session_day = SessionDay(
            context.subject.id, context.session, context.client, context.today, context.now, is_finished=True
        )
        session_day.number = session_days.next_number(ledger, context.subject.id)
        session_days.put_last(ledger, session_day, context.now)
    without_id = session_days.unclaimed_session_days(ledger, context.client, context.now - OVERNIGHT_SECONDS)
    for other in (*unclaimed, *(each for each in without_id if each.session is None)):
        _take_over(ledger, session_day, other)
    session_days.SESSION_DAYS.save(ledger, session_day)
    return Claim(session_day, session_days.closed_by(ledger, session_day))


def _settled_subject(ledger: Transaction, client: str, session_id: str | None) -> Subject | None:
    """The subject of the client's session, unless the session has yet to settle on one."""
    session = SESSIONS.first(ledger, "id = :id AND client = :client", id=session_id, client=client)
    if session is None or not session.is_settled:
        return None
    return remembered_subject(ledger, session.subject_id, session.subject_name)


def _has_moved_on(ledger: Transaction, client: str, earlier: Debrief, *, is_today: bool) -> bool:
    """Whether the client has since started a chat of its own, on another day or subject."""
    started = SESSIONS.first(ledger, "client = :client", "ORDER BY started DESC", client=client)
    if started is None or started.id == earlier.session:
        return False
    if started.started_at <= earlier.at:
        # Another client's finish is not the finish of this client's open chat on another subject.
        return earlier.client != client and started.is_open and started.subject_id != earlier.subject
    return not is_today or started.subject_id != earlier.subject


def _was_sent_to(context: StudyContext, session_day: SessionDay, report: Report) -> bool:
    """The same words with other results are another day's, unless the first sending could be saved only in part."""
    debriefs = (data for _, data in records_of_session_day(context.ledger, session_day.id, Debrief))
    return any(each.content == report.words_hash and each.sent in (None, report.results_hash) for each in debriefs)


def _take_over(ledger: Transaction, session_day: SessionDay, other: SessionDay) -> None:
    """Work on another day, or in another subject, stays a session day of its own."""
    if other.subject_id != session_day.subject_id or not is_same_day(
        (other.day, other.at), (session_day.day, session_day.at)
    ):
        other.closed_by = session_day.id
        session_days.SESSION_DAYS.save(ledger, other)
        return
    for record, _ in records_of_session_day(ledger, other.id, Activity):
        erase_record(ledger, record)
    session_day.reported += [each for each in other.reported if each[1] != "mistake"]
    session_days.remove_session_day(ledger, other, heir=session_day)
