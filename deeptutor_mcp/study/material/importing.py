"""Stores a deck in the ledger in one step, and counts what became of each of its cards.

A `DeckCard` comes from the file, and an `Item` or a `Card` is the ledger's. An imported card has its import's id in
`session`.
"""

from collections import Counter
from dataclasses import fields
from functools import cached_property

from deeptutor_mcp.material.decks.cards import Deck, DeckCard, FileCounts
from deeptutor_mcp.study.cards.adding import give_senses
from deeptutor_mcp.study.cards.reversing import REVERSE_TAG, add_reverses, is_a_reverse
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.anki import save_notes
from deeptutor_mcp.study.ledger.items import save_item
from deeptutor_mcp.study.ledger.receipts import Correction, ImportCounts, count_cards_of_import, save_shared_card
from deeptutor_mcp.study.ledger.records import data_of
from deeptutor_mcp.study.ledger.session_days import SESSION_DAYS
from deeptutor_mcp.study.material.corrections import Corrections
from deeptutor_mcp.study.material.deck_settings import take_preset
from deeptutor_mcp.study.material.exporting import as_deck_card
from deeptutor_mcp.study.material.matching import DeletedCards, KnownCards
from deeptutor_mcp.study.material.new_cards import NewCards
from deeptutor_mcp.study.material.updating import Updates
from deeptutor_mcp.study.model import Card, Item, SessionDay
from deeptutor_mcp.study.records import Goal
from deeptutor_mcp.study.subjects.goals import save_goal

NEW_CARDS_PER_DAY = 20


def import_deck(
    context: StudyContext,
    deck: Deck,
    new_cards: NewCards,
    *,
    restores_deleted: bool = False,
    adds_reverses: bool = False,
) -> ImportCounts:
    """Store a deck under the import id in `context.session`.

    An existing subject is not marked as the latest written, since chats that name no subject would then switch to it.
    """
    return _Import(context, deck, restores_deleted=restores_deleted).run(new_cards, adds_reverses=adds_reverses)


class _Import:
    def __init__(self, context: StudyContext, deck: Deck, *, restores_deleted: bool) -> None:
        self._context = context
        self._ledger = context.ledger
        self._deck = deck
        self._restores_deleted = restores_deleted
        self._counts = ImportCounts(
            **{each.name: getattr(deck, each.name) for each in fields(FileCounts)},
            cards=len(deck.cards),
            scheduled_in_anki=sum(card.progress is not None for card in deck.cards),
            suspended=sum(card.is_suspended for card in deck.cards),
        )
        self._match()
        self._corrections = Corrections(context, deck.cards, self._matches, self._known.own_cards)
        self._updates = Updates(context, deck, self._known.own_cards, self._corrections.overwritable_ids)

    def run(self, new_cards: NewCards, *, adds_reverses: bool) -> ImportCounts:
        counts = self._counts
        unknown = self._update_known_cards()
        counts.already_there = counts.cards - len(unknown)
        new = list(filter(self._is_to_be_added, unknown))
        counts.added += len(new)
        counts.updated = len(self._updates.changed_ids)
        if new:
            new_ids = new_cards.save(self._ledger, new, self._session_day, self._known.own_cards)
            counts.possible_corrections = self._corrections.possible_ones(zip(new_ids, new, strict=True))
        elif counts.updated:
            give_senses(self._ledger, self._known.own_cards)
        items = [item for item in self._matches if item]
        if adds_reverses or any(card.is_both_ways for card in self._deck.cards):
            items += self._add_reverses(of_all=adds_reverses)
        self._share_with_earlier_imports([item for item in items if is_import_id(item.session)])
        save_notes(self._ledger, self._deck)
        reviews_of_new_cards = sum(card.progress.review_count for card in new if card.progress)
        counts.reviews_added = self._updates.reviews_added + reviews_of_new_cards
        counts.skipped = sorted(counts.skipped)
        counts.preset = take_preset(self._context, self._deck)
        return counts

    def _match(self) -> None:
        """Read the subject's cards as they are now, and find the stored item for each of the deck's cards."""
        self._known = KnownCards(self._ledger, self._context.subject.id)
        self._matches = self._known.match(self._deck.cards)

    def _update_known_cards(self) -> list[DeckCard]:
        """Correct and update the cards that the subject has already, and return the deck's others."""
        for stored, row in self._corrections.take_sure_ones():
            self._counts.corrected.append(Correction(stored.id, stored.front, stored.back, row.back))
            self._updates.correct(stored, row)
        if self._counts.corrected:
            self._match()
        unknown = []
        for place, card in enumerate(self._deck.cards):
            item = self._matches[place]
            if item:
                self._updates.update(item, card)
            elif not self._known.has_these_sides(card):
                # A card that the learner has reworded is there already, and takes nothing from its old row.
                self._matches[place] = self._corrections.take_reworded(card)
                if self._matches[place] is None:
                    unknown.append(card)
        return unknown

    def _add_reverses(self, *, of_all: bool) -> list[Card]:
        """Give a reverse to all of the file's cards, or to those that ask for one. Returns those they had already."""
        self._match()
        pairs = zip(self._deck.cards, self._matches, strict=True)
        items = [item for card, item in pairs if item and (of_all or card.is_both_ways)]
        if not items:
            return []
        reversal = add_reverses(
            self._context,
            items,
            self._session_day,
            [REVERSE_TAG],
            lambda card: self._is_to_be_added(as_deck_card(card)),
        )
        self._counts.reverses_added = len(reversal.added)
        self._counts.added += len(reversal.added)
        note_ids = {item.note_id for item in items if isinstance(item, Card)}
        return [card for card in self._known.own_cards if is_a_reverse(card) and card.note_id in note_ids]

    @cached_property
    def _deleted(self) -> DeletedCards:
        return DeletedCards(self._ledger, self._context.subject.id)

    def _is_to_be_added(self, card: DeckCard) -> bool:
        """Whether to add a card. One that the learner has deleted stays out, unless they have asked to have it back.

        A card that is still in the bin is then restored with its reviews, and is not added a second time.
        """
        restored = self._deleted.in_the_bin(card) if self._restores_deleted else None
        if restored:
            restored.deleted_at = None
            self._updates.update(save_item(self._ledger, restored), card)
            self._counts.added += 1
            return False
        stays_deleted = self._deleted.has(card) and not self._restores_deleted
        self._counts.stayed_deleted += stays_deleted
        return not stays_deleted

    def _share_with_earlier_imports(self, items: list[Item]) -> None:
        """Record that these cards belong to this import too, so that undoing their own import keeps them.

        This is skipped if the file just repeats an earlier import: it has all of that one's cards, and adds none.
        """
        for earlier, found in Counter(item.session for item in items).items():
            brought = count_cards_of_import(self._ledger, earlier)
            if earlier != self._context.session and (self._counts.added or found < brought):
                for item in (item for item in items if item.session == earlier):
                    save_shared_card(self._ledger, item.id, str(self._context.session))

    @cached_property
    def _session_day(self) -> SessionDay:
        """Store the subject if new, limit its new cards a day unless that was ever set, and add a session day."""
        context = self._context
        subject = context.subject
        if not subject.is_stored:
            context.mark_written()
        if all(goal.terms.new_cards_per_day is None for goal in data_of(self._ledger, subject.id, Goal)):
            save_goal(context, context.goal.model_copy(update={"new_cards_per_day": NEW_CARDS_PER_DAY}))
        return SESSION_DAYS.save(
            self._ledger, SessionDay(subject.id, context.session, context.client, context.today, context.now)
        )
