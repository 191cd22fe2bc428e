"""A subject's cards in a few bytes each, so that finding one or counting all does not read them all again.

It is only remembered, and is checked against DeepTutor before it is believed.
"""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.store.entries import Card, Status, parse_entry
from deeptutor_mcp.study.store.formats import material_id
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import loose
from deeptutor_mcp.upstream.api import PAGE

PAGES_AT_ONCE = 3
REVIEW_DAYS = 90


class Standing(NamedTuple):
    # A hash of the front, the same for all that match it loosely.
    front: int
    status: Status
    due_at: float | None


@dataclass
class CardIndex:
    cards: dict[int, Standing] = field(default_factory=dict)
    # By UTC day, the reviews in the workspace that `cards` takes account of. None before the first reading.
    reviews: Counter[str] | None = None
    # While the cards are being read anew: those seen so far, oldest first.
    reading: dict[int, Standing] | None = None

    def note(self, card: Card) -> None:
        self.cards[card.id] = standing = Standing(hash(loose(card.front)), card.status, card.reviews.due_at)
        if self.reading and card.id in self.reading:
            self.reading[card.id] = standing

    def note_review(self, at: float) -> None:
        if self.reviews is not None:
            self.reviews[str(datetime.fromtimestamp(at, UTC).date())] += 1

    def like(self, front: str) -> list[int]:
        wanted = hash(loose(front))
        return [card_id for card_id, each in self.cards.items() if each.front == wanted]


def index_of(study: Study) -> CardIndex:
    index: CardIndex = study.subject.remembered.setdefault(material_id(study.subject.id, "cards"), CardIndex())
    return index


async def catch_up(study: Study) -> None:
    """Take in the cards that others have added or deleted."""
    index = index_of(study)
    newest, total = await _page(study, 0, 1, "recent")
    if total == len(index.cards) and all(card.id in index.cards for card in newest):
        return
    if index.cards:
        for card in (await _page(study, 0, PAGE, "recent"))[0]:
            index.note(card)
    if total != len(index.cards):
        await _read_on(study, index, until=None)


async def standings(study: Study, until: float) -> tuple[dict[int, Standing], int]:
    """Where the cards stand, and how many cards there are. Those not read by `until` are missing from the first."""
    index = index_of(study)
    (newest, total), report = await together(
        _page(study, 0, 1, "recent"),
        study.api.get("/api/question-notebook/practice/analytics", days=REVIEW_DAYS, timezone="UTC"),
    )
    # Nothing lists what has changed, but a review made anywhere else shows in the day's count.
    reviews = Counter({day["date"]: day["reviews"] for day in report["daily"]})
    if index.reviews is None or any(index.reviews[day] != count for day, count in reviews.items()):
        index.reviews, index.reading = reviews, {}
    if index.reading is not None or total != len(index.cards) or any(card.id not in index.cards for card in newest):
        await _read_on(study, index, until)
    return dict(index.cards if index.reading is None else index.reading), total


async def _read_on(study: Study, index: CardIndex, until: float | None) -> None:
    """Read every card, going on from where an earlier call ran out of time."""
    seen = index.reading = index.reading or {}
    offset = len(seen)
    # Another call may finish this reading, or begin a new one.
    while until is None or (time.monotonic() < until and index.reading is seen):
        offsets = [offset + number * PAGE for number in range(PAGES_AT_ONCE if offset else 1)]
        pages = await together(*(_page(study, each, PAGE, "oldest") for each in offsets))
        for card in (card for cards, _ in pages for card in cards):
            index.note(card)
            seen[card.id] = index.cards[card.id]
        offset = offsets[-1] + PAGE
        if offset >= pages[-1][1]:
            if index.reading is seen:
                index.cards, index.reading = seen, None
            return


async def _page(study: Study, offset: int, limit: int, sort: str) -> tuple[list[Card], int]:
    material = material_id(study.subject.id, "cards")
    listing = await study.api.get(
        "/api/question-notebook/entries", material_id=material, sort=sort, limit=limit, offset=offset
    )
    return [card for card in map(parse_entry, listing["items"]) if isinstance(card, Card)], listing["total"]
