"""Subjects, and the sessions that point to them."""

from deeptutor_mcp.study.ids import earlier_subject_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import Table
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Session, Subject
from deeptutor_mcp.text.likeness import normal

MAX_SESSIONS = 200

SUBJECTS = Table("subjects", Subject)
SESSIONS = Table("sessions", Session, key=("client", "id"))


def all_subjects(ledger: Transaction) -> list[Subject]:
    """The one that was last written to comes first."""
    return SUBJECTS.where(ledger, "merged_into IS NULL", "ORDER BY written_at DESC")


def active_subjects(ledger: Transaction) -> list[Subject]:
    return [subject for subject in all_subjects(ledger) if not subject.is_archived]


def subject_by_id(ledger: Transaction, subject_id: str | None) -> Subject | None:
    """The subject with this id, or the one that it was merged into."""
    subject = SUBJECTS.first(ledger, "id = :id", id=subject_id)
    return subject_by_id(ledger, subject.merged_into) if subject and subject.merged_into else subject


def subject_named(ledger: Transaction, name: str) -> Subject | None:
    """By its name, or else an alias, or else the first name that an earlier release knew it by."""
    subjects, wanted = all_subjects(ledger), normal(name)
    found = [each for each in subjects if normal(each.name) == wanted]
    found += [each for each in subjects if wanted in map(normal, each.aliases)]
    if wanted != normal(DEFAULT_SUBJECT):
        found += [each for each in subjects if each.id == earlier_subject_id(name)]
    return next(iter(found), None)


def mark_written(ledger: Transaction, subject: Subject, client: str, at: float) -> None:
    """Store it as the most recent subject, even if the clock has gone back."""
    latest = ledger.value("SELECT max(written_at) FROM subjects") or 0
    subject.written_at, subject.last_client = max(at, latest + 0.001), client
    SUBJECTS.save(ledger, subject)


def save_session(ledger: Transaction, session: Session) -> None:
    SESSIONS.save(ledger, session)
    oldest = f"SELECT client, id FROM sessions ORDER BY used_at DESC LIMIT -1 OFFSET {MAX_SESSIONS}"
    SESSIONS.delete(ledger, f"(client, id) IN ({oldest}) AND id != :kept", kept=session.id)


def recent_sessions(ledger: Transaction, client: str, now: float, seconds: float) -> list[Session]:
    """The client's last started session, and then the others that it has used within that time."""
    last = "SELECT max(started) FROM sessions WHERE client = :client"
    condition = f"client = :client AND (abs(used_at - :now) < :seconds OR started = ({last}))"
    return SESSIONS.where(ledger, condition, "ORDER BY started DESC", client=client, now=now, seconds=seconds)


def next_start(ledger: Transaction) -> int:
    return int(ledger.value("SELECT coalesce(max(started), 0) + 1 FROM sessions"))
