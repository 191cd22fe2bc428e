"""Subjects, and the sessions that point to them."""

from deeptutor_mcp.study.ids import earlier_subject_id, subject_in
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import Table
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Session, Subject
from deeptutor_mcp.text.likeness import normal

MAX_SESSIONS = 200

SUBJECTS = Table("subjects", Subject)
SESSIONS = Table("sessions", Session, key=("client", "id"))


def all_subjects(ledger: Transaction) -> list[Subject]:
    """The subjects that have not been merged into another, the one that was last written to first."""
    return SUBJECTS.where(ledger, "merged_into IS NULL", "ORDER BY written_at DESC")


def active_subjects(ledger: Transaction) -> list[Subject]:
    return [subject for subject in all_subjects(ledger) if not subject.is_archived]


def subject_by_id(ledger: Transaction, subject_id: str | None) -> Subject | None:
    """The subject with this id, or the one that it was merged into."""
    subject = SUBJECTS.get(ledger, subject_id)
    return subject_by_id(ledger, subject.merged_into) if subject and subject.merged_into else subject


def subject_named(ledger: Transaction, name: str) -> Subject | None:
    """The subject with this name, or else this alias, or else whose id an earlier release made from this name."""
    subjects = all_subjects(ledger)
    wanted = normal(name)
    found = [each for each in subjects if normal(each.name) == wanted]
    found += [each for each in subjects if wanted in map(normal, each.aliases)]
    if wanted != normal(DEFAULT_SUBJECT):
        found += [each for each in subjects if each.id == earlier_subject_id(name)]
    return next(iter(found), None)


def mark_written(ledger: Transaction, subject: Subject, client: str, at: float) -> None:
    """Store the subject as the most recent, even if the clock has gone back."""
    latest = ledger.value("SELECT max(written_at) FROM subjects") or 0
    subject.written_at = max(at, latest + 0.001)
    subject.last_client = client
    SUBJECTS.save(ledger, subject)


def save_session(ledger: Transaction, session: Session) -> None:
    """Store the session, and drop the least recently used beyond MAX_SESSIONS."""
    SESSIONS.save(ledger, session)
    oldest = f"SELECT client, id FROM sessions ORDER BY used_at DESC LIMIT -1 OFFSET {MAX_SESSIONS}"
    SESSIONS.delete(ledger, f"(client, id) IN ({oldest}) AND id != :kept", kept=session.id)


def recent_sessions(ledger: Transaction, client: str, now: float, seconds: float) -> list[Session]:
    """The client's last started session, and then the others that it has used within that time."""
    last = "SELECT max(started) FROM sessions WHERE client = :client"
    condition = f"client = :client AND (abs(used_at - :now) < :seconds OR started = ({last}))"
    return SESSIONS.where(ledger, condition, "ORDER BY started DESC", client=client, now=now, seconds=seconds)


def save_as_last_started(ledger: Transaction, session: Session) -> None:
    session.started = ledger.value("SELECT coalesce(max(started), 0) + 1 FROM sessions")
    save_session(ledger, session)


def last_started_session(ledger: Transaction, client: str) -> Session | None:
    return SESSIONS.first(ledger, "client = :client", "ORDER BY started DESC", client=client)


def session_by_id(ledger: Transaction, client: str, session_id: str) -> Session | None:
    """The client's session with this id. An id that we gave out may also have been carried over from another client."""
    condition = "id = :id" if subject_in(session_id) else "id = :id AND client = :client"
    return SESSIONS.first(ledger, condition, "ORDER BY client != :client", id=session_id, client=client)
