"""Counts of items, and the few to ask next. Each is answered from an index, however long the history.

A "waiting" card is new, and a "begun" card has had a review, so it has a `due_at`. A "shaky" item was missed, or
needed help, at its last review. `used_at` is when an item was last asked. In SQL, `+column` keeps SQLite from
choosing an index by that column.
"""

import math
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import IN_SUBJECT, ITEMS, items_by_id, tag_key
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import Item, Kind, PointKey, Status

_ARCHIVED = "SELECT id FROM subjects WHERE is_archived"
# Without a value for every column of `items_by_status`, SQLite reads all older cards to find the first few of these.
WAITING = "status = 'new' AND is_waiting = 1 AND is_suspended = 0"
_SHAKY = "status = 'shaky' AND is_waiting = 0 AND is_suspended = 0"


@dataclass(frozen=True)
class Pile:
    """A subject's items of one kind, perhaps only those with a tag. An iterator reads each row as it is taken."""

    ledger: Transaction
    subject_id: str
    kind: Kind
    tag: str | None = None
    # Leaves out the cards that need a picture or a sound.
    in_words_only: bool = False

    def count(self, condition: str = "true", **values: object) -> int:
        return ITEMS.count(self.ledger, self._in_this_pile(condition), **self.values, **values)

    def each(self, condition: str, order: str, **values: object) -> Iterator[Item]:
        return ITEMS.each(self.ledger, self._in_this_pile(condition), f"ORDER BY {order}", **self.values, **values)

    def select(self, columns: str, condition: str, order: str = "", **values: object) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM items WHERE {self._in_this_pile(condition)} {order}"
        return self.ledger.run(query, **self.values, **values)

    def includes(self, item: Item) -> bool:
        return self.count("position = :position", position=item.position) > 0

    def count_due(self, until: float) -> int:
        return self.count("due_at <= :until", until=until)

    def due_with_untried_last(self, now: float, most: int) -> list[Item]:
        """The due items, with those that the learner has never answered at the end."""
        order = "status = 'new' AND NOT is_open_mistake, due_at, position LIMIT :most"
        return list(self.each("due_at <= :now", order, now=now, most=most))

    def count_waiting(self) -> int:
        return self.count(WAITING)

    def waiting(self) -> Iterator[Item]:
        """The new cards, the oldest first."""
        return self.each(WAITING, "position")

    def added_in_chats_on(self, day: date) -> Iterator[Item]:
        """The new cards that were added on that day, except in bulk."""
        return self.each("day = :day AND +is_waiting = 1 AND came_in_bulk = 0", "position LIMIT 1000", day=str(day))

    def count_begun_on(self, day: date) -> int:
        return self.count("first_day = :day", day=str(day))

    def shaky(self) -> Iterator[Item]:
        """The shaky cards, the oldest first, except those that the learner has chosen to move on from."""
        return self.each(f"{_SHAKY} AND NOT is_moved_on", "position")

    def has_media(self) -> bool:
        """Whether any of the subject's cards needs a picture or a sound."""
        query = f"SELECT 1 FROM items WHERE {IN_SUBJECT} AND needs_media = 1 LIMIT 1"
        return bool(self.ledger.value(query, **self.values))

    def count_long_overdue(self, now: float) -> int:
        """How many learning or secure cards are overdue by more than a month, and by more than their last interval."""
        condition = "due_at < :now - :month AND :now - due_at > due_at - used_at AND +status IN ('learning', 'secure')"
        return self.count(condition, now=now, month=30 * DAY_SECONDS)

    def often_missed(self) -> Iterator[Item]:
        """The cards with four misses or more that are not secure yet, the most missed first."""
        return self.each("lapses >= 4 AND NOT is_suspended AND +status != 'secure'", "lapses DESC")

    def ever_missed(self) -> Iterator[Item]:
        """The items with any miss, the most missed first."""
        return self.each("lapses > 0", "lapses DESC, position")

    def count_by_status(self) -> dict[Status, int]:
        """How many items have each status. Suspended items are not counted."""
        return {status: self.count("status = :status AND NOT is_suspended", status=status.value) for status in Status}

    def count_suspended(self) -> int:
        statuses = ", ".join(f"'{status}'" for status in Status)
        return self.count(f"status IN ({statuses}) AND is_waiting = 0 AND is_suspended = 1")

    def evenly_spread(self, step: int) -> list[Item]:
        """A sample of the items that have a due date, at even steps in the order of those dates."""
        later = self._in_this_pile("(due_at, position) > (:due_at, :position)")
        query = f"SELECT due_at, position, id FROM items WHERE {later} ORDER BY due_at, position LIMIT 1 OFFSET :skip"
        ids = []
        row = self.ledger.run(query, **self.values, due_at=-math.inf, position=0, skip=step // 2).fetchone()
        while row:
            ids.append(row[2])
            row = self.ledger.run(query, **self.values, due_at=row[0], position=row[1], skip=step - 1).fetchone()
        return items_by_id(self.ledger, ids)

    def newest_ids(self, status: str) -> list[str]:
        """The ids of the items with this status, newest first. Suspended items have only the status "suspended"."""
        condition = "is_suspended" if status == "suspended" else "status = :status AND NOT is_suspended"
        query = f"SELECT id FROM items WHERE {self._in_this_pile(condition)} ORDER BY position DESC"
        return self.ledger.column(query, **self.values, status=status)

    def _in_this_pile(self, condition: str) -> str:
        return self.narrowed(f"{IN_SUBJECT} AND ({condition})")

    def narrowed(self, condition: str) -> str:
        """The condition, with the pile's tag and its need for words added."""
        if self.tag:
            condition += " AND instr(tag_keys, :tag)"
        if self.in_words_only:
            condition += " AND NOT needs_media"
        return condition

    @property
    def values(self) -> dict[str, object]:
        return {"subject": self.subject_id, "kind": self.kind, "tag": self.tag and tag_key(self.tag)}


def own_questions(ledger: Transaction) -> Pile:
    """DeepTutor's own questions, which belong to no subject."""
    return Pile(ledger, "", "question")


def count_items_asked_since(ledger: Transaction, since: float) -> int:
    query = "SELECT count(DISTINCT item_id) FROM reviews WHERE at >= :since AND result IS NOT NULL AND NOT is_void"
    return int(ledger.value(query, since=since))


def review_times(ledger: Transaction, since: float) -> list[float]:
    made_here = "source IN ('chat', 'deeptutor') AND NOT is_void"
    return ledger.column(f"SELECT at FROM reviews WHERE at >= :since AND {made_here}", since=since)


def count_due_reviews(ledger: Transaction, subject_id: str, since: float, until: float) -> tuple[int, int]:
    """How many reviews in this period were of cards that were due, and how many of those needed no help."""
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
