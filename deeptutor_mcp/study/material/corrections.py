"""Tells a table's corrected rows from its new ones. A row has no id, so only its sides say which card it was.

A file is a "new version" of an earlier import if it has at least half of that import's cards unchanged. Any other file
overwrites nothing, since another lesson may well give a known word a second meaning.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property

from deeptutor_mcp.material.decks.cards import DeckCard
from deeptutor_mcp.study.cards.lookup import live_cards_like
from deeptutor_mcp.study.cards.reversing import is_a_reverse, mirror_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.items import save_item
from deeptutor_mcp.study.ledger.receipts import (
    AddedDeck,
    Correction,
    PossibleCorrection,
    later_imports,
    latest_receipts,
)
from deeptutor_mcp.study.model import Card, Item
from deeptutor_mcp.text.heights import without_height_tags
from deeptutor_mcp.text.likeness import identity_of, is_same_text, loose


class Corrections:
    """Compares a file's rows with a subject's cards. `matches` has the stored item with each row's sides, if any."""

    def __init__(
        self, context: StudyContext, rows: list[DeckCard], matches: list[Item | None], stored: list[Card]
    ) -> None:
        self._context = context
        self._rows = rows
        self._matches = matches
        self._stored = stored
        matched_ids = {item.id for item in matches if item}
        # A note from Anki is known by its guid instead.
        self._new_rows = [row for row, item in zip(rows, matches, strict=True) if not (item or row.note_id)]
        # The stored cards that no row of the file matches.
        self._missing = [card for card in stored if card.id not in matched_ids and not is_a_reverse(card)]

    def correct_backs(self) -> list[Correction]:
        """Give a card the back of its corrected row, if the card and the row are the only ones with their front."""
        if not (self._new_rows and self._missing):
            return []
        row_count_by_front = Counter(loose(row.front) for row in self._rows)
        cards_by_front = _grouped([card for card in self._stored if not is_a_reverse(card)], _front_of)
        missing_ids = {card.id for card in self._missing}
        corrections = []
        for row in self._new_rows:
            front = loose(row.front)
            cards = cards_by_front.get(front, [])
            if len(cards) != 1 or row_count_by_front[front] != 1:
                continue
            card = cards[0]
            if card.id in missing_ids and is_same_text(card.front, row.front) and self._may_overwrite(card):
                corrections.append(Correction(card.id, card.front, card.back, row.back))
                self._take_example(card, row)
                self._reword(card, row)
        corrected_ids = {each.id for each in corrections}
        self._missing = [card for card in self._missing if card.id not in corrected_ids]
        return corrections

    def correct_examples(self) -> set[str]:
        """Correct the examples of the cards whose sides are unchanged. Returns the ids of those that were changed."""
        changed_ids = set()
        for row, card in zip(self._rows, self._matches, strict=True):
            if isinstance(card, Card) and not row.note_id and self._take_example(card, row):
                save_item(self._context.ledger, card)
                changed_ids.add(card.id)
        return changed_ids

    def possible_ones(self) -> list[PossibleCorrection]:
        """Pair each card that was just added with an earlier card that it may correct, and that the file lacks.

        The two have the same front. In a new version they may have the same back instead.
        """
        if not (self._new_rows and self._missing):
            return []
        by_front = _grouped(self._missing, _front_of)
        by_back = _grouped([card for card in self._missing if card.id in self._in_earlier_version], _back_of)
        pairs = []
        for row in self._new_rows:
            candidates = by_front.get(loose(row.front)) or by_back.get(loose(row.back))
            added = self._card_added_for(row) if candidates else None
            if candidates and added:
                earlier = candidates.pop(0)
                pairs.append(PossibleCorrection(earlier.id, earlier.front, earlier.back, added.id, row.front, row.back))
        return pairs

    @cached_property
    def _in_earlier_version(self) -> set[str]:
        """The ids of the cards of each import of which the file is a new version."""
        missing_ids = {card.id for card in self._missing}
        found: set[str] = set()
        for card_ids in self._card_ids_by_earlier_import().values():
            is_half_unchanged = len(card_ids & missing_ids) <= len(card_ids) / 2
            if is_half_unchanged:
                found |= card_ids
        return found

    def _card_ids_by_earlier_import(self) -> dict[str | None, set[str]]:
        """A table's card belongs to the import that added it, and to the latest import that had it too."""
        latest_import_by_card = later_imports(self._context.ledger)
        ids_by_import = defaultdict(set)
        for card in self._stored:
            if is_import_id(card.session) and not (card.anki or is_a_reverse(card)):
                ids_by_import[card.session].add(card.id)
                ids_by_import[latest_import_by_card.get(card.id, card.session)].add(card.id)
        # The context's session is the import that is under way.
        ids_by_import.pop(self._context.session, None)
        return ids_by_import

    @cached_property
    def _corrected_before(self) -> set[tuple[str, str]]:
        """The id and the new back of each card that a recent import has corrected."""
        decks = (each for each in latest_receipts(self._context.ledger) if isinstance(each, AddedDeck))
        return {(each.id, each.back) for deck in decks for each in deck.corrected}

    def _may_overwrite(self, card: Card) -> bool:
        """Whether the card has its words from an earlier version of the file, and not from the learner's own edit."""
        is_from_a_file = not card.edited_at or (card.id, card.back) in self._corrected_before
        return card.id in self._in_earlier_version and is_from_a_file

    def _take_example(self, card: Card, row: DeckCard) -> bool:
        """Give the card the row's example, if that is a correction, and return whether it was. The caller saves.

        Only an example with as many lines is replaced, since a longer one was gathered from several files.
        """
        is_changed = row.example not in ("", card.explanation, without_height_tags(card.explanation))
        if is_changed and card.explanation.count("\n") == row.example.count("\n") and self._may_overwrite(card):
            card.explanation = row.example
            return True
        return False

    def _reword(self, card: Card, row: DeckCard) -> None:
        """Give the card the row's sides, and turn them round for the card's reverse."""
        context = self._context
        mirror = mirror_of(context, card)
        if mirror:
            mirror.reword(row.back, row.front, context.now)
            save_item(context.ledger, mirror)
        card.reword(row.front, row.back, context.now)
        card.cloze = row.cloze
        save_item(context.ledger, card)

    def _card_added_for(self, row: DeckCard) -> Card | None:
        identity = identity_of(row.front, row.back)
        alike = (card for card in live_cards_like(self._context, row.front) if card.session == self._context.session)
        return next((card for card in alike if identity_of(card.front, card.back) == identity), None)


def _front_of(card: Card) -> str:
    return loose(card.front)


def _back_of(card: Card) -> str:
    return loose(card.back)


def _grouped(cards: list[Card], key: Callable[[Card], str]) -> dict[str, list[Card]]:
    groups = defaultdict(list)
    for card in cards:
        groups[key(card)].append(card)
    return groups
