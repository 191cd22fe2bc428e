"""The Question Bank's entries in a few bytes each, so that finding one or counting all does not read them all again.

It is only remembered, and is checked against DeepTutor before it is believed.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.store.entries import Card, Entry, Mistake, Reviews, Status, StudyEntry, parse_entry
from deeptutor_mcp.study.store.formats import MistakeNotes, material_id
from deeptutor_mcp.study.store.ids import came_in_bulk
from deeptutor_mcp.study.store.subject import FOREIGN_WRITE, Remembered, Study
from deeptutor_mcp.text.likeness import loose
from deeptutor_mcp.upstream.api import PAGE

PAGES_AT_ONCE = 2
REVIEW_DAYS = 90
# Up to this many, mistakes are read anew for every count.
FEW_MISTAKES = 1600
# Up to this many, the whole bank is.
SMALL_BANK = 100

_WHOLE_BANK = "whole bank"

Kept = TypeVar("Kept")


class Standing(NamedTuple):
    # A hash of the front, the same for all that match it loosely.
    front: int
    status: Status
    due_at: float | None


class Summary(NamedTuple):
    """What choosing and counting need of any entry in the bank."""

    # A question is one of DeepTutor's own.
    kind: Literal["card", "mistake", "question"]
    subject_id: str
    path_id: str
    status: Status
    # None for a new card, and for what is suspended or, as a mistake of ours, marked resolved.
    due_at: float | None
    is_marked_resolved: bool
    is_open_mistake: bool
    # A card that is waiting for its first review.
    is_waiting: bool
    tags: tuple[str, ...]
    # For a card that was added in a conversation, the day, and whether the conversation had a session.
    talked_of: tuple[date, bool] | None
    # For a card, the day of its first review, or its time if DeepTutor's app made it.
    begun: date | float | None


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


def _bank_of(study: Study) -> EntryIndex[Summary]:
    index: EntryIndex[Summary] = study.subject.remembered.setdefault(_WHOLE_BANK, EntryIndex("", summary_of))
    return index


def _indexes(remembered: Remembered) -> list[EntryIndex[Any]]:
    return [each for each in remembered.values() if isinstance(each, EntryIndex)]


def note(study: Study, entry: Entry) -> None:
    """Take in an entry that was read or written just now. It may have moved to another subject."""
    if isinstance(entry, Card) and entry.subject_id == study.subject.id:
        cards_of(study)
    note_in(study.subject.remembered, entry)


def note_in(remembered: Remembered, entry: Entry) -> None:
    for index in _indexes(remembered):
        if index.material in ("", entry.row["material_id"]):
            index.note(entry)
        else:
            index.items.pop(entry.id, None)


def forget(study: Study, entry_id: int) -> None:
    for index in _indexes(study.subject.remembered):
        index.items.pop(entry_id, None)


def first_day_of(study: Study, card: Card) -> date | None:
    return study.day_of(card.reviews.last_at) if card.is_just_begun else card.marks.first_day


def note_review(study: Study, at: float) -> None:
    """Take in a review of ours, which every subject's index would otherwise put down to someone else."""
    for index in _indexes(study.subject.remembered):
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
    reviews = await _reviews_by_day(study)
    index = _mistakes_of(study)
    newest, total = await _page(study, index, 0, 1)
    if total <= FEW_MISTAKES:
        index.items, index.counted_after = {}, None
    else:
        await _check_resolved(study, index)
    wanted = index if total > FEW_MISTAKES else EntryIndex(index.material, lambda mistake: mistake)
    mistakes = await _checked(study, wanted, newest, total, reviews, until)
    cards = cards_of(study)
    return await _checked(study, cards, *await _page(study, cards, 0, 1), reviews, until), mistakes


async def whole_bank(study: Study, until: float) -> tuple[Counted[Summary], list[Entry]]:
    """Every entry of the workspace, and any that were read whole. What is not read by `until` is left out."""
    index = _bank_of(study)
    newest, total = await _page(study, index, 0, 1)
    if total <= SMALL_BANK:
        entries = newest if total <= 1 else (await _page(study, index, 0, PAGE))[0]
        return Counted({entry.id: summary_of(entry) for entry in entries}, len(entries)), entries
    reviews, _ = await together(_reviews_by_day(study), _check_resolved(study, index))
    return await _checked(study, index, newest, total, reviews, until), newest


async def _reviews_by_day(study: Study) -> dict[str, int]:
    """Nothing lists what has changed, but a review made anywhere else shows in the day's count."""
    report = await study.api.get("/api/question-notebook/practice/analytics", days=REVIEW_DAYS, timezone="UTC")
    return {day["date"]: day["reviews"] for day in report["daily"]}


async def _check_resolved(study: Study, index: EntryIndex[Any]) -> None:
    _, resolved = await _page(study, index, 0, 1, resolved=True)
    # A reading that is under way has yet to reach some.
    if index.reading is None and resolved != sum(each.is_marked_resolved for each in index.items.values()):
        index.counted_after = None


async def _checked(
    study: Study, index: EntryIndex[Kept], newest: list[Entry], total: int, reviews: dict[str, int], until: float
) -> Counted[Kept]:
    if index.counted_after != _foreign_write(study) or any(index.reviews[day] != n for day, n in reviews.items()):
        index.counted_after, index.reviews, index.reading = _foreign_write(study), Counter(reviews), {}
    is_behind = total and (index.reading is not None or _differs(index, newest, total))
    has_grown = index.reading is None and total > len(index.items)
    if has_grown and (level := await _take_in_newest(study, index)):
        total = level
    elif is_behind:
        await _read_on(study, index, until)
    elif not total:
        index.items, index.reading = {}, None
    return Counted(dict(index.items if index.reading is None else index.reading), total)


async def _take_in_newest(study: Study, index: EntryIndex[Kept]) -> int | None:
    """The total, if new entries were all that the index lacked, as they are during an import."""
    known = set(index.items)
    newest, total = await _page(study, index, 0, PAGE)
    for entry in newest:
        index.note(entry)
    return max(total, len(index.items)) if len(known | {entry.id for entry in newest}) == total else None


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


def summary_of(entry: Entry) -> Summary:
    ours = entry if isinstance(entry, StudyEntry) else None
    card = entry if isinstance(entry, Card) else None
    is_suspended = ours is not None and ours.marks.is_suspended
    is_new_card = card is not None and not (card.reviews.count or card.marks.anki_due_at)
    is_done = isinstance(entry, Mistake) and entry.is_marked_resolved
    signature = card.signature if card and not came_in_bulk(card.key) else None
    return Summary(
        kind="card" if card else "mistake" if ours else "question",
        subject_id=sys.intern(ours.subject_id) if ours else "",
        path_id=sys.intern(entry.point[0]),
        status=entry.status,
        due_at=None if is_suspended or is_new_card or is_done else entry.queued_at,
        is_marked_resolved=entry.is_marked_resolved,
        is_open_mistake=entry.is_open_mistake and not is_suspended,
        is_waiting=card is not None and is_new_card and not (is_suspended or card.is_moved_on),
        tags=ours.marks.tags if ours else (),
        talked_of=(signature.day, bool(signature.session)) if signature and is_new_card else None,
        begun=None if card is None else card.reviews.last_at if card.is_just_begun else card.marks.first_day,
    )


def _standing(card: Card) -> Standing:
    return Standing(hash(loose(card.front)), card.status, None if card.marks.is_suspended else card.reviews.due_at)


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
