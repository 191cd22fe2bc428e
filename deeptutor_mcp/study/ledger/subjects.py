"""Subjects, and the sessions that point to them."""

from deeptutor_mcp.study.ids import earlier_subject_id
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.table import Table
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, Session, Subject
from deeptutor_mcp.text.likeness import normal

MAX_SESSIONS = 200

SUBJECTS = Table("subjects", Subject)
SESSIONS = Table("sessions", Session, key=("learner", "client", "id"))


def all_subjects(book: Book) -> list[Subject]:
    """The one that was last written to comes first."""
    return SUBJECTS.where(book, "merged_into IS NULL", "ORDER BY written_at DESC")


def active_subjects(book: Book) -> list[Subject]:
    return [subject for subject in all_subjects(book) if not subject.is_archived]


def subject_by_id(book: Book, subject_id: str | None) -> Subject | None:
    """The subject with this id, or the one that it was merged into."""
    subject = SUBJECTS.first(book, "id = :id", id=subject_id)
    return subject_by_id(book, subject.merged_into) if subject and subject.merged_into else subject


def subject_named(book: Book, name: str) -> Subject | None:
    """By its name, or else an alias, or else the first name that an earlier release knew it by."""
    subjects, wanted = all_subjects(book), normal(name)
    found = [each for each in subjects if normal(each.name) == wanted]
    found += [each for each in subjects if wanted in map(normal, each.aliases)]
    if wanted != normal(DEFAULT_SUBJECT):
        found += [each for each in subjects if each.id == earlier_subject_id(name)]
    return next(iter(found), None)


def mark_written(book: Book, subject: Subject, client: str, at: float) -> None:
    """Store it as the most recent subject, even if the clock has gone back."""
    latest = book.value("SELECT max(written_at) FROM subjects WHERE learner = :learner") or 0
    subject.written_at, subject.last_client = max(at, latest + 0.001), client
    SUBJECTS.save(book, subject)


def save_session(book: Book, session: Session) -> None:
    SESSIONS.save(book, session)
    oldest = f"SELECT rowid FROM sessions WHERE learner = :learner ORDER BY used_at DESC LIMIT -1 OFFSET {MAX_SESSIONS}"
    SESSIONS.delete(book, f"rowid IN ({oldest}) AND id != :kept", kept=session.id)


def recent_sessions(book: Book, client: str, now: float, seconds: float) -> list[Session]:
    """The client's last started session, and then the others that it has used within that time."""
    last = "SELECT max(started) FROM sessions WHERE learner = :learner AND client = :client"
    condition = f"client = :client AND (abs(used_at - :now) < :seconds OR started = ({last}))"
    return SESSIONS.where(book, condition, "ORDER BY started DESC", client=client, now=now, seconds=seconds)


def next_start(book: Book) -> int:
    return int(book.value("SELECT coalesce(max(started), 0) + 1 FROM sessions WHERE learner = :learner"))
