"""Turns a file's cards into rows of the ledger, and stores those that are new.

Making a card's rows takes longer than storing them, and needs no transaction. So they are made while the worker is
still reading the rest of the file.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from deeptutor_mcp.material.decks.cards import DeckCard
from deeptutor_mcp.study.cards.adding import senses_among
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ids import digest, new_item_id
from deeptutor_mcp.study.ledger.anki import AnkiLog, save_anki_logs
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS, REVIEWS, front_key, save_item
from deeptutor_mcp.study.ledger.table import Row
from deeptutor_mcp.study.material.anki_progress import anki_log_for, snapshot_of
from deeptutor_mcp.study.material.exporting import as_mistake
from deeptutor_mcp.study.model import AnkiOrigin, Card, Kind, Mistake, Review, SessionDay


class _Prepared(NamedTuple):
    # Kept so that no other object gets this one's id().
    source: DeckCard
    item: Card | Mistake
    front_key: str
    row: Row
    # Only a card with progress has these two.
    snapshot_row: Row | None
    log: AnkiLog | None


class NewCards:
    """The cards that one import may add."""

    def __init__(self, import_id: str, client: str, now: float, calendar: Calendar) -> None:
        self._import_id = import_id
        self._client = client
        self._now = now
        self._calendar = calendar
        self._today = calendar.day_of(now)
        self._by_object_id: dict[int, _Prepared] = {}

    def prepare(self, deck_cards: Iterable[DeckCard]) -> None:
        """Make the cards' rows ahead of `save`. To change a card after this, make a copy of it."""
        for deck_card in deck_cards:
            self._by_object_id[id(deck_card)] = self._prepared(deck_card)

    def save(self, ledger: Transaction, deck_cards: list[DeckCard], day: SessionDay, stored: list[Card]) -> None:
        """Add the cards to the session day's subject, whose other cards are `stored`."""
        new = [self._by_object_id.get(id(each)) or self._prepared(each) for each in deck_cards]
        cards = [(each.front_key, each.item) for each in reversed(new) if isinstance(each.item, Card)]
        with_new_sense = give_senses(ledger, stored, cards)
        rows: dict[Kind, list[Row]] = {"card": [], "mistake": []}
        for each in new:
            rows[each.item.kind].append(ITEMS.row_of(each.item) if each.item.id in with_new_sense else each.row)
        place = {"subject_id": day.subject_id, "session_day_id": day.id}
        ITEMS.save_rows(ledger, Card, rows["card"], first_subject_id=day.subject_id, **place)
        ITEMS.save_rows(ledger, Mistake, rows["mistake"], **place)
        REVIEWS.save_rows(ledger, Review, (each.snapshot_row for each in new if each.snapshot_row))
        save_anki_logs(ledger, [each.log for each in new if each.log])

    def _prepared(self, deck_card: DeckCard) -> _Prepared:
        item = as_mistake(deck_card) or self._card_of(deck_card)
        item.client = self._client
        item.session = self._import_id
        item.day = self._today
        item.made_at = self._now
        snapshot_row = None
        log = None
        if deck_card.progress:
            snapshot = snapshot_of(item.id, deck_card.progress, self._calendar, self._now)
            assert snapshot.snapshot
            item.schedule = snapshot.snapshot
            item.used_at = snapshot.at
            snapshot_row = REVIEWS.row_of(snapshot)
            log = anki_log_for(item.id, deck_card.progress.log, self._now)
        elif isinstance(item, Mistake):
            item.given_due_at = self._calendar.start_after(self._now, days=1)
        return _Prepared(deck_card, item, front_key(item.front), ITEMS.row_of(item), snapshot_row, log)

    def _card_of(self, deck_card: DeckCard) -> Card:
        card = Card(
            id=new_item_id("card"),
            front=deck_card.front,
            back=deck_card.back,
            explanation=deck_card.example,
            tags=deck_card.tags,
            is_suspended=deck_card.is_suspended,
            came_in_bulk=True,
            cloze=deck_card.cloze,
            ordinal=deck_card.ordinal,
        )
        if deck_card.note_id:
            card.note_id = deck_card.note_id
            card.anki = origin_of(deck_card)
        elif deck_card.cloze:
            card.note_id = digest(self._import_id, deck_card.cloze)
        return card


def origin_of(card: DeckCard) -> AnkiOrigin:
    return AnkiOrigin(card.deck, card.tags, card.is_suspended, card.modified_at, card.anki_id)


def give_senses(ledger: Transaction, stored: list[Card], new: Iterable[tuple[str, Card]] = ()) -> set[str]:
    """Give all cards that share a front a `sense`, which is a hint that tells them apart. Save those that are stored.

    `new` has the cards that are not stored yet, each after its front's key. Returns the ids of the changed cards.
    """
    keyed = [*new, *((front_key(card.front), card) for card in stored)]
    cards_with_key = Counter(key for key, _ in keyed)
    changed = set()
    for card, sense in senses_among(card for key, card in keyed if cards_with_key[key] > 1):
        if card.sense != sense:
            card.sense = sense
            changed.add(card.id)
            if card.position:
                save_item(ledger, card)
    return changed
