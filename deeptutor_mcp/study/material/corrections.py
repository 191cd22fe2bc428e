"""Tells a table's corrected rows from its new ones. A row has no id, so only its sides say which card it was.

A file is a "new version" of an earlier import if it has at least half of that import's cards unchanged. Any other file
overwrites nothing, since another lesson may well give a known word a second meaning.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from deeptutor_mcp.material.decks.cards import DeckCard
from deeptutor_mcp.study.cards.reversing import is_a_reverse
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.receipts import AddedDeck, PossibleCorrection, later_imports, latest_receipts
from deeptutor_mcp.study.material.matching import sides_key
from deeptutor_mcp.study.model import Card, Item
from deeptutor_mcp.text.likeness import is_same_text, loose


class Corrections:
    """Compares a file's rows with a subject's cards. `matches` has the stored item with each row's sides, if any."""

    def __init__(
        self, context: StudyContext, rows: list[DeckCard], matches: list[Item | None], stored: list[Card]
    ) -> None:
        self._rows = rows
        self._stored = [card for card in stored if not is_a_reverse(card)]
        # A note from Anki is known by its guid instead.
        self._new_rows = [row for row, item in zip(rows, matches, strict=True) if not (item or row.note_id)]
        matched_ids = {item.id for item in matches if item}
        # The stored cards that no row of the file matches, by their ids.
        self._missing = {card.id: card for card in self._stored if card.id not in matched_ids}
        self._in_earlier_version: set[str] = set()
        for card_ids in _card_ids_by_earlier_import(context, self._stored):
            if len(card_ids & self._missing.keys()) <= len(card_ids) / 2:
                self._in_earlier_version |= card_ids
        # The cards that have their words from an earlier version of the file, and not from the learner's own edit.
        self.overwritable_ids = self._in_earlier_version - _ids_edited_here(context, self._stored)
        self._reworded_by_former_sides = {
            identity: card
            for card in self._missing.values()
            if card.id in self._in_earlier_version and card.id not in self.overwritable_ids
            for identity in card.former_identities.split()
        }

    def take_reworded(self, row: DeckCard) -> Card | None:
        """Find the card that was made of this very row, and that the learner has reworded since."""
        if not self._reworded_by_former_sides:
            return None
        card = self._reworded_by_former_sides.get(sides_key(row))
        return self._missing.pop(card.id, None) if card else None

    def take_sure_ones(self) -> list[tuple[Card, DeckCard]]:
        """Pair each card with its corrected row, if the two are the only ones with their front."""
        correctable = [card for card in self._missing.values() if card.id in self.overwritable_ids]
        if not (self._new_rows and correctable):
            return []
        row_counts = Counter(loose(row.front) for row in self._rows)
        card_counts = Counter(loose(card.front) for card in self._stored)
        card_by_front = {loose(card.front): card for card in correctable}
        pairs = []
        for row in self._new_rows:
            front = loose(row.front)
            card = card_by_front.get(front)
            if card and row_counts[front] == card_counts[front] == 1 and is_same_text(card.front, row.front):
                pairs.append((self._missing.pop(card.id), row))
        return pairs

    def possible_ones(self, added: Iterable[tuple[str, DeckCard]]) -> list[PossibleCorrection]:
        """Pair each card that was just added, given with its id, with a card that it may correct and the file lacks.

        The two have the same front. In a new version they may have the same back instead.
        """
        if not (self._new_rows and self._missing):
            return []
        by_front = defaultdict(list)
        by_back = defaultdict(list)
        for card in self._missing.values():
            by_front[loose(card.front)].append(card)
            if card.id in self._in_earlier_version:
                by_back[loose(card.back)].append(card)
        pairs = []
        for new_id, row in added:
            candidates = by_front.get(loose(row.front)) or by_back.get(loose(row.back))
            if candidates and not row.is_mistake:
                earlier = candidates.pop(0)
                pairs.append(PossibleCorrection(earlier.id, earlier.front, earlier.back, new_id, row.front, row.back))
        return pairs


def _card_ids_by_earlier_import(context: StudyContext, cards: list[Card]) -> Iterable[set[str]]:
    """Group the cards from tables. A card belongs to the import that added it, and to the latest that had it too."""
    latest_import_by_card = later_imports(context.ledger)
    ids_by_import = defaultdict(set)
    for card in cards:
        if is_import_id(card.session) and not card.anki:
            ids_by_import[card.session].add(card.id)
            ids_by_import[latest_import_by_card.get(card.id, card.session)].add(card.id)
    # The context's session is the import that is under way.
    ids_by_import.pop(context.session, None)
    return ids_by_import.values()


def _ids_edited_here(context: StudyContext, cards: list[Card]) -> set[str]:
    """The cards that were edited, but not those whose back is as a recent import has corrected it."""
    decks = (each for each in latest_receipts(context.ledger) if isinstance(each, AddedDeck))
    corrected = {(each.id, each.back) for deck in decks for each in deck.corrected}
    return {card.id for card in cards if card.edited_at and (card.id, card.back) not in corrected}
