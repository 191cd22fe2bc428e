"""Cards, mistakes and DeepTutor's own questions, and their reviews."""

from collections.abc import Iterable
from datetime import date

from deeptutor_mcp.study import scheduler
from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ids import digest, is_local_id, is_number
from deeptutor_mcp.study.ledger.anki_notes import erase_unused_notes
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.outbox import Lane, enqueue, item_target, withdraw_untried
from deeptutor_mcp.study.ledger.table import AMONG, Table, as_list
from deeptutor_mcp.study.model import Item, Kind, Review
from deeptutor_mcp.text.likeness import likeness_key, loose, normal
from deeptutor_mcp.text.media_marks import in_words, media_in

DELETED_DAYS_KEPT = 30
DELETED_SECONDS_KEPT = DELETED_DAYS_KEPT * DAY_SECONDS
MOST_TAG_LEVELS = 6
# The start of each index that counts or orders a subject's items.
IN_SUBJECT = "subject_id = :subject AND kind = :kind AND deleted_at IS NULL"


def front_key(front: str) -> str:
    """The same for all fronts that match loosely."""
    return digest(loose(in_words(front)), length=12)


def group_key(item: Item) -> str | None:
    """Mistakes are one misconception if their labels are alike, or with no label their questions."""
    if item.kind != "mistake":
        return None
    return digest(bool(item.misconception), likeness_key(item.misconception or item.front), length=12)


def tag_key(tag: str) -> str:
    """Anki writes a space as an underscore."""
    return f"\n{normal(tag.replace('_', ' '))}\n"


def tag_keys(item: Item) -> str:
    """A card tagged Spanish::Verbs::Past is found by any run of those levels, such as Spanish, or Verbs::Past."""
    levels = (tag.split("::")[:MOST_TAG_LEVELS] for tag in item.tags)
    runs = ("::".join(each[start:end]) for each in levels for end in range(len(each) + 1) for start in range(end))
    return "".join(map(tag_key, dict.fromkeys((*item.tags, *runs))))


ITEMS = Table(
    "items",
    Item,
    key=("id",),
    derived={
        "status": lambda item: item.status.value,
        "due_at": lambda item: item.due_at,
        "is_waiting": lambda item: item.is_waiting,
        "is_resolved": lambda item: item.is_resolved,
        "is_open_mistake": lambda item: item.is_open_mistake,
        "first_day": lambda item: item.schedule.first_day and str(item.schedule.first_day),
        "lapses": lambda item: item.schedule.lapses,
        "front_key": lambda item: front_key(item.front),
        "group_key": group_key,
        "tag_keys": tag_keys,
        "media": lambda item: " ".join(media_in(item.front, item.back, item.note)),
        "needs_media": lambda item: item.needs_media,
    },
)
REVIEWS = Table("reviews", Review, key=("id",))


def save_item(book: Book, item: Item, lane: Lane = Lane.PROMPT) -> Item:
    """Store a new or changed item, and have its copy in DeepTutor follow."""
    ITEMS.save(book, item)
    enqueue(book, "item", item_target(item.key), lane, item=item.id)
    return item


def delete_item(book: Book, item: Item, now: float, lane: Lane = Lane.PROMPT) -> None:
    """Its row stays for a while, with its reviews, in case the deletion was not meant."""
    item.deleted_at = now
    save_item(book, item, lane)


def purge_deleted_items(book: Book, now: float) -> None:
    """Erase the items that can no longer be brought back, and notes that have lost their last card."""
    ITEMS.delete(book, "deleted_at < :before", before=now - DELETED_SECONDS_KEPT)
    erase_unused_notes(book)


def has_items_to_purge(book: Book, now: float) -> bool:
    return ITEMS.first(book, "deleted_at < :before", before=now - DELETED_SECONDS_KEPT) is not None


def erase_item(book: Book, item: Item, lane: Lane = Lane.PROMPT) -> None:
    ITEMS.delete(book, "id = :id", id=item.id)
    if item.number is not None or not withdraw_untried(book, item_target(item.key)):
        enqueue(book, "erase_item", item_target(item.key), lane, key=item.key)


def item_by_id(book: Book, item_id: int | None) -> Item | None:
    """A deleted one too."""
    return ITEMS.first(book, "id = :id", id=item_id)


def items_by_id(book: Book, ids: Iterable[int]) -> list[Item]:
    """In that order, without any that are deleted."""
    return [item for item in with_deleted(book, ids) if item.deleted_at is None]


def with_deleted(book: Book, ids: Iterable[int]) -> list[Item]:
    return [item for each in ids if (item := item_by_id(book, each))]


def item_by_public_id(book: Book, public_id: str) -> Item | None:
    """A deleted one too."""
    if is_local_id(public_id):
        return ITEMS.first(book, "local_id = :id", id=public_id)
    if not is_number(public_id):
        return None
    found = (ITEMS.first(book, f"{column} = :id", id=int(public_id)) for column in ("number", "former_number"))
    return next(filter(None, found), None)


def give_number(book: Book, item: Item, entry_id: int) -> None:
    """Clients go by DeepTutor's ids. One that a new DeepTutor has given out again no longer means its first item."""
    if item.number != entry_id:
        taken = "UPDATE items SET number = NULL, former_number = :id WHERE learner = :learner AND number = :id"
        book.run(taken, id=entry_id)
        item.number, item.former_number = entry_id, item.number or item.former_number


def cards_like(book: Book, subject_id: str, front: str) -> list[Item]:
    """The subject's cards whose front matches loosely, oldest first, with deleted ones."""
    # The plus keeps SQLite from choosing an index that begins with the subject.
    condition = "front_key = :key AND +subject_id = :subject AND kind = 'card'"
    return ITEMS.where(book, condition, "ORDER BY id", key=front_key(front), subject=subject_id)


def cards_like_in_any_subject(book: Book, front: str) -> list[Item]:
    return ITEMS.where(book, "front_key = :key AND +kind = 'card' AND +deleted_at IS NULL", key=front_key(front))


def items_in(book: Book, subject_id: str, kind: Kind, most: int = -1) -> list[Item]:
    """The newest first."""
    return ITEMS.where(book, IN_SUBJECT, "ORDER BY id DESC LIMIT :most", subject=subject_id, kind=kind, most=most)


def has_items(book: Book, subject_id: str, kinds: Iterable[Kind] = ("card", "mistake")) -> bool:
    return any(ITEMS.first(book, IN_SUBJECT, subject=subject_id, kind=kind) for kind in kinds)


def items_of_sittings(book: Book, sitting_ids: Iterable[int], kind: Kind, most: int = -1) -> list[Item]:
    condition = f"sitting_id IN {AMONG} AND kind = :kind AND +deleted_at IS NULL"
    return ITEMS.where(book, condition, "ORDER BY +id LIMIT :most", among=as_list(sitting_ids), kind=kind, most=most)


def begun_on(book: Book, subject_id: str, day: date) -> int:
    """How many of the subject's cards had their first review on that day."""
    return ITEMS.count(book, f"{IN_SUBJECT} AND first_day = :day", subject=subject_id, kind="card", day=str(day))


def reviews_of(book: Book, item: Item) -> list[Review]:
    """In the order of replay, with void ones."""
    return REVIEWS.where(book, "item_id = :item", "ORDER BY position, id", item=item.id)


def reviews_in_sittings(book: Book, sitting_ids: Iterable[int]) -> list[Review]:
    return REVIEWS.where(book, f"sitting_id IN {AMONG}", "ORDER BY +id", among=as_list(sitting_ids))


def add_review(book: Book, item: Item, review: Review, now: float) -> None:
    """Append a review, and work the item's schedule out anew. One that is heard of late goes where it happened."""
    reviews = reviews_of(book, item)
    place = len(reviews)
    while review.source != "chat" and place and review.at < reviews[place - 1].at <= now:
        place -= 1
    review.was_due = scheduler.is_a_due_review(scheduler.replay(reviews[:place]), review)
    before = reviews[place - 1].position if place else 0
    review.position = before + (place == len(reviews))
    reviews.insert(place, REVIEWS.save(book, review))
    standing = [each for each in reviews if not each.is_void]
    item.schedule, item.used_at = scheduler.replay(standing), standing[-1].at
    ITEMS.save(book, item)
