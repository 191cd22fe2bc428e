"""Goals, debriefs, benchmarks and results, and the parts of transcripts."""

from typing import TypeVar

from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.outbox import Lane, enqueue, subject_target
from deeptutor_mcp.study.ledger.table import Table
from deeptutor_mcp.study.model import TranscriptPart
from deeptutor_mcp.study.records import Activity, Benchmark, Debrief, Goal, GoalTerms, Record, Results

Data = TypeVar("Data", Activity, Benchmark, Debrief, Goal, Results)

# A merged subject's goals are put this long before their time, so that the target keeps its own.
MERGED_GOAL_SECONDS = 1e11

RECORDS = Table(
    "records",
    Record,
    key=("id",),
    derived={
        "key": lambda record: record.key,
        "subject_id": lambda record: record.data.subject,
        "kind": lambda record: record.data.kind,
        "session": lambda record: getattr(record.data, "session", None),
        "content": lambda record: getattr(record.data, "content", None),
    },
)
TRANSCRIPT_PARTS = Table("transcript_parts", TranscriptPart, key=("id",))

_OF_KIND = "subject_id = :subject AND kind = :kind"


def position_for(book: Book, record: Record) -> float:
    """After the subject's others, even if the clock has gone back. A merged record goes among them by its time."""
    data = record.data
    if data.first_subject:
        return data.at - (MERGED_GOAL_SECONDS if isinstance(data, Goal) else 0)
    query = "SELECT max(position) FROM records WHERE learner = :learner AND subject_id = :subject"
    return float(max(data.at, (book.value(query, subject=data.subject) or 0) + 0.001))


def save_record(book: Book, record: Record, lane: Lane = Lane.PROMPT) -> Record:
    """Store a new or changed record, and have its copy in DeepTutor follow."""
    record.position = record.position or position_for(book, record)
    RECORDS.save(book, record)
    target = record_target(record) if lane is Lane.AFTER_A_PAUSE else subject_target(record.data.subject)
    enqueue(book, "record", target, lane, record=record.id)
    return record


def record_target(record: Record) -> str:
    """For a change in place, which need not wait its turn among the subject's new records."""
    return f"record {record.id}"


def erase_record(book: Book, record: Record, lane: Lane = Lane.PROMPT) -> None:
    RECORDS.delete(book, "id = :id", id=record.id)
    where = {"notebook": record.notebook_id, "remote_id": record.remote_id}
    enqueue(
        book,
        "erase_record",
        subject_target(record.data.subject),
        lane,
        key=record.key,
        subject=record.data.subject,
        **where,
    )


def link_record(book: Book, record_id: int, notebook_id: str | None, remote_id: str | None) -> None:
    """Note where its copy is, or that it has none."""
    statement = "UPDATE records SET notebook_id = :notebook, remote_id = :remote WHERE learner = :learner AND id = :id"
    book.run(statement, id=record_id, notebook=notebook_id, remote=remote_id)


def record_by_key(book: Book, key: str) -> Record | None:
    return RECORDS.first(book, "key = :key", key=key)


def data_of(book: Book, subject_id: str, kind: type[Data], latest: int = -1) -> list[Data]:
    """All of a subject's records of one kind, or its latest few, oldest first."""
    order = "ORDER BY position DESC LIMIT :latest"
    found = RECORDS.where(book, _OF_KIND, order, subject=subject_id, kind=_name_of(kind), latest=latest)
    return [each.data for each in reversed(found) if isinstance(each.data, kind)]


def count_records(book: Book, subject_id: str, kind: type[Data]) -> int:
    return RECORDS.count(book, _OF_KIND, subject=subject_id, kind=_name_of(kind))


def records_of_sitting(book: Book, sitting_id: int, kind: type[Data]) -> list[tuple[Record, Data]]:
    found = RECORDS.where(book, "sitting_id = :id", "ORDER BY +position", id=sitting_id)
    return [(each, each.data) for each in found if isinstance(each.data, kind)]


def debriefs_with(book: Book, content: str, most: int) -> list[tuple[Record, Debrief]]:
    """The latest with those words, in any subject."""
    found = RECORDS.where(book, "content = :content", "ORDER BY id DESC LIMIT :most", content=content, most=most)
    return [(each, each.data) for each in found if isinstance(each.data, Debrief)]


def goal_of(book: Book, subject_id: str) -> GoalTerms:
    return next((goal.terms for goal in data_of(book, subject_id, Goal, latest=1)), GoalTerms())


def has_records(book: Book, subject_id: str) -> bool:
    return RECORDS.first(book, "subject_id = :subject", subject=subject_id) is not None


def transcript_of(book: Book, session: str) -> list[TranscriptPart]:
    return TRANSCRIPT_PARTS.where(book, "session = :session", "ORDER BY +at, number", session=session)


def _name_of(kind: type[Data]) -> str:
    return str(kind.model_fields["kind"].default)
