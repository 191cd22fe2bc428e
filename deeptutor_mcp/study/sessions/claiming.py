"""Which session and sitting a finish belongs to. Clients leave the id out, add it on a retry, and repeat a finish."""

from dataclasses import dataclass, field
from functools import cached_property

from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.days import DAY_SECONDS, SAME_SITTING_SECONDS, Calendar, is_same_day
from deeptutor_mcp.study.ids import digest, is_from_words, is_import_id, new_session_id
from deeptutor_mcp.study.inputs import CardResult, Message, NewCard, NewMistake, PointResult
from deeptutor_mcp.study.ledger import sittings
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.records import debriefs_with, erase_record, records_of_sitting
from deeptutor_mcp.study.ledger.subjects import SESSIONS, subject_named
from deeptutor_mcp.study.model import Session, Sitting, Subject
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
    """The finished sitting, and the others whose results the finish may repeat."""

    sitting: Sitting
    closed: list[Sitting]

    @property
    def sittings(self) -> list[Sitting]:
        recent = [each for each in self.closed if abs(self.sitting.at - each.at) < LATE_FINISH_SECONDS]
        return [*recent, self.sitting]


def session_repeated_by(
    book: Book, client: str, report: Report, given: str | None, name: str | None, now: float, calendar: Calendar
) -> str | None:
    """The session of an earlier finish that this one sends again, if either of the two came with no id."""
    if given and any(each.is_finished for each in sittings.sittings_of_session(book, given)):
        return None
    named = subject_named(book, name) if name else _settled_subject(book, client, given)
    if name and named is None:
        return None
    for _, earlier in debriefs_with(book, report.words_hash, _LOOKED_BACK):
        is_today = is_same_day((earlier.day, earlier.at), (calendar.day_of(now), now))
        is_overnight = earlier.client == client and abs(now - earlier.at) < OVERNIGHT_SECONDS
        if named and named.id != earlier.subject:
            continue
        if given:
            if is_today and (earlier.came_without_id or is_from_words(earlier.session)):
                return earlier.session
        elif (is_today or is_overnight) and not _has_moved_on(book, client, earlier, is_today=is_today):
            return earlier.session
    return None


def session_for(study: Study, report: Report, open_session: Session | None) -> str:
    """For a finish with no id that repeats none."""
    for sitting in sittings.latest_finished(study.book, study.subject.id, _LOOKED_BACK):
        if sitting.client == study.client and abs(study.now - sitting.at) < SAME_SITTING_SECONDS and sitting.session:
            if is_continued_by(study.book, sitting.session, report.transcript):
                return sitting.session
            break
    if open_session:
        return open_session.id
    unclaimed = sittings.unclaimed_sittings(study.book, study.client, study.now - OVERNIGHT_SECONDS)
    own = (each.session for each in reversed(unclaimed) if each.subject_id == study.subject.id)
    return next((each for each in own if each and not is_import_id(each)), None) or new_session_id(
        study.subject.id, study.today
    )


def claim_sitting(study: Study, report: Report) -> Claim:
    """The sitting that the finish goes to, having taken over what its session did before."""
    book = study.book
    of_session = sittings.sittings_of_session(book, study.session)
    finished = [each for each in of_session if each.is_finished and each.subject_id == study.subject.id]
    unclaimed = [each for each in of_session if not (each.is_finished or each.closed_by)]
    sitting = next((each for each in reversed(finished) if is_same_day((each.day, each.at), study.moment)), None)
    if sitting is None and not any(each.has_practice for each in unclaimed):
        # The stored transcript, sent again, shows that this is the same chat however late it comes.
        is_same_chat = is_continued_by(book, str(study.session), report.transcript)
        for earlier in reversed(finished[-_LOOKED_BACK:]):
            is_recent = abs(study.now - earlier.at) < RESENT_SECONDS
            if (is_recent or is_same_chat) and _was_sent_to(study, earlier, report):
                return Claim(earlier, sittings.closed_by(book, earlier))
    if sitting is None:
        sitting = Sitting(study.subject.id, study.session, study.client, study.today, study.now, is_finished=True)
        sitting.number = sittings.next_number(book, study.subject.id)
        sittings.put_last(book, sitting, study.now)
    without_id = sittings.unclaimed_sittings(book, study.client, study.now - OVERNIGHT_SECONDS)
    for other in (*unclaimed, *(each for each in without_id if each.session is None)):
        _take_over(book, sitting, other)
    sittings.SITTINGS.save(book, sitting)
    return Claim(sitting, sittings.closed_by(book, sitting))


def _settled_subject(book: Book, client: str, session_id: str | None) -> Subject | None:
    """The subject of the client's session, unless the session has yet to settle on one."""
    session = SESSIONS.first(book, "id = :id AND client = :client", id=session_id, client=client)
    if session is None or not session.is_settled:
        return None
    return remembered_subject(book, session.subject_id, session.subject_name)


def _has_moved_on(book: Book, client: str, earlier: Debrief, *, is_today: bool) -> bool:
    """Whether the client has since started a chat of its own, on another day or subject."""
    started = SESSIONS.first(book, "client = :client", "ORDER BY started DESC", client=client)
    if started is None or started.id == earlier.session:
        return False
    if started.started_at <= earlier.at:
        # Another client's finish is not the finish of this client's open chat on another subject.
        return earlier.client != client and started.is_open and started.subject_id != earlier.subject
    return not is_today or started.subject_id != earlier.subject


def _was_sent_to(study: Study, sitting: Sitting, report: Report) -> bool:
    """The same words with other results are another day's, unless the first sending could be saved only in part."""
    debriefs = (data for _, data in records_of_sitting(study.book, sitting.id, Debrief))
    return any(each.content == report.words_hash and each.sent in (None, report.results_hash) for each in debriefs)


def _take_over(book: Book, sitting: Sitting, other: Sitting) -> None:
    """Work on another day, or in another subject, stays a sitting of its own."""
    if other.subject_id != sitting.subject_id or not is_same_day((other.day, other.at), (sitting.day, sitting.at)):
        other.closed_by = sitting.id
        sittings.SITTINGS.save(book, other)
        return
    for record, _ in records_of_sitting(book, other.id, Activity):
        erase_record(book, record)
    sitting.reported += [each for each in other.reported if each[1] != "mistake"]
    sittings.remove_sitting(book, other, heir=sitting)
