"""A subject's cards or mistakes as a "pile" to count and to pick from. Each query is answered through an index.

A "waiting" card is new, and a "begun" card has had a review, so it has a `due_at`. A "shaky" item was missed, or
needed help, at its last review. Siblings, such as a card and its reverse, share a "sibling key", and any other item has
a key of its own. So the number of different keys among some items is how many of them can be asked in one day.
In SQL, `+column` keeps SQLite from choosing an index by that column.
"""

import math
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import orjson

from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import IN_SUBJECT, ITEMS, items_by_id, sibling_key, tag_key
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import Item, Kind, Status

# Without a value for every column of `items_by_status`, SQLite reads all older cards to find the first few of these.
_WAITING = "status = 'new' AND is_waiting = 1 AND is_suspended = 0"
_SHAKY = "status = 'shaky' AND is_waiting = 0 AND is_suspended = 0"
# FSRS's chance of recall falls as this grows. A mistake that has had no review has no stability, and ranks weakest.
_FORGOTTEN = "(:now - used_at) / coalesce(stability, 0.1)"
_IN_SUBJECT_BY_ANOTHER_INDEX = "+subject_id = :subject AND +deleted_at IS NULL"
_DUE_ITEM_COLUMNS = "due_at, position, sibling_key, used_at, kind = 'card'"


class DueItem(NamedTuple):
    """What the timetable needs to know of an item. These sort by due date, and then by age."""

    due_at: float | None
    position: int
    sibling_key: str
    used_at: float
    is_card: bool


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
        return ITEMS.count(self.ledger, self._in_this_pile(condition), **self._values, **values)

    def each(self, condition: str, order: str, **values: object) -> Iterator[Item]:
        return ITEMS.each(self.ledger, self._in_this_pile(condition), f"ORDER BY {order}", **self._values, **values)

    def includes(self, item: Item) -> bool:
        return self.count("position = :position", position=item.position) > 0

    def count_due(self, until: float) -> int:
        return self.count("due_at <= :until", until=until)

    def due_with_untried_last(self, now: float, most: int) -> list[Item]:
        """The due items, with those that the learner has never answered at the end."""
        order = "status = 'new' AND NOT is_open_mistake, due_at, position LIMIT :most"
        return list(self.each("due_at <= :now", order, now=now, most=most))

    def count_waiting(self) -> int:
        return self.count(_WAITING)

    def waiting(self) -> Iterator[Item]:
        """The new cards, the oldest first."""
        return self.each(_WAITING, "position")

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
        return bool(self.ledger.value(query, **self._values))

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
        row = self.ledger.run(query, **self._values, due_at=-math.inf, position=0, skip=step // 2).fetchone()
        while row:
            ids.append(row[2])
            row = self.ledger.run(query, **self._values, due_at=row[0], position=row[1], skip=step - 1).fetchone()
        return items_by_id(self.ledger, ids)

    def newest_ids(self, status: str) -> list[str]:
        """The ids of the items with this status, newest first. Suspended items have only the status "suspended"."""
        condition = "is_suspended" if status == "suspended" else "status = :status AND NOT is_suspended"
        return [item_id for (item_id,) in self._select("id", condition, "ORDER BY position DESC", status=status)]

    def due_items(self, before: float) -> Iterator[DueItem]:
        return map(DueItem._make, self._select(_DUE_ITEM_COLUMNS, "due_at < :before", before=before))

    def items_with_keys(self, keys: Iterable[str]) -> Iterator[Item]:
        """The items with these sibling keys, the oldest first."""
        condition = self._narrowed(f"sibling_key IN {AMONG} AND {_IN_SUBJECT_BY_ANOTHER_INDEX}")
        return ITEMS.each(self.ledger, condition, "ORDER BY +position", among=as_list(keys), **self._values)

    def keys_asked_between(self, start: float, end: float) -> set[str]:
        """The keys of the items whose last review was in this period. Cards and mistakes count, whatever the `kind`."""
        asked = "subject_id = :subject AND used_at != 0 AND used_at >= :start AND used_at < :end"
        return self._keys_where(self._narrowed(f"{asked} AND +deleted_at IS NULL"), start=start, end=end)

    def keys_due(self, before: float) -> set[str]:
        return self._keys_where(self._in_this_pile("due_at < :before"), before=before)

    def keys_begun(self) -> set[str]:
        return self._keys_where(self._in_this_pile("due_at > 0"))

    def keys_waiting(self) -> set[str]:
        return self._keys_where(self._in_this_pile(_WAITING))

    def keys_for_last_review(self, began_at: float, days_in_all: int, days_so_far: int) -> set[str]:
        """The keys of the begun cards whose day in the last review has come, unless they were asked since it began."""
        condition = self._in_this_pile("due_at > 0 AND +used_at < :began_at AND position % :in_all < :so_far")
        return self._keys_where(condition, began_at=began_at, in_all=days_in_all, so_far=days_so_far)

    def keys_by_recall(self, before: float, now: float, *, weakest_first: bool) -> Iterator[str]:
        """The key of each item that falls due before that time, in the order of the chance that it is still known."""
        order = f"ORDER BY {_FORGOTTEN} {'DESC' if weakest_first else 'ASC'}, position"
        # SQLite sorts far faster if it need keep only the first rows, and most rounds need no more than these.
        for page in ("LIMIT 40", "LIMIT -1 OFFSET 40"):
            for (key,) in self._select("sibling_key", "due_at < :before", f"{order} {page}", before=before, now=now):
                yield key

    def _keys_where(self, condition: str, **values: object) -> set[str]:
        # One JSON array crosses into Python several times faster than a row for each key.
        query = f"SELECT json_group_array(sibling_key) FROM items WHERE {condition}"
        return set(orjson.loads(self.ledger.value(query, **self._values, **values)))

    def _select(self, columns: str, condition: str, order: str = "", **values: object) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM items WHERE {self._in_this_pile(condition)} {order}"
        return self.ledger.run(query, **self._values, **values)

    def _in_this_pile(self, condition: str) -> str:
        return self._narrowed(f"{IN_SUBJECT} AND ({condition})")

    def _narrowed(self, condition: str) -> str:
        """The condition, with the pile's tag and its need for words added."""
        if self.tag:
            condition += " AND instr(tag_keys, :tag)"
        if self.in_words_only:
            condition += " AND NOT needs_media"
        return condition

    @property
    def _values(self) -> dict[str, object]:
        return {"subject": self.subject_id, "kind": self.kind, "tag": self.tag and tag_key(self.tag)}


def deeptutor_questions(ledger: Transaction) -> Pile:
    """DeepTutor's own questions, which belong to no subject."""
    return Pile(ledger, "", "question")


def due_item_of(item: Item) -> DueItem:
    return DueItem(item.due_at, item.position, sibling_key(item), item.used_at, item.kind == "card")


def siblings_of(ledger: Transaction, item: Item) -> list[DueItem]:
    condition = f"sibling_key = :key AND {_IN_SUBJECT_BY_ANOTHER_INDEX} AND position != :position"
    query = f"SELECT {_DUE_ITEM_COLUMNS} FROM items WHERE {condition}"
    rows = ledger.run(query, key=sibling_key(item), subject=item.subject_id, position=item.position)
    return list(map(DueItem._make, rows))
