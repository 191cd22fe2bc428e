"""Finds the stored card that a file's card is."""

import re
import unicodedata
from collections import defaultdict

from deeptutor_mcp.material.decks.cards import DeckCard, guid_for
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import cards_moved_out_of, first_ids, items_in
from deeptutor_mcp.study.material.exporting import as_deck_card, place_in_anki
from deeptutor_mcp.study.model import Card, Item, Mistake
from deeptutor_mcp.text.likeness import identity_of
from deeptutor_mcp.text.media_marks import without_media

# Of the earlier imports that share a side with a card.
MOST_COMPARED = 50


class KnownCards:
    """A subject's cards and mistakes, with the cards that have been moved out of it."""

    def __init__(self, ledger: Transaction, subject_id: str) -> None:
        own = [item for kind in (Card, Mistake) for item in items_in(ledger, subject_id, kind)]
        moved = cards_moved_out_of(ledger, subject_id)
        earlier_ids = first_ids(ledger)
        self._by_place: dict[tuple[str, int], Item] = {}
        self._by_identity: dict[str, Item] = {}
        self._earlier_by_side: dict[frozenset[str], list[Item]] = defaultdict(list)
        for item in (*moved, *own):
            first_id = earlier_ids.get(item.id, item.id)
            is_from_anki = isinstance(item, Card) and item.anki is not None
            guid, ordinal = place_in_anki(item, first_id)
            # An export gives a card a note of its own if it cannot be given back in its note.
            apart = guid_for(f"{guid} {ordinal}" if is_from_anki else first_id)
            self._by_place[apart, 0] = self._by_place[guid, ordinal] = item
            self._by_identity[identity_of((card := as_deck_card(item)).front, card.back)] = item
            if first_id.endswith("-bulk") and is_import_id(item.session) and not is_from_anki:
                for side in (item.front, item.back):
                    self._earlier_by_side[_words_in(side)].append(item)

    def match(self, cards: list[DeckCard]) -> list[Item | None]:
        """The stored item for each card, if any. Surer matches go first, and no item is matched twice."""
        found: list[Item | None] = [None] * len(cards)
        if not self._by_identity:
            return found
        taken: set[str] = set()
        for find in (self._with_its_guid, self._with_its_sides, self._as_it_was_once_read):
            for place, card in enumerate(cards):
                if found[place] is None:
                    found[place] = item = next((each for each in find(card) if each and each.id not in taken), None)
                    taken.add(item.id if item else "")
        return found

    def has_these_sides(self, card: DeckCard) -> bool:
        return bool(self._by_identity) and identity_of(card.front, card.back) in self._by_identity

    def _with_its_guid(self, card: DeckCard) -> list[Item | None]:
        return [self._by_place.get((card.note_id, card.ordinal))]

    def _with_its_sides(self, card: DeckCard) -> list[Item | None]:
        return [self._by_identity.get(identity_of(card.front, card.back))]

    def _as_it_was_once_read(self, card: DeckCard) -> list[Item | None]:
        """Release 0.2 kept no guid, and read some templates otherwise: with a reading on the front, or no picture."""
        if not (card.note_id and self._earlier_by_side):
            return []
        front, back = _words_in(card.front), _words_in(card.back)
        everything = front | back | _words_in(card.example)

        def is_the_same(item: Item) -> bool:
            its_front, its_words = _words_in(item.front), _words_in(f"{item.front} {item.back}")
            is_within = its_words <= everything or front | back <= its_words | _words_in(item.explanation)
            # Not the reverse card, which has the same words.
            return is_within and (its_front <= front or front <= its_front)

        words = (front, back, front | back, *(front | {word} for word in list(back)[:MOST_COMPARED]))
        sharing = [item for each in words for item in self._earlier_by_side.get(each, ())[:MOST_COMPARED]]
        sharing.sort(key=lambda item: _words_in(item.back) != back)
        return [item for item in sharing if is_the_same(item)]


def _words_in(text: str) -> frozenset[str]:
    """Regardless of how raised and lowered letters are written."""
    plain = re.sub(r"</?su[bp]>|[_^]\(?", "", unicodedata.normalize("NFKC", without_media(text)))
    return frozenset(re.findall(r"\w+", plain.casefold()))
