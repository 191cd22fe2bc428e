"""Goals, debriefs, benchmarks and results, and the parts of transcripts."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from functools import lru_cache
from itertools import groupby
from typing import TypeVar

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import AMONG, NO_LIMIT, Table, as_list
from deeptutor_mcp.study.model import SchedulerSettings, Subject, TranscriptPart
from deeptutor_mcp.study.records import Activity, Benchmark, Debrief, Goal, GoalTerms, Record, Results

Data = TypeVar("Data", Activity, Benchmark, Debrief, Goal, Results)

# A subject's last goal is the one in force. A merged subject's goals are placed this much earlier, so never last.
MERGED_GOAL_SECONDS = 1e11

RECORDS = Table(
    "records",
    Record,
    is_numbered=True,
    derived={
        "key": lambda record: record.key,
        "subject_id": lambda record: record.data.subject,
        "kind": lambda record: record.data.kind,
        "session": lambda record: getattr(record.data, "session", None),
        "content": lambda record: getattr(record.data, "content", None),
    },
)
TRANSCRIPT_PARTS = Table("transcript_parts", TranscriptPart, is_numbered=True)

_OF_KIND = "subject_id = :subject AND kind = :kind"


def save_record(ledger: Transaction, record: Record) -> Record:
    """Store a record. A new one goes after the subject's others, and a merged one among them by its time."""
    data = record.data
    if not record.position and data.first_subject:
        record.position = data.at - (MERGED_GOAL_SECONDS if isinstance(data, Goal) else 0)
    elif not record.position:
        # A position is a time, but always after the last position, even if the clock has gone back.
        last = ledger.value("SELECT max(position) FROM records WHERE subject_id = :subject", subject=data.subject)
        record.position = max(data.at, (last or 0) + 0.001)
    return RECORDS.save(ledger, record)


def record_by_key(ledger: Transaction, key: str) -> Record | None:
    return RECORDS.first(ledger, "key = :key", key=key)


def data_of(ledger: Transaction, subject_id: str, kind: type[Data], latest: int = NO_LIMIT) -> list[Data]:
    """All of a subject's records of one kind, or its latest few, oldest first."""
    order = "ORDER BY position DESC LIMIT :latest"
    found = RECORDS.where(ledger, _OF_KIND, order, subject=subject_id, kind=_name_of(kind), latest=latest)
    return [each.data for each in reversed(found) if isinstance(each.data, kind)]


def count_records(ledger: Transaction, subject_id: str, kind: type[Data]) -> int:
    return RECORDS.count(ledger, _OF_KIND, subject=subject_id, kind=_name_of(kind))


def records_of_session_day(ledger: Transaction, session_day_id: int, kind: type[Data]) -> list[tuple[Record, Data]]:
    found = RECORDS.where(ledger, "session_day_id = :id", "ORDER BY +position", id=session_day_id)
    return [(each, each.data) for each in found if isinstance(each.data, kind)]


def results_in(ledger: Transaction, subject_ids: Iterable[str]) -> list[tuple[Record, Results]]:
    found = RECORDS.each(ledger, f"subject_id IN {AMONG} AND kind = 'results'", among=as_list(subject_ids))
    return [(each, each.data) for each in found if isinstance(each.data, Results)]


def scores_of(ledger: Transaction, subject_id: str, latest: int) -> list[Record]:
    """The subject's latest benchmarks and results, oldest first."""
    condition = "subject_id = :subject AND kind IN ('benchmark', 'results')"
    return RECORDS.where(ledger, condition, "ORDER BY +position DESC LIMIT :n", subject=subject_id, n=latest)[::-1]


def debriefs_with(ledger: Transaction, content: str, most: int) -> list[Debrief]:
    """The latest debriefs whose words have this hash, in any subject."""
    found = RECORDS.each(ledger, "content = :content", "ORDER BY id DESC LIMIT :most", content=content, most=most)
    return [each.data for each in found if isinstance(each.data, Debrief)]


def goal_of(ledger: Transaction, subject_id: str) -> GoalTerms:
    query = f"SELECT data FROM records WHERE {_OF_KIND} ORDER BY position DESC LIMIT 1"
    return _terms_in(ledger.value(query, subject=subject_id, kind="goal"))


@lru_cache(maxsize=64)
def _terms_in(goal: str | None) -> GoalTerms:
    """Parse a stored goal. Every call needs its subject's, so the callers share the result, which is frozen."""
    return Goal.model_validate_json(goal).terms if goal else GoalTerms()


def day_deadline_was_set(ledger: Transaction, subject_id: str) -> date:
    """The day since which the subject's goal has had its present deadline."""
    records = RECORDS.each(ledger, _OF_KIND, "ORDER BY position DESC", subject=subject_id, kind="goal")
    goals = (each.data for each in records if isinstance(each.data, Goal))
    _, with_that_deadline = next(groupby(goals, lambda goal: goal.terms.deadline))
    return min(goal.day for goal in with_that_deadline)


def scheduler_settings_of(ledger: Transaction, subject: Subject) -> SchedulerSettings | None:
    """The settings of the subject's imported deck, with any retention that the learner chose. None without either."""
    retention = goal_of(ledger, subject.id).retention
    if retention is None:
        return subject.deck_settings
    return replace(subject.deck_settings or SchedulerSettings(), retention=retention)


def latest_debriefs(ledger: Transaction, subject_id: str | None, most: int = NO_LIMIT) -> list[tuple[str, Debrief]]:
    """The debriefs of one subject or of all, each with its summary, the newest first."""
    condition = _OF_KIND if subject_id else "kind = :kind"
    found = RECORDS.each(
        ledger, condition, "ORDER BY position DESC LIMIT :most", subject=subject_id, kind="debrief", most=most
    )
    return [(each.summary, each.data) for each in found if isinstance(each.data, Debrief)]


def has_records(ledger: Transaction, subject_id: str) -> bool:
    return RECORDS.first(ledger, "subject_id = :subject", subject=subject_id) is not None


def transcript_of(ledger: Transaction, session: str) -> list[TranscriptPart]:
    return TRANSCRIPT_PARTS.where(ledger, "session = :session", "ORDER BY +at, number", session=session)


def renumber_transcript_part(ledger: Transaction, part: TranscriptPart) -> None:
    TRANSCRIPT_PARTS.update(ledger, part, ("number", "conversation_id"))


def _name_of(kind: type[Data]) -> str:
    return str(kind.model_fields["kind"].default)
