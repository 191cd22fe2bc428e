"""A subject's cards or mistakes in a few bytes each, so that finding one or counting all does not read them all again.

It is only remembered, and is checked against DeepTutor before it is believed.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple, TypeVar

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.store.entries import Card, Entry, Mistake, Reviews, Status, parse_entry
from deeptutor_mcp.study.store.formats import MistakeNotes, material_id
from deeptutor_mcp.study.store.subject import FOREIGN_WRITE, Study
from deeptutor_mcp.text.likeness import loose
from deeptutor_mcp.upstream.api import PAGE

PAGES_AT_ONCE = 2
REVIEW_DAYS = 90
# Up to this many, mistakes are read anew for every count.
FEW_MISTAKES = 1600

Kept = TypeVar("Kept")


class Standing(NamedTuple):
    # A hash of the front, the same for all that match it loosely.
    front: int
    status: Status
    due_at: float | None


@dataclass(frozen=True)
class Counted(Generic[Kept]):
    # By entry id. Fewer than `total` if time ran out.
    items: dict[int, Kept]
    total: int


@dataclass
class EntryIndex(Generic[Kept]):
    material: str
    keep: Callable[[Any], Kept]
    items: dict[int, Kept] = field(default_factory=dict)
    # By UTC day, the reviews in the workspace that `items` takes account of.
    reviews: Counter[str] = field(default_factory=Counter)
    # The last write of another process when it was counted, and when it was caught up. None before the first time.
    counted_after: str | None = None
    caught_up_after: str | None = None
    # While the entries are being read anew: those seen so far, oldest first.
    reading: dict[int, Kept] | None = None

    def note(self, entry: Entry) -> None:
        self.items[entry.id] = kept = self.keep(entry)
        if self.reading and entry.id in self.reading:
            self.reading[entry.id] = kept


def cards_of(study: Study) -> EntryIndex[Standing]:
    material = material_id(study.subject.id, "cards")
    index: EntryIndex[Standing] = study.subject.remembered.setdefault(material, EntryIndex(material, _standing))
    return index


def _mistakes_of(study: Study) -> EntryIndex[Mistake]:
    material = material_id(study.subject.id, "mistakes")
    index: EntryIndex[Mistake] = study.subject.remembered.setdefault(material, EntryIndex(material, _without_text))
    return index


def note(study: Study, entry: Entry) -> None:
    """Take in an entry that was read or written just now."""
    if isinstance(entry, Card) and entry.subject_id == study.subject.id:
        cards_of(study).note(entry)
    elif isinstance(entry, Mistake) and entry.subject_id == study.subject.id and _mistakes_of(study).items:
        _mistakes_of(study).note(entry)


def note_review(study: Study, at: float) -> None:
    """Take in a review of ours, which every subject's index would otherwise put down to someone else."""
    for index in study.subject.remembered.values():
        if isinstance(index, EntryIndex):
            index.reviews[str(datetime.fromtimestamp(at, UTC).date())] += 1


def ids_like(study: Study, front: str) -> list[int]:
    wanted = hash(loose(front))
    return sorted(card_id for card_id, each in cards_of(study).items.items() if each.front == wanted)


def is_caught_up(study: Study) -> bool:
    return cards_of(study).caught_up_after == _foreign_write(study)


async def catch_up(study: Study) -> None:
    """Take in the cards that others have added or deleted."""
    index = cards_of(study)
    newest, total = await _page(study, index, 0, 1)
    if _differs(index, newest, total) and index.caught_up_after is not None:
        for card in (await _page(study, index, 0, PAGE))[0]:
            index.note(card)
    if _differs(index, newest, total):
        await _read_on(study, index, until=None)
    index.caught_up_after = _foreign_write(study)


async def count(study: Study, until: float) -> tuple[Counted[Standing], Counted[Mistake]]:
    """The subject's cards, and its mistakes, which may lack their text. What is not read by `until` is left out."""
    report = await study.api.get("/api/question-notebook/practice/analytics", days=REVIEW_DAYS, timezone="UTC")
    # Nothing lists what has changed, but a review made anywhere else shows in the day's count.
    reviews = {day["date"]: day["reviews"] for day in report["daily"]}
    index = _mistakes_of(study)
    newest, total = await _page(study, index, 0, 1)
    if total <= FEW_MISTAKES:
        index.items, index.counted_after = {}, None
    elif (await _page(study, index, 0, 1, resolved=True))[1] != sum(
        each.is_marked_resolved for each in index.items.values()
    ):
        # A reading that is under way has yet to reach some.
        index.counted_after = index.counted_after if index.reading is not None else None
    wanted = index if total > FEW_MISTAKES else EntryIndex(index.material, lambda mistake: mistake)
    mistakes = await _checked(study, wanted, newest, total, reviews, until)
    cards = cards_of(study)
    return await _checked(study, cards, *await _page(study, cards, 0, 1), reviews, until), mistakes


async def _checked(
    study: Study, index: EntryIndex[Kept], newest: list[Entry], total: int, reviews: dict[str, int], until: float
) -> Counted[Kept]:
    if index.counted_after != _foreign_write(study) or any(index.reviews[day] != n for day, n in reviews.items()):
        index.counted_after, index.reviews, index.reading = _foreign_write(study), Counter(reviews), {}
    if total and (index.reading is not None or _differs(index, newest, total)):
        await _read_on(study, index, until)
    elif not total:
        index.items, index.reading = {}, None
    return Counted(dict(index.items if index.reading is None else index.reading), total)


async def _read_on(study: Study, index: EntryIndex[Kept], until: float | None) -> None:
    """Read every entry, going on from where an earlier call ran out of time."""
    seen = index.reading = index.reading or {}
    offset = len(seen)
    # Another call may finish this reading, or begin a new one.
    while until is None or (time.monotonic() < until and index.reading is seen):
        offsets = [offset + number * PAGE for number in range(PAGES_AT_ONCE if offset else 1)]
        pages = await together(*(_page(study, index, each, PAGE, sort="oldest") for each in offsets))
        for entry in (entry for entries, _ in pages for entry in entries):
            seen[entry.id] = index.items[entry.id] = index.keep(entry)
        offset = offsets[-1] + PAGE
        if offset >= pages[-1][1]:
            if index.reading is seen:
                index.items, index.reading = seen, None
            return


async def _page(
    study: Study, index: EntryIndex[Kept], offset: int, limit: int, **filters: object
) -> tuple[list[Entry], int]:
    listing = await study.api.get(
        "/api/question-notebook/entries", material_id=index.material, limit=limit, offset=offset, **filters
    )
    return [parse_entry(row) for row in listing["items"]], listing["total"]


def _differs(index: EntryIndex[Kept], newest: list[Entry], total: int) -> bool:
    return total != len(index.items) or any(entry.id not in index.items for entry in newest)


def _foreign_write(study: Study) -> str:
    return str(study.subject.remembered.get(FOREIGN_WRITE, ""))


def _standing(card: Card) -> Standing:
    return Standing(hash(loose(card.front)), card.status, card.reviews.due_at)


def _without_text(mistake: Mistake) -> Mistake:
    """What counting needs of a mistake. With no label it is grouped by its question."""
    label, reviews = mistake.notes.misconception, mistake.reviews
    return replace(
        mistake,
        key="",
        correct_answer="",
        learner_answer="",
        explanation="",
        question="" if label else mistake.question,
        notes=MistakeNotes(misconception=label),
        reviews=Reviews(due_at=reviews.due_at, was_last_free=reviews.was_last_free),
        row={},
    )
