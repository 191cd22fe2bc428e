"""Items (cards, mistakes and DeepTutor's own questions) and their ids.

A deleted item is "in the bin" until it is erased. An "entry" is an item's copy in DeepTutor's Question Bank.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.inputs import Listing
from deeptutor_mcp.study.ledger.anki import erase_unused_notes
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import AMONG, NO_LIMIT, Table, as_list
from deeptutor_mcp.study.model import BankQuestion, Card, Item, Kind, Mistake
from deeptutor_mcp.text.likeness import likeness_key, loose, normal
from deeptutor_mcp.text.maths import with_dollars
from deeptutor_mcp.text.media_marks import in_words, media_in
from deeptutor_mcp.text.styling import unstyled

SomeItem = TypeVar("SomeItem", bound=Item)

DELETED_DAYS_KEPT = 30
DELETED_SECONDS_KEPT = DELETED_DAYS_KEPT * DAY_SECONDS
MOST_TAG_LEVELS = 6
# The start of each index that counts or orders a subject's items. In a query, a plus before a column keeps SQLite
# from choosing an index by that column.
IN_SUBJECT = "subject_id = :subject AND kind = :kind AND deleted_at IS NULL"
_LISTED_BY_STATUS = {
    None: "deleted_at IS NULL",
    "deleted": "deleted_at > :oldest",
    # The caller keeps those that the queue has for today.
    "due": "deleted_at IS NULL AND due_at IS NOT NULL",
    "suspended": "deleted_at IS NULL AND is_suspended",
    "mistake": "deleted_at IS NULL AND kind = 'mistake'",
}
# A mistake was missed once before any review.
_MISSES = "lapses + (kind = 'mistake')"
_LISTED_IN_ORDER = {
    "most_missed": f"AND {_MISSES} > 0 ORDER BY {_MISSES} DESC, status = 'secure', used_at DESC, position DESC",
    "due": "ORDER BY due_at IS NULL, due_at, position",
    "newest": "ORDER BY position DESC",
}


@lru_cache(maxsize=2048)
def front_key(front: str) -> str:
    """A key that is the same for all fronts that match loosely."""
    return digest(loose(with_dollars(unstyled(in_words(front)))), length=12)


def sibling_key(item: Item) -> str:
    """A key that the cards of one note share. A card with no note shares its key with a card that is its reverse."""
    if isinstance(item, Card) and item.note_id:
        return item.note_id
    # The words of a side that is a picture say too little to match by.
    if item.kind != "card" or item.needs_media:
        return item.id
    return "".join(sorted([front_key(item.front), front_key(item.back)]))


def group_key(mistake: Mistake) -> str:
    """A key that the mistakes of one misconception share. It is made from the label, or else from the question."""
    return digest(bool(mistake.misconception), likeness_key(mistake.misconception or mistake.front), length=12)


def tag_key(tag: str) -> str:
    """The tag between newlines, as `tag_keys` has it. An underscore counts as a space, since Anki writes spaces so."""
    return f"\n{normal(tag.replace('_', ' '))}\n"


@lru_cache(maxsize=256)
def tag_keys(tags: tuple[str, ...]) -> str:
    """The text in which tags are searched. Spanish::Verbs::Past is also found as Spanish, as Verbs::Past and so on."""
    parts = list(tags)
    for tag in tags:
        levels = tag.split("::")[:MOST_TAG_LEVELS]
        parts += ["::".join(levels[start:end]) for end in range(len(levels) + 1) for start in range(end)]
    return "".join(map(tag_key, dict.fromkeys(parts)))


ITEMS: Table[Item] = Table(
    "items",
    Card,
    Mistake,
    BankQuestion,
    key=("position",),
    is_numbered=True,
    derived={
        "kind": lambda item: item.kind,
        "status": lambda item: item.status.value,
        "due_at": lambda item: item.due_at,
        "is_waiting": lambda item: item.is_waiting,
        "is_resolved": lambda item: item.is_resolved,
        "is_open_mistake": lambda item: item.is_open_mistake,
        "first_day": lambda item: item.schedule.first_day and str(item.schedule.first_day),
        "lapses": lambda item: item.schedule.lapses,
        "front_key": lambda item: front_key(item.front),
        "stability": lambda item: item.schedule.stability,
        "sibling_key": sibling_key,
        "group_key": lambda item: group_key(item) if isinstance(item, Mistake) else None,
        "tag_keys": lambda item: tag_keys(item.tags),
        "media": lambda item: " ".join(media_in(item.front, item.back, item.explanation)),
        "needs_media": lambda item: item.needs_media,
    },
)


@dataclass
class ErasedKey:
    """A hash or the id of an item that was erased from the bin. `session` is the session or import that added it."""

    subject_id: str
    key: str
    session: str | None


ERASED_KEYS = Table("erased_keys", ErasedKey, key=("subject_id", "key"))


def only(item_type: type[SomeItem], items: Iterable[Item]) -> list[SomeItem]:
    return [item for item in items if isinstance(item, item_type)]


def save_item(ledger: Transaction, item: SomeItem) -> SomeItem:
    ITEMS.save(ledger, item)
    return item


def delete_item(ledger: Transaction, item: Item, now: float) -> None:
    """Move the item to the bin, where it stays for a while with its reviews."""
    item.deleted_at = now
    save_item(ledger, item)


def erase_item(ledger: Transaction, item: Item) -> None:
    ITEMS.delete(ledger, "id = :id", id=item.id)
    ledger.must_leave_no_trace = True


def items_in_the_bin(ledger: Transaction, subject_id: str) -> list[Item]:
    """The subject's items in the bin, with the cards that were moved out of it before they were deleted."""
    condition = "deleted_at IS NOT NULL AND :subject IN (subject_id, first_subject_id)"
    return ITEMS.where(ledger, condition, "ORDER BY deleted_at", subject=subject_id)


def erase_expired_items(ledger: Transaction, now: float) -> list[Item]:
    """Erase and return the items that have been in the bin for too long. Notes with no card left go too."""
    expired = ITEMS.where(ledger, "deleted_at < :before", before=now - DELETED_SECONDS_KEPT)
    for item in expired:
        erase_item(ledger, item)
    erase_unused_notes(ledger)
    ledger.must_leave_no_trace = True
    return expired


def has_items_to_purge(ledger: Transaction, now: float) -> bool:
    return ITEMS.first(ledger, "deleted_at < :before", before=now - DELETED_SECONDS_KEPT) is not None


def item_by_id(ledger: Transaction, item_id: str | None) -> Item | None:
    """The item with this id, even if it is in the bin."""
    return ITEMS.first(ledger, "id = :id", id=item_id)


def marked_for_the_tutor(ledger: Transaction, first_subject_id: str) -> list[Item]:
    """The items that are marked "ask my tutor", outside archived subjects. Those of the given subject come first."""
    condition = "ask_tutor AND +deleted_at IS NULL AND +subject_id IN (SELECT id FROM subjects WHERE NOT is_archived)"
    return ITEMS.where(ledger, condition, "ORDER BY subject_id != :subject, position", subject=first_subject_id)


def items_at(ledger: Transaction, positions: Sequence[int]) -> list[Item]:
    found = {item.position: item for item in ITEMS.each(ledger, f"position IN {AMONG}", among=as_list(positions))}
    return [found[position] for position in positions]


def with_deleted(ledger: Transaction, ids: Iterable[str]) -> list[Item]:
    """The items with these ids, in that order, including any that are in the bin."""
    ids = list(ids)
    if not ids:
        return []
    found = {item.id: item for item in ITEMS.each(ledger, f"id IN {AMONG}", among=as_list(ids))}
    return [found[item_id] for item_id in ids if item_id in found]


def items_by_id(ledger: Transaction, ids: Iterable[str]) -> list[Item]:
    """The items with these ids, in that order, without any that are in the bin."""
    return [item for item in with_deleted(ledger, ids) if item.deleted_at is None]


def items_known_as(ledger: Transaction, name: str | None) -> list[Item]:
    """The items with this id, including any that are in the bin. An earlier release may have given it to several."""
    by_former_id = "id IN (SELECT item_id FROM former_ids WHERE former_id = :name)"
    return ITEMS.where(ledger, f"id = :name OR {by_former_id}", name=name)


def live_item_known_as(ledger: Transaction, name: str | None) -> Item | None:
    """The first item with this id that is not in the bin."""
    return next((item for item in items_known_as(ledger, name) if item.deleted_at is None), None)


def item_with_entry(ledger: Transaction, entry_id: int) -> Item | None:
    """The item whose entry has this number in DeepTutor now."""
    return ITEMS.first(ledger, "position IN (SELECT item_position FROM entry_copies WHERE entry_id = :id)", id=entry_id)


def save_former_ids(ledger: Transaction, item_id: str, first_id: str | None, others: Iterable[object]) -> None:
    """Keep the ids that an earlier release knew an item by. `first_id` is the one in DeepTutor and in Anki's guid."""
    rows = [(str(other), item_id, False) for other in others if other is not None]
    if first_id and first_id != item_id:
        rows.append((first_id, item_id, True))
    ledger.db.executemany("INSERT OR IGNORE INTO former_ids VALUES (?, ?, ?)", rows)


def is_former_id(ledger: Transaction, name: str) -> bool:
    return bool(ledger.value("SELECT 1 FROM former_ids WHERE former_id = :name", name=name))


def first_id_of(ledger: Transaction, item_id: str) -> str:
    """The id that the item was made with. DeepTutor's entry and Anki's guid keep it through an upgrade."""
    return str(
        ledger.value("SELECT former_id FROM former_ids WHERE item_id = :id AND is_first_id", id=item_id) or item_id
    )


def first_ids(ledger: Transaction) -> dict[str, str]:
    """`first_id_of` for every item that an earlier release made, by the item's id."""
    return dict(ledger.run("SELECT item_id, former_id FROM former_ids WHERE is_first_id").fetchall())


def cards_like(ledger: Transaction, front: str) -> list[Card]:
    """The cards whose front matches loosely, oldest first: in any subject, and including any that are in the bin."""
    return only(Card, ITEMS.each(ledger, "front_key = :key", "ORDER BY position", key=front_key(front)))


def cards_moved_out_of(ledger: Transaction, subject_id: str) -> list[Card]:
    condition = "first_subject_id = :subject AND subject_id != :subject AND deleted_at IS NULL"
    return only(Card, ITEMS.each(ledger, condition, subject=subject_id))


def items_in(ledger: Transaction, subject_id: str, item_type: type[SomeItem], most: int = NO_LIMIT) -> list[SomeItem]:
    """The subject's cards or its mistakes, the newest first."""
    order = "ORDER BY position DESC LIMIT :most"
    return only(item_type, ITEMS.each(ledger, IN_SUBJECT, order, subject=subject_id, kind=item_type.kind, most=most))


def has_items(ledger: Transaction, subject_id: str, kinds: Iterable[Kind] = ("card", "mistake")) -> bool:
    query = f"SELECT 1 FROM items WHERE {IN_SUBJECT} LIMIT 1"
    return any(ledger.value(query, subject=subject_id, kind=kind) for kind in kinds)


def has_study_items(ledger: Transaction) -> bool:
    """Whether any subject has a card or a mistake, even in the bin."""
    return ITEMS.first(ledger, "subject_id > ''") is not None


def count_cards_in(ledger: Transaction, subject_id: str, most: int = NO_LIMIT) -> int:
    """How many cards the subject has. The counting stops at `most`."""
    query = f"SELECT count(*) FROM (SELECT 1 FROM items WHERE {IN_SUBJECT} LIMIT :most)"
    return int(ledger.value(query, subject=subject_id, kind="card", most=most))


def count_cards_of_session_day(ledger: Transaction, session_day_id: int) -> int:
    return ITEMS.count(ledger, "session_day_id = :id AND kind = 'card'", id=session_day_id)


def items_of_session_days(
    ledger: Transaction, session_day_ids: Iterable[int], item_type: type[SomeItem], most: int = NO_LIMIT
) -> list[SomeItem]:
    condition = f"session_day_id IN {AMONG} AND kind = :kind AND +deleted_at IS NULL"
    order = "ORDER BY +position LIMIT :most"
    found = ITEMS.each(ledger, condition, order, among=as_list(session_day_ids), kind=item_type.kind, most=most)
    return only(item_type, found)


def items_with_tag(ledger: Transaction, subject_id: str, tag: str) -> list[Item]:
    """The subject's items with this tag, including any that are in the bin."""
    condition = "subject_id = :subject AND instr(tag_keys, :tag)"
    return ITEMS.where(ledger, condition, "ORDER BY position", subject=subject_id, tag=tag_key(tag))


def listed_texts(
    ledger: Transaction, subject_ids: Iterable[str], wanted: Listing, now: float
) -> Iterable[tuple[int, str]]:
    """The position of each item with the wanted status and tag, in order. With a query, each has its text too."""
    text = "front || ' ' || back || ' ' || explanation || ' ' || coalesce(misconception, '')" if wanted.query else "''"
    status = _LISTED_BY_STATUS.get(wanted.status, "deleted_at IS NULL AND status = :status AND NOT is_suspended")
    return ledger.run(
        f"SELECT position, {text} FROM items WHERE subject_id IN {AMONG} AND {status} "
        f"AND (:tag IS NULL OR instr(tag_keys, :tag)) {_LISTED_IN_ORDER[wanted.sort]}",
        among=as_list(subject_ids),
        status=wanted.status,
        tag=wanted.tag and tag_key(wanted.tag),
        oldest=now - DELETED_SECONDS_KEPT,
    )


def sides_in(ledger: Transaction, subject_id: str, *, in_the_bin: bool) -> Iterable[tuple[str, str, str, str, str]]:
    """The id, kind, front, and the start of the back and of the example, of each of the subject's items."""
    condition = "subject_id = :subject AND (deleted_at IS NOT NULL) = :in_the_bin"
    query = f"SELECT id, kind, front, substr(back, 1, 300), substr(explanation, 1, 300) FROM items WHERE {condition}"
    return ledger.run(query, subject=subject_id, in_the_bin=in_the_bin)
