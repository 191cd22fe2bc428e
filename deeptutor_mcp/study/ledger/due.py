"""The queries behind the queue and the timetable. Each is answered through an index.

Siblings, such as a card and its reverse, share a "sibling key". Any other item has a key of its own. So the number of
different keys among some items is how many of them can be asked in one day.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from deeptutor_mcp.study.ledger.counts import WAITING, Pile
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS, sibling_key
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import Item

# FSRS's chance of recall falls as this grows. A mistake that has had no review has no stability, and ranks weakest.
_FORGOTTEN = "(:now - used_at) / coalesce(stability, 0.1)"
_COLUMNS = "due_at, position, sibling_key, used_at, kind = 'card'"
_BY_KEY = "sibling_key IN {keys} AND +subject_id = :subject AND +deleted_at IS NULL"


class DueItem(NamedTuple):
    """What the timetable needs to know of an item. These sort by due date, and then by age."""

    due_at: float | None
    position: int
    sibling_key: str
    used_at: float
    is_card: bool


def due_item_of(item: Item) -> DueItem:
    return DueItem(item.due_at, item.position, sibling_key(item), item.used_at, item.kind == "card")


def due_items(pile: Pile, before: float) -> Iterator[DueItem]:
    return map(DueItem._make, pile.select(_COLUMNS, "due_at < :before", before=before))


def siblings_of(ledger: Transaction, item: Item) -> list[DueItem]:
    query = f"SELECT {_COLUMNS} FROM items WHERE {_BY_KEY.format(keys='(:key)')} AND position != :position"
    rows = ledger.run(query, key=sibling_key(item), subject=item.subject_id, position=item.position)
    return list(map(DueItem._make, rows))


def items_with_keys(pile: Pile, keys: Iterable[str]) -> Iterator[Item]:
    """The pile's items with these keys, the oldest first."""
    condition = pile.narrowed(_BY_KEY.format(keys=AMONG))
    return ITEMS.each(pile.ledger, condition, "ORDER BY +position", among=as_list(keys), **pile.values)


def keys_asked_between(pile: Pile, start: float, end: float) -> set[str]:
    """The keys of the items whose last review was in this period.

    The pile's kind is ignored, so both cards and mistakes count. Its subject and its tag apply.
    """
    asked = "subject_id = :subject AND used_at != 0 AND used_at >= :start AND used_at < :end AND +deleted_at IS NULL"
    query = f"SELECT json_group_array(sibling_key) FROM items WHERE {pile.narrowed(asked)}"
    return set(orjson.loads(pile.ledger.value(query, **pile.values, start=start, end=end)))


def keys_due(pile: Pile, before: float) -> set[str]:
    return _keys(pile, "due_at < :before", before=before)


def keys_begun(pile: Pile) -> set[str]:
    return _keys(pile, "due_at > 0")


def keys_waiting(pile: Pile) -> set[str]:
    return _keys(pile, WAITING)


def keys_for_last_review(pile: Pile, began_at: float, days_in_all: int, days_so_far: int) -> set[str]:
    """The keys of the begun cards whose day in the last review has come, unless they were asked since it began."""
    condition = "due_at > 0 AND +used_at < :began_at AND position % :days_in_all < :days_so_far"
    return _keys(pile, condition, began_at=began_at, days_in_all=days_in_all, days_so_far=days_so_far)


def keys_by_recall(pile: Pile, before: float, now: float, *, weakest_first: bool) -> Iterator[str]:
    """The key of each item that falls due before that time, in the order of the chance that it is still known."""
    order = f"ORDER BY {_FORGOTTEN} {'DESC' if weakest_first else 'ASC'}, position"
    # SQLite sorts far faster if it need keep only the first rows, and most rounds need no more than these.
    for page in ("LIMIT 40", "LIMIT -1 OFFSET 40"):
        for (key,) in pile.select("sibling_key", "due_at < :before", f"{order} {page}", before=before, now=now):
            yield key


def _keys(pile: Pile, condition: str, **values: Any) -> set[str]:
    # One JSON array crosses into Python several times faster than a row for each key.
    (keys,) = pile.select("json_group_array(sibling_key)", condition, **values).fetchone()
    return set(orjson.loads(keys))
