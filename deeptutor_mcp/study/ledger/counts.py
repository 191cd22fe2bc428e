"""Counts of items, and the few to ask next. Each is answered from an index, however long the history."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import IN_SUBJECT, ITEMS, items_by_id, tag_key
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import Item, Kind, PointKey, Status

_ARCHIVED = "SELECT id FROM subjects WHERE is_archived"
# Without a value for every column of `items_by_status`, SQLite reads all older cards to find the first few of these.
_WAITING = "status = 'new' AND is_waiting = 1 AND is_suspended = 0"
_SHAKY = "status = 'shaky' AND is_waiting = 0 AND is_suspended = 0"


@dataclass(frozen=True)
class Pile:
    """A subject's items of one kind, perhaps only those with a tag."""

    ledger: Transaction
    subject_id: str
    kind: Kind
    tag: str | None = None
    # Without the cards that need a picture or a sound.
    in_words_only: bool = False
    without: Collection[str] = ()

    def count(self, condition: str = "true", **values: object) -> int:
        return ITEMS.count(self.ledger, self._with(condition), **self._values, **values)

    def where(self, condition: str, order: str, **values: object) -> list[Item]:
        return ITEMS.where(self.ledger, self._with(condition), order, **self._values, **values)

    def count_due(self, until: float, after: float = -1) -> int:
        return self.count("due_at > :after AND due_at <= :until", after=after, until=until)

    def due(self, now: float, most: int) -> list[Item]:
        """The longest due first."""
        return self.where("due_at <= :now", "ORDER BY due_at, position LIMIT :most", now=now, most=most)

    def count_waiting(self) -> int:
        return self.count(_WAITING)

    def waiting(self, most: int) -> list[Item]:
        """The oldest new cards."""
        return self.where(_WAITING, "ORDER BY position LIMIT :most", most=most)

    def talked_of_on(self, day: date, most: int) -> list[Item]:
        """The new cards that a chat added on that day."""
        condition = "day = :day AND +is_waiting = 1 AND came_in_bulk = 0"
        return self.where(condition, "ORDER BY position LIMIT :most", day=str(day), most=most)

    def shaky(self, most: int) -> list[Item]:
        """The oldest that could come into focus."""
        return self.where(f"{_SHAKY} AND NOT is_moved_on", "ORDER BY position LIMIT :most", most=most)

    def count_by_status(self) -> dict[Status, int]:
        """Without suspended cards."""
        return {status: self.count("status = :status AND NOT is_suspended", status=status.value) for status in Status}

    def count_suspended(self) -> int:
        statuses = as_list(status.value for status in Status)
        return self.count(f"status IN {AMONG} AND is_waiting = 0 AND is_suspended = 1", among=statuses)

    def evenly_spread(self, step: int) -> list[Item]:
        """A sample of the items that have a due date, at even steps in the order of those dates."""
        later = self._with("(due_at, used_at, position) > (:due_at, :used_at, :position)")
        query = (
            f"SELECT due_at, used_at, position, id FROM items WHERE {later} "
            "ORDER BY due_at, used_at, position LIMIT 1 OFFSET :skipped"
        )
        ids, place = [], {"due_at": -math.inf, "used_at": 0, "position": 0, "skipped": step // 2}
        while row := self.ledger.run(query, **self._values, **place).fetchone():
            due_at, used_at, position, item_id = row
            ids.append(item_id)
            place = {"due_at": due_at, "used_at": used_at, "position": position, "skipped": step - 1}
        return items_by_id(self.ledger, ids)

    def newest_ids(self, condition: str, **values: object) -> list[str]:
        query = f"SELECT id FROM items WHERE {self._with(condition)} ORDER BY position DESC"
        return self.ledger.column(query, **self._values, **values)

    def _with(self, condition: str) -> str:
        parts = (
            IN_SUBJECT,
            f"({condition})",
            self.tag and "instr(tag_keys, :tag)",
            self.in_words_only and "NOT needs_media",
            self.without and "id NOT IN (SELECT value FROM json_each(:without))",
        )
        return " AND ".join(str(each) for each in parts if each)

    @property
    def _values(self) -> dict[str, object]:
        return {
            "subject": self.subject_id,
            "kind": self.kind,
            "tag": self.tag and tag_key(self.tag),
            "without": as_list(self.without),
        }


def due_times(ledger: Transaction, subject_id: str) -> list[tuple[float, str]]:
    """When each of the subject's cards and mistakes falls due, with its id, the earliest first."""
    return ledger.run(
        "SELECT due_at, id FROM items WHERE subject_id = :subject "
        "AND kind IN ('card', 'mistake') AND deleted_at IS NULL AND due_at IS NOT NULL ORDER BY due_at, position",
        subject=subject_id,
    ).fetchall()


def review_times(ledger: Transaction, since: float) -> list[float]:
    made_here = "source IN ('chat', 'deeptutor') AND NOT is_void"
    return ledger.column(f"SELECT at FROM reviews WHERE at >= :since AND {made_here}", since=since)


def count_due_reviews(ledger: Transaction, subject_id: str, since: float, until: float) -> tuple[int, int]:
    """How many reviews of the subject's cards were due ones, and how many of those were not missed."""
    reviews, recalled = ledger.run(
        "SELECT count(*), total(result != 'missed') FROM reviews CROSS JOIN items ON items.id = item_id "
        "WHERE at >= :since AND at < :until AND was_due AND NOT is_void "
        "AND source != 'snapshot' AND subject_id = :subject AND kind = 'card'",
        subject=subject_id,
        since=since,
        until=until,
    ).fetchone()
    return reviews, int(recalled)


def count_misconceptions(ledger: Transaction, subject_id: str) -> tuple[int, int]:
    """How many are open, and how many resolved. Each goes by its latest mistake."""
    latest = (
        "SELECT is_resolved, max(position) FROM items WHERE subject_id = :subject "
        "AND deleted_at IS NULL AND group_key IS NOT NULL GROUP BY group_key"
    )
    total, resolved = ledger.run(f"SELECT count(*), total(is_resolved) FROM ({latest})", subject=subject_id).fetchone()
    return total - int(resolved), int(resolved)


@dataclass(frozen=True)
class OpenMistakes:
    """Those on one point."""

    count: int = 0
    latest_at: float = 0


def open_mistakes_by_point(ledger: Transaction, path_ids: Iterable[str]) -> dict[PointKey, OpenMistakes]:
    """Wherever they were made: in any subject, or in DeepTutor."""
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
    """The one with the latest mistake first."""
    return ledger.column(
        "SELECT path_id FROM items INDEXED BY items_by_point WHERE deleted_at IS NULL "
        "AND path_id != '' AND subject_id = :subject GROUP BY path_id ORDER BY max(position) DESC",
        subject=subject_id,
    )


def course_items(ledger: Transaction, subject_id: str, course_id: str | None, path_ids: Iterable[str]) -> list[Item]:
    """The items of a course and its paths that are not the subject's own, newest first."""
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
