"""Turns a file's cards into rows of the ledger, and stores those that are new.

Making a card's rows takes longer than storing them, and needs no transaction. So they are made while the worker is
still reading the rest of the file.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from deeptutor_mcp.material.decks.cards import DeckCard
from deeptutor_mcp.study.cards.adding import give_senses
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ids import digest, new_item_id
from deeptutor_mcp.study.ledger.anki import AnkiLog, save_anki_logs
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS, front_key, only
from deeptutor_mcp.study.ledger.reviews import save_schedules_as_snapshots
from deeptutor_mcp.study.ledger.table import Row
from deeptutor_mcp.study.material.anki_progress import anki_log_for, schedule_of
from deeptutor_mcp.study.material.exporting import as_mistake
from deeptutor_mcp.study.model import AnkiOrigin, Card, Item, Kind, Mistake, SessionDay


class _Prepared(NamedTuple):
    """An item as it will be stored. The item itself would take as much memory again."""

    # Kept so that no other object gets this one's id().
    source: DeckCard
    id: str
    kind: Kind
    front_key: str
    row: Row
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
            self._by_object_id[id(deck_card)] = self._prepared(deck_card, self._item_of(deck_card))

    def save(self, ledger: Transaction, deck_cards: list[DeckCard], day: SessionDay, stored: list[Card]) -> list[str]:
        """Add the cards to the session day's subject, whose other cards are `stored`, and return their ids."""
        new = [self._by_object_id.get(id(each)) or self._prepared(each, self._item_of(each)) for each in deck_cards]
        self._by_object_id.clear()
        self._give_senses(ledger, new, stored)
        place = {"subject_id": day.subject_id, "session_day_id": day.id}
        card_rows = (each.row for each in new if each.kind == "card")
        ITEMS.save_rows(ledger, Card, card_rows, first_subject_id=day.subject_id, **place)
        ITEMS.save_rows(ledger, Mistake, (each.row for each in new if each.kind == "mistake"), **place)
        save_schedules_as_snapshots(ledger, day.id, str(self._calendar))
        save_anki_logs(ledger, [each.log for each in new if each.log])
        return [each.id for each in new]

    def _give_senses(self, ledger: Transaction, new: list[_Prepared], stored: list[Card]) -> None:
        """Give a sense to the cards that share a front. For such a card in `new`, the prepared row is replaced."""
        count_by_key = Counter(chain((each.front_key for each in new), (front_key(card.front) for card in stored)))
        item_by_index = {
            index: self._item_of(each.source) for index, each in enumerate(new) if count_by_key[each.front_key] > 1
        }
        give_senses(ledger, [*only(Card, reversed(item_by_index.values())), *stored])
        for index, item in item_by_index.items():
            new[index] = self._prepared(new[index].source, item)

    def _prepared(self, deck_card: DeckCard, item: Item) -> _Prepared:
        log = anki_log_for(item.id, deck_card.progress.log, self._now) if deck_card.progress else None
        return _Prepared(deck_card, item.id, item.kind, front_key(item.front), ITEMS.row_of(item), log)

    def _item_of(self, deck_card: DeckCard) -> Item:
        """Make the card or mistake, which has no subject yet."""
        item = as_mistake(deck_card) or self._card_of(deck_card)
        item.client = self._client
        item.session = self._import_id
        item.day = self._today
        item.made_at = self._now
        if deck_card.progress:
            item.schedule = schedule_of(deck_card.progress, self._calendar, self._now)
            item.used_at = item.schedule.reviewed_at or 0
        elif isinstance(item, Mistake):
            item.given_due_at = self._calendar.start_after(self._now, days=1)
        return item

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
