"""Decides whether a card from a file or from the owner is one that the ledger has, or that the learner has deleted.

Two cards are the same if they share a "key": an id, a place in an Anki note, or a hash of both sides. A deleted item is
in the bin at first. When it is erased from there, its keys are kept, and none of its text.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from deeptutor_mcp.material.decks.cards import DeckCard
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import (
    ERASED_KEYS,
    ErasedKey,
    cards_moved_out_of,
    erase_expired_items,
    first_id_of,
    first_ids,
    items_in,
    items_in_the_bin,
)
from deeptutor_mcp.study.material.exporting import as_deck_card, places_in_anki
from deeptutor_mcp.study.model import Card, Item, Mistake
from deeptutor_mcp.text.likeness import identity_of
from deeptutor_mcp.text.media_marks import bare
from deeptutor_mcp.text.styling import unstyled

# A file's card is compared with at most this many of release 0.2's cards that share a side with it.
MOST_COMPARED = 50

# Lists the stored items that may be a file's card.
_Finder = Callable[[DeckCard], list[Item]]


def sides_key(card: DeckCard | Item) -> str:
    return identity_of(card.front, card.back)


def unstyled_key(card: DeckCard) -> str:
    """The key of the card's sides as the releases that kept no styles read them. Empty if it has no styles."""
    if "⟦" not in card.front and "⟦" not in card.back:
        return ""
    return identity_of(unstyled(card.front), unstyled(card.back))


def _place_key(card: DeckCard) -> str:
    return f"{card.note_id} {card.ordinal}"


# The keys of a file's card, the surest first.
_KEYS_OF_A_CARD = (_place_key, sides_key, unstyled_key)


def _keys_of_item(item: Item, first_id: str) -> list[str]:
    places = [f"{guid} {ordinal}" for guid, ordinal in places_in_anki(item, first_id)]
    return [*places, sides_key(as_deck_card(item))]


def _keys_of_deleted_item(ledger: Transaction, item: Item) -> list[str]:
    keys = [item.id, *_keys_of_item(item, first_id_of(ledger, item.id))]
    if not isinstance(item, Card):
        return keys
    if item.is_withdrawn:
        # The learner has not deleted this card, so it may come again.
        return []
    return [key for key in (*keys, item.original_id, *item.former_identities.split()) if key]


class KnownCards:
    """A subject's cards and mistakes, with the cards that have been moved out of it."""

    def __init__(self, ledger: Transaction, subject_id: str) -> None:
        self.own_cards = items_in(ledger, subject_id, Card)
        moved = cards_moved_out_of(ledger, subject_id)
        earlier_ids = first_ids(ledger)
        self._item_by_key: dict[str, Item] = {}
        self._from_0_2_by_side: dict[frozenset[str], list[Item]] = defaultdict(list)
        for item in (*moved, *self.own_cards, *items_in(ledger, subject_id, Mistake)):
            first_id = earlier_ids.get(item.id, item.id)
            self._item_by_key |= dict.fromkeys(_keys_of_item(item, first_id), item)
            is_from_anki = isinstance(item, Card) and item.anki is not None
            # Release 0.2 gave imported cards ids that end in "-bulk".
            if first_id.endswith("-bulk") and is_import_id(item.session) and not is_from_anki:
                for side in (item.front, item.back):
                    self._from_0_2_by_side[_words_in(side)].append(item)

    def match(self, cards: list[DeckCard]) -> list[Item | None]:
        """Find the stored item for each card, if any. Surer matches go first, and no item is matched twice."""
        found: list[Item | None] = [None] * len(cards)
        if not self._item_by_key:
            return found
        taken: set[str] = set()
        finders: list[_Finder] = [partial(self._with_the_key, key_of) for key_of in _KEYS_OF_A_CARD]
        finders.append(self._as_release_0_2_read_it)
        for find in finders:
            for place, card in enumerate(cards):
                item = found[place] or next((each for each in find(card) if each.id not in taken), None)
                if item:
                    found[place] = item
                    taken.add(item.id)
        return found

    def has_these_sides(self, card: DeckCard) -> bool:
        return bool(self._item_by_key) and sides_key(card) in self._item_by_key

    def _with_the_key(self, key_of: Callable[[DeckCard], str], card: DeckCard) -> list[Item]:
        item = self._item_by_key.get(key_of(card))
        return [item] if item else []

    def _as_release_0_2_read_it(self, card: DeckCard) -> list[Item]:
        """List the stored cards that release 0.2 may have made of this one, going by their words.

        That release kept no guid, and divided a note's text between the sides differently.
        """
        if not (card.note_id and self._from_0_2_by_side):
            return []
        front = _words_in(card.front)
        back = _words_in(card.back)
        everything = front | back | _words_in(card.example)

        def is_the_same(item: Item) -> bool:
            its_front = _words_in(item.front)
            its_words = its_front | _words_in(item.back)
            is_within = its_words <= everything or front | back <= its_words | _words_in(item.explanation)
            # The reverse card has the same words, so the fronts must agree too.
            return is_within and (its_front <= front or front <= its_front)

        words = (front, back, front | back, *(front | {word} for word in list(back)[:MOST_COMPARED]))
        sharing = [item for each in words for item in self._from_0_2_by_side.get(each, ())[:MOST_COMPARED]]
        sharing.sort(key=lambda item: _words_in(item.back) != back)
        return [item for item in sharing if is_the_same(item)]


class DeletedCards:
    """The cards and mistakes that were deleted from a subject, or after they were moved out of it."""

    def __init__(self, ledger: Transaction, subject_id: str) -> None:
        erased = ERASED_KEYS.each(ledger, "subject_id = :subject", subject=subject_id)
        # The value is None for an item that is no longer in the bin.
        self._item_by_key: dict[str, Item | None] = dict.fromkeys(each.key for each in erased)
        for item in items_in_the_bin(ledger, subject_id):
            self._item_by_key |= dict.fromkeys(_keys_of_deleted_item(ledger, item), item)

    def has(self, card: DeckCard, *ids: str) -> bool:
        """Whether a deleted item is this card, or had one of these ids."""
        if not self._item_by_key:
            return False
        return any(key in self._item_by_key for key in (*ids, *_keys_of_card(card)))

    def in_the_bin(self, card: DeckCard) -> Item | None:
        """The deleted item that is this card, if it can still be restored."""
        items = map(self._item_by_key.get, _keys_of_card(card))
        return next((item for item in items if item and item.deleted_at is not None), None)


def empty_the_bin(ledger: Transaction, now: float) -> None:
    """Erase the items that have been in the bin for too long, and keep the keys by which they are recognised."""
    for item in erase_expired_items(ledger, now):
        subject_ids = {item.subject_id, item.first_subject_id if isinstance(item, Card) else ""} - {""}
        keys = _keys_of_deleted_item(ledger, item)
        ERASED_KEYS.save_all(ledger, [ErasedKey(each, key, item.session) for each in subject_ids for key in keys])


def _keys_of_card(card: DeckCard) -> list[str]:
    return [key_of(card) for key_of in _KEYS_OF_A_CARD]


def _words_in(text: str) -> frozenset[str]:
    """The text's words, regardless of how raised and lowered letters are written."""
    plain = re.sub(r"</?su[bp]>|[_^]\(?", "", unicodedata.normalize("NFKC", bare(text)))
    return frozenset(re.findall(r"\w+", plain.casefold()))
