"""Decides which subject a call is for. One chat never changes another's subject.

A session is one chat of a client. It is "settled" once it has named its subject or saved something under it, and "open"
from `start_session` until it is finished.
"""

from dataclasses import dataclass, replace
from itertools import chain, count

from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.study.days import DAY_SECONDS, SAME_DAY_SECONDS
from deeptutor_mcp.study.ids import new_subject_id, subject_in
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import items_of_session_days
from deeptutor_mcp.study.ledger.session_days import session_days_of_session
from deeptutor_mcp.study.ledger.subjects import (
    active_subjects,
    recent_sessions,
    session_by_id,
    subject_by_id,
    subject_named,
)
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Mistake, Session, Subject
from deeptutor_mcp.text.likeness import close_names, normal

# After this long unused, a session is no longer assumed for a call with no id. Its id goes on working.
OPEN_SECONDS = DAY_SECONDS
ACTIVE_SECONDS = 3600
# A session's `used_at` alone is written at most this often, which spares a Raspberry Pi's memory card.
SAVE_USED_AT_SECONDS = 600


@dataclass(frozen=True)
class Choice:
    subject: Subject
    # The call's session, with the changes that the call makes to it.
    session: Session | None = None
    is_session_changed: bool = False
    # A warning, if the call may have come from another chat of this client, on another subject.
    doubt: str | None = None
    # A warning, if the call named no subject and could have meant another.
    assumption: str | None = None


def named_or_new(ledger: Transaction, name: str) -> Subject:
    return subject_named(ledger, name) or Subject(new_subject_id(), name)


def latest_subject(ledger: Transaction) -> Subject:
    """The subject that was last written to, or else a new "General", numbered if an archived one has that name."""
    subjects = active_subjects(ledger)
    if subjects:
        return subjects[0]
    names = chain([DEFAULT_SUBJECT], (f"{DEFAULT_SUBJECT} {number}" for number in count(2)))
    return Subject(new_subject_id(), next(name for name in names if subject_named(ledger, name) is None))


def remembered_subject(ledger: Transaction, subject_id: str | None, name: str | None) -> Subject | None:
    """The subject that a session, check or link points to: by its id, or by its name if it was not stored then."""
    found = subject_by_id(ledger, subject_id)
    if found or not name:
        return found
    return subject_named(ledger, name) or Subject(subject_id or new_subject_id(), name)


def destination(ledger: Transaction, name: str, field: str) -> Subject:
    """The subject to move things to. It may be new, unless its name looks like a typo for an existing one."""
    subject = named_or_new(ledger, name)
    likely = _likely_meant(ledger, subject)
    if likely:
        raise invalid(
            field,
            f"Nothing was changed: there is no subject {shown(name)}. Did you mean {shown(likely)}? If it is a new "
            "one, begin it with set_study_goal first.",
        )
    return subject


def did_you_mean(ledger: Transaction, subject: Subject) -> str | None:
    """A question for a read of a subject that does not exist, if its name is close to that of one that does."""
    likely = _likely_meant(ledger, subject)
    return f"There is no subject {shown(subject.name)}. Did you mean {shown(likely)}?" if likely else None


def close_name_warning(ledger: Transaction, subject: Subject) -> str | None:
    """A warning for a write that begins a subject whose name is close to that of an existing one."""
    likely = _likely_meant(ledger, subject)
    if likely is None:
        return None
    return (
        f"There was no subject {shown(subject.name)}, so this begins a new one. If the learner meant "
        f"{shown(likely)}, use that name from now on. To merge the two once this is saved, call edit_subject with "
        f"subject {shown(subject.name)} and merge_into {shown(likely)}."
    )


def _likely_meant(ledger: Transaction, subject: Subject) -> str | None:
    """For a subject that is not stored yet, the name of the existing subject whose name or alias is closest to it."""
    if subject.is_stored:
        return None
    owners = {name: each.name for each in active_subjects(ledger) for name in each.all_names}
    close = close_names(subject.name, owners)
    return owners[close[0]] if close else None


def choose_subject(ledger: Transaction, client: str, name: str | None, session_id: str | None, now: float) -> Choice:
    """The subject that the call names, or else its session's, or else the one that was last written to."""
    chats = _Chats(ledger, client, now)
    named = named_or_new(ledger, name) if name else None
    if session_id:
        stored = session_by_id(ledger, client, session_id)
        session: Session | None = stored or chats.unstarted(session_id, named)
    else:
        stored = chats.likeliest(named)
        session = stored
    if session is None:
        return Choice(named) if named else _most_recent(ledger, client)
    # A settled session keeps its subject, unless the client made up the id: it may reuse such an id for a new chat.
    is_made_up = session_id is not None and subject_in(session_id) is None
    if named and (is_made_up or not session.is_settled):
        session = replace(session, subject_id=named.id, subject_name=named.name, is_settled=True)
    is_changed = session != stored or abs(now - session.used_at) > SAVE_USED_AT_SECONDS
    session = replace(session, used_at=now)
    if named:
        # A call that names another subject than its session's is no part of that session.
        return Choice(named, session, is_changed) if chats.is_on(session, named) else Choice(named)
    subject = chats.subject_of(session)
    if subject:
        doubt = None if session_id else chats.doubt_about(session, subject)
        return Choice(subject, session, is_changed, doubt)
    if subject_in(session_id):
        raise invalid("subject", "Nothing is stored for this session's subject yet. Call again with subject.")
    return replace(_most_recent(ledger, client), session=session, is_session_changed=is_changed)


def refuse_a_second_name(ledger: Transaction, subject: Subject, session_id: str | None) -> None:
    """Refuse to create a subject for a session that has work saved under another subject.

    A model may reword the subject's name on a retry, which would save everything twice.
    """
    if subject.is_stored or not subject_in(session_id):
        return
    for session_day in session_days_of_session(ledger, session_id):
        if session_day.is_finished or items_of_session_days(ledger, [session_day.id], Mistake):
            home = subject_by_id(ledger, session_day.subject_id)
            raise invalid(
                "subject",
                f"This session is saved under {shown(home and home.name)}. Call again without subject, or without "
                "session_id if the learner has moved on to a new subject.",
            )


def _most_recent(ledger: Transaction, client: str) -> Choice:
    """The subject that was last written to, with a warning if the call may have meant another."""
    subjects = active_subjects(ledger)
    if not subjects:
        return Choice(latest_subject(ledger))
    latest = subjects[0]
    if len(subjects) == 1 and latest.last_client == client:
        return Choice(latest)
    by_another = f" by {latest.last_client}" if latest.last_client not in ("", client) else ""
    return Choice(
        latest,
        assumption=f"No subject was given, so this went to {shown(latest.name)}, the subject that was last saved "
        f"to{by_another}. If the learner meant another, send subject.",
    )


class _Chats:
    """One client's recent sessions."""

    def __init__(self, ledger: Transaction, client: str, now: float) -> None:
        self._ledger = ledger
        self._client = client
        self._now = now
        self._newest_first = recent_sessions(ledger, client, now, OPEN_SECONDS)

    def unstarted(self, session_id: str, named: Subject | None) -> Session:
        """A session for an id that is not stored: the client's own, a very old one, or another installation's."""
        if subject_in(session_id):
            days = session_days_of_session(self._ledger, session_id)
            subject_id = days[-1].subject_id if days else subject_in(session_id)
            return Session(self._client, session_id, subject_id, is_settled=True)
        default = None if named else self.likeliest(None)
        if default is None:
            return Session(self._client, session_id)
        return Session(self._client, session_id, default.subject_id, default.subject_name)

    def likeliest(self, named: Subject | None) -> Session | None:
        """The open session that a call with no id most likely comes from, the last started first."""
        candidates = [each for each in self._newest_first if self._is_open(each) and not self._is_abandoned(each)]
        if named is None:
            candidates = [each for each in candidates if not self._is_on_an_archived_subject(each)]
        else:
            # Prefer an active chat on that subject, then a chat with no subject yet, then an idle chat on it.
            same = [each for each in candidates if self.is_on(each, named)]
            active = [each for each in same if self._was_used_within(each, ACTIVE_SECONDS)]
            candidates = active or [each for each in candidates if not each.is_settled] or same
        return next(iter(candidates), None)

    def subject_of(self, session: Session) -> Subject | None:
        return remembered_subject(self._ledger, session.subject_id, session.subject_name)

    def is_on(self, session: Session, subject: Subject) -> bool:
        own = self.subject_of(session)
        return own is not None and (own.id == subject.id or normal(own.name) == normal(subject.name))

    def doubt_about(self, session: Session, taken: Subject) -> str | None:
        """A warning for a call with no session id, if the client has another chat going on another subject."""
        rivals = (
            self.subject_of(each)
            for each in self._newest_first
            if (each.is_settled or each.subject_id)
            and (self._is_open(each) or (each.started > session.started and self._was_used_within(each)))
            and not self.is_on(each, taken)
        )
        others = list(dict.fromkeys(each.name for each in rivals if each and not each.is_archived))
        if not others:
            return None
        return (
            f"No session_id was given, so {shown(taken.name)} was assumed: its session is the newest one that is "
            f"open. This connection also has a session on {', '.join(map(shown, others[:5]))}. Send session_id or "
            "subject."
        )

    def _is_on_an_archived_subject(self, session: Session) -> bool:
        subject = self.subject_of(session)
        return subject is not None and subject.is_archived

    def _is_open(self, session: Session) -> bool:
        return session.is_open and self._was_used_within(session, OPEN_SECONDS)

    def _is_abandoned(self, session: Session) -> bool:
        """Whether the client has started a newer session, and this one is unsettled or has long been idle."""
        is_newest = session is self._newest_first[0]
        is_in_use = session.is_settled and self._was_used_within(session)
        return not is_newest and not is_in_use

    def _was_used_within(self, session: Session, seconds: float = SAME_DAY_SECONDS) -> bool:
        return abs(self._now - session.used_at) < seconds
