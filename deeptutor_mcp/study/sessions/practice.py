"""What was practised in a sitting."""

from collections import Counter
from dataclasses import dataclass

from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import item_by_id, items_of_sittings, reviews_in_sittings
from deeptutor_mcp.study.model import Sitting

# A record in DeepTutor names so many of the latest results, each by so much of its question.
MAX_NAMED, NAME_CHARS = 40, 80


@dataclass(frozen=True)
class Practised:
    question: str
    # A card's result, or "mistake".
    result: str
    # None if the item is gone, or the result is known only from DeepTutor's copy.
    public_id: str | None = None
    at: float = 0


def practised_in(book: Book, sitting: Sitting, *, with_mistakes: bool) -> list[Practised]:
    """Every result that stands, in order."""
    found = [
        Practised(item.front, str(review.result), item.public_id if item.deleted_at is None else None, review.at)
        for review in reviews_in_sittings(book, [sitting.id])
        if not review.is_void and (item := item_by_id(book, review.item_id))
    ]
    if with_mistakes and not sitting.is_pulled:
        mistakes = items_of_sittings(book, [sitting.id], "mistake")
        found += [Practised(each.front, "mistake", each.public_id, each.made_at) for each in mistakes]
    reported = [Practised(*each) for each in sitting.reported if with_mistakes or each[1] != "mistake"]
    return reported + sorted(found, key=lambda each: each.at)


def counts_of(sitting: Sitting, practised: list[Practised]) -> dict[str, int]:
    """By result. DeepTutor's copy of a sitting counts more than it names."""
    return sitting.reported_counts or dict(Counter(each.result for each in practised))


def latest_named(practised: list[Practised], most: int = MAX_NAMED) -> list[tuple[str, str]]:
    return [(each.question[:NAME_CHARS], each.result) for each in practised[-most:]]
