"""The counts behind the reports. Each is answered from an index, however long the history.

In SQL, `+column` keeps SQLite from choosing an index by that column.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import Item, PointKey

_ARCHIVED = "SELECT id FROM subjects WHERE is_archived"


def count_items_asked_since(ledger: Transaction, since: float) -> int:
    query = "SELECT count(DISTINCT item_id) FROM reviews WHERE at >= :since AND result IS NOT NULL AND NOT is_void"
    return int(ledger.value(query, since=since))


def review_times(ledger: Transaction, since: float) -> list[float]:
    made_here = "source IN ('chat', 'deeptutor') AND NOT is_void"
    return ledger.column(f"SELECT at FROM reviews WHERE at >= :since AND {made_here}", since=since)


def count_due_reviews(ledger: Transaction, subject_id: str, since: float, until: float) -> tuple[int, int]:
    """How many reviews in this period were of cards that were due, and how many of those needed no help."""
    # CROSS JOIN makes SQLite start from the period's reviews, and not from all the subject's items.
    reviews, recalled = ledger.run(
        "SELECT count(*), total(result NOT IN ('missed', 'with_help')) FROM reviews "
        "CROSS JOIN items ON items.id = item_id WHERE at >= :since AND at < :until AND was_due AND NOT is_void "
        "AND source != 'snapshot' AND subject_id = :subject AND kind = 'card'",
        subject=subject_id,
        since=since,
        until=until,
    ).fetchone()
    return reviews, int(recalled)


def count_misconceptions(ledger: Transaction, subject_id: str) -> tuple[int, int]:
    """How many misconceptions are open, and how many resolved. A misconception has the state of its latest mistake."""
    # With max(), SQLite takes `is_resolved` from the row that has the maximum.
    latest = (
        "SELECT is_resolved, max(position) FROM items WHERE subject_id = :subject "
        "AND deleted_at IS NULL AND group_key IS NOT NULL GROUP BY group_key"
    )
    total, resolved = ledger.run(f"SELECT count(*), total(is_resolved) FROM ({latest})", subject=subject_id).fetchone()
    return total - int(resolved), int(resolved)


@dataclass(frozen=True)
class OpenMistakes:
    """The open mistakes on one point."""

    count: int = 0
    latest_at: float = 0


def open_mistakes_by_point(ledger: Transaction, path_ids: Iterable[str]) -> dict[PointKey, OpenMistakes]:
    """The open mistakes on each point of these paths, whether they were made in any subject or in DeepTutor."""
    rows = ledger.run(
        "SELECT path_id, point_id, count(*), max(made_at) FROM items WHERE deleted_at IS NULL "
        f"AND path_id != '' AND path_id IN {AMONG} AND is_open_mistake "
        f"AND +subject_id NOT IN ({_ARCHIVED}) GROUP BY path_id, point_id",
        among=as_list(path_ids),
    )
    return {(path_id, point_id): OpenMistakes(count, at) for path_id, point_id, count, at in rows}


@dataclass(frozen=True)
class PointMistakes:
    """One subject's mistakes on one point."""

    count: int
    unresolved: int
    session_day_ids: set[int]
    last_day: date


def mistakes_by_point(ledger: Transaction, subject_id: str, path_id: str) -> dict[str, PointMistakes]:
    rows = ledger.run(
        "SELECT point_id, count(*), count(*) - sum(is_resolved), group_concat(DISTINCT coalesce(session_day_id, 0)), "
        "max(day) FROM items INDEXED BY items_by_point WHERE deleted_at IS NULL "
        "AND path_id != '' AND path_id = :path AND subject_id = :subject AND kind = 'mistake' GROUP BY point_id",
        subject=subject_id,
        path=path_id,
    )
    return {
        point_id: PointMistakes(count, unresolved, set(map(int, session_days.split(","))), date.fromisoformat(day))
        for point_id, count, unresolved, session_days, day in rows
    }


def paths_with_mistakes(ledger: Transaction, subject_id: str) -> list[str]:
    """The ids of the paths that the subject has mistakes on, the one with the latest mistake first."""
    return ledger.column(
        "SELECT path_id FROM items INDEXED BY items_by_point WHERE deleted_at IS NULL "
        "AND path_id != '' AND subject_id = :subject GROUP BY path_id ORDER BY max(position) DESC",
        subject=subject_id,
    )


def course_items(ledger: Transaction, subject_id: str, course_id: str | None, path_ids: Iterable[str]) -> list[Item]:
    """The mistakes of other subjects, and DeepTutor's questions, that belong to the course or paths. Newest first."""
    others = "SELECT id FROM subjects WHERE id != :subject AND NOT is_archived UNION SELECT ''"
    in_course = (
        "SELECT 1 FROM entry_copies JOIN course_conversations USING (conversation_id) "
        "WHERE item_position = items.position AND course_id = :course"
    )
    condition = (
        f"subject_id IN ({others}) AND kind IN ('mistake', 'question') AND deleted_at IS NULL "
        f"AND (path_id IN {AMONG} OR EXISTS ({in_course}))"
    )
    return ITEMS.where(
        ledger, condition, "ORDER BY +position DESC", subject=subject_id, course=course_id, among=as_list(path_ids)
    )
