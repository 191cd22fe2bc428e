"""Adds a deck's cards to the ledger in one step, and updates those that the ledger has already.

A `DeckCard` comes from the file, and an `Item` or a `Card` is the ledger's. In Anki, one note (known by its guid)
makes one or more cards (known by their ordinals). An imported card has its import's id in `session`.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property

from deeptutor_mcp.material.decks.cards import (
    AnkiNote,
    Deck,
    DeckCard,
    as_anki_tag,
    identity_without_styles,
    with_example,
)
from deeptutor_mcp.study.cards.reversing import REVERSE_TAG, add_reverses, is_a_reverse
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.anki import anki_note, save_notes
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import (
    cards_moved_out_of,
    first_id_of,
    first_ids,
    items_in,
    save_item,
)
from deeptutor_mcp.study.ledger.receipts import ImportCounts, count_cards_of_import, save_shared_card
from deeptutor_mcp.study.ledger.records import data_of
from deeptutor_mcp.study.ledger.session_days import SESSION_DAYS
from deeptutor_mcp.study.material.anki_progress import take_progress
from deeptutor_mcp.study.material.corrections import Corrections
from deeptutor_mcp.study.material.deck_settings import take_preset
from deeptutor_mcp.study.material.deleted import DeletedCards
from deeptutor_mcp.study.material.exporting import as_deck_card, place_in_anki, places_in_anki
from deeptutor_mcp.study.material.new_cards import NewCards, give_senses, origin_of
from deeptutor_mcp.study.model import AnkiOrigin, Card, Item, Mistake, SessionDay
from deeptutor_mcp.study.records import Goal
from deeptutor_mcp.study.subjects.goals import save_goal
from deeptutor_mcp.text.likeness import distinct, identity_of, normal
from deeptutor_mcp.text.media_marks import bare
from deeptutor_mcp.text.styling import unstyled

NEW_CARDS_PER_DAY = 20
# A file's card is compared with at most so many of release 0.2's cards that share a side with it.
MOST_COMPARED = 50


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
    return _Import(context, deck, new_cards, restores_deleted=restores_deleted).run(adds_reverses=adds_reverses)


class _Import:
    def __init__(self, context: StudyContext, deck: Deck, new_cards: NewCards, *, restores_deleted: bool) -> None:
        self._context = context
        self._ledger = context.ledger
        self._deck = deck
        self._new_cards = new_cards
        self._restores_deleted = restores_deleted
        self._updated_ids: set[str] = set()
        self._tags_added_here: dict[str, set[str]] = {}
        self._counts = ImportCounts(
            rows=deck.row_count,
            heading_rows=deck.heading_rows,
            merged=deck.merged,
            cards=len(deck.cards),
            scheduled_in_anki=sum(card.progress is not None for card in deck.cards),
            suspended=sum(card.is_suspended for card in deck.cards),
            images_left_out=deck.images_left_out,
            sounds_left_out=deck.sounds_left_out,
            skipped=sorted(deck.skipped),
        )

    def run(self, *, adds_reverses: bool) -> ImportCounts:
        counts = self._counts
        known = _KnownCards(self._ledger, self._context.subject.id)
        self._tags_added_here = _tags_added_here(known.own_cards)
        matches = known.match(self._deck.cards)
        corrections = Corrections(self._context, self._deck.cards, matches, known.own_cards)
        counts.corrected = corrections.correct_backs()
        self._updated_ids = {each.id for each in counts.corrected} | corrections.correct_examples()
        if counts.corrected:
            known = _KnownCards(self._ledger, self._context.subject.id)
            matches = known.match(self._deck.cards)
        unknown = []
        for card, item in zip(self._deck.cards, matches, strict=True):
            if item:
                self._update(item, card)
            elif not known.has_these_sides(card):
                unknown.append(card)
        counts.already_there = counts.cards - len(unknown)
        new = list(filter(self._is_to_be_added, unknown))
        counts.added += len(new)
        counts.updated = len(self._updated_ids)
        if new:
            self._new_cards.save(self._ledger, new, self._session_day, known.own_cards)
            counts.reviews_added += sum(card.progress.review_count for card in new if card.progress)
            counts.possible_corrections = corrections.possible_ones()
        elif counts.updated:
            give_senses(self._ledger, known.own_cards)
        items = [item for item in matches if item]
        both_ways = [card for card in self._deck.cards if adds_reverses or card.is_both_ways]
        if both_ways:
            items += self._add_reverses(both_ways)
        self._share_with_earlier_imports([item for item in items if is_import_id(item.session)])
        save_notes(self._ledger, self._deck)
        counts.preset = take_preset(self._context, self._deck)
        return counts

    def _add_reverses(self, cards: list[DeckCard]) -> list[Card]:
        """Give the file's cards their reverses. Returns the reverses that they had already."""
        known = _KnownCards(self._ledger, self._context.subject.id)
        items = [item for item in known.match(cards) if item]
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
        return [card for card in known.own_cards if is_a_reverse(card) and card.note_id in note_ids]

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
            self._update(save_item(self._ledger, restored), card)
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

    def _update(self, item: Item, card: DeckCard) -> None:
        """Bring a stored item up to date with the file's card."""
        before = replace(item)
        note = self._deck.notes.get(card.note_id)
        is_newly_linked = False
        if isinstance(item, Card):
            if note is None:
                _take_styles(item, card)
                for line in filter(None, card.example.split("\n")):
                    item.explanation = with_example(item.explanation, line)
                item.tags = _with_tags(item.tags, card.tags)
            elif place_in_anki(item, first_id_of(self._ledger, item.id)) == (card.note_id, card.ordinal):
                _take_suspension(item, card)
                self._take_changes(item, card, note)
            elif item.anki is None:
                is_newly_linked = True
                _link_to_note(item, card)
        self._counts.reviews_added += take_progress(self._context, item, card, is_newly_linked=is_newly_linked)
        if item != before:
            save_item(self._ledger, item)
            # A card that has only learnt its guid is not counted, since the learner sees no change.
            if (as_deck_card(item), item.schedule) != (as_deck_card(before), before.schedule):
                self._updated_ids.add(item.id)

    def _take_changes(self, item: Card, card: DeckCard, note: AnkiNote) -> None:
        """Apply Anki's changes to the card's words and tags. If both sides were edited, the later wins."""
        stored = anki_note(self._ledger, note.guid) if item.anki else None
        if item.anki:
            if _is_outdated(note, card, stored, item.anki):
                return
            is_newer = not item.edited_at or (
                note.modified_at > item.edited_at and not (stored and stored.fields == note.fields)
            )
            kept = [tag for tag in item.tags if tag not in item.anki.tags or tag in card.tags]
            not_new = {*item.anki.tags, *self._tags_from_our_export(item.anki, card)}
            item.tags = _with_tags(tuple(kept), tuple(tag for tag in card.tags if tag not in not_new))
            item.anki = replace(item.anki, deck=card.deck, tags=card.tags)
        else:
            # The card was made here. Back from Anki's HTML, its text can differ a little without having been edited.
            own = as_deck_card(item)
            is_edited = identity_of(own.front, own.back) != identity_of(card.front, card.back)
            is_newer = is_edited and note.modified_at > max(item.edited_at, item.made_at)
        if is_newer and (item.front, item.back, item.explanation) != (card.front, card.back, card.example):
            # For a card from Anki, an `edited_at` of 0 means that its words are Anki's, with no edit made here.
            item.reword(card.front, card.back, 0 if item.anki else note.modified_at)
            item.explanation = card.example
            item.cloze = card.cloze if item.anki else ""

    def _tags_from_our_export(self, origin: AnkiOrigin, card: DeckCard) -> set[str]:
        """The tags that a card gets by being exported: its siblings' own, and the subject's name if it had no deck."""
        tags = set(self._tags_added_here.get(card.note_id, ()))
        if not origin.deck:
            tags.add(as_anki_tag(self._context.subject.name))
        return tags


def _take_styles(item: Card, card: DeckCard) -> None:
    """Give the card the file's underlining, colour and readings, if its words are the file's without them."""
    if identity_without_styles(card) == identity_of(item.front, item.back):
        item.front = card.front
        item.back = card.back
    if item.explanation == unstyled(card.example):
        item.explanation = card.example


def _is_outdated(note: AnkiNote, card: DeckCard, stored: AnkiNote | None, origin: AnkiOrigin) -> bool:
    """Whether the file is older than one that was imported before. A move to another deck changes only the card."""
    if stored and note.modified_at == stored.modified_at:
        return 0 < card.modified_at < origin.modified_at
    return stored is not None and note.modified_at < stored.modified_at


def _take_suspension(item: Card, card: DeckCard) -> None:
    """Suspend or resume the card if Anki has since the last import. A file with no scheduling cannot say."""
    origin = item.anki
    if origin and card.modified_at and card.modified_at >= origin.modified_at:
        if card.is_suspended != origin.is_suspended:
            item.is_suspended = card.is_suspended
        item.anki = replace(origin_of(card), deck=origin.deck, tags=origin.tags)


def _link_to_note(item: Card, card: DeckCard) -> None:
    """Make a card that was typed, or that an earlier release imported, a card of its note in Anki."""
    item.front = card.front
    item.back = card.back
    item.explanation = card.example or item.explanation
    item.cloze = card.cloze
    item.tags = _with_tags(item.tags, card.tags)
    item.note_id = card.note_id
    item.ordinal = card.ordinal
    item.anki = origin_of(card)


def _tags_added_here(cards: list[Card]) -> dict[str, set[str]]:
    """By an Anki note's guid, the tags that its cards were given here, as Anki writes them."""
    tags: dict[str, set[str]] = defaultdict(set)
    for card in cards:
        if card.anki and card.edited_at:
            tags[card.note_id] |= {as_anki_tag(tag) for tag in card.tags if tag not in card.anki.tags}
    return tags


def _with_tags(tags: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    """Add the tags that are new. A tag of two words is the same as the one with an underscore that Anki gives back."""
    known = {normal(as_anki_tag(tag)) for tag in tags}
    return distinct((*tags, *(tag for tag in more if normal(as_anki_tag(tag)) not in known)))


class _KnownCards:
    """A subject's cards and mistakes, with the cards that have been moved out of it."""

    def __init__(self, ledger: Transaction, subject_id: str) -> None:
        self.own_cards = items_in(ledger, subject_id, Card)
        moved = cards_moved_out_of(ledger, subject_id)
        earlier_ids = first_ids(ledger)
        self._by_place: dict[tuple[str, int], Item] = {}
        self._by_identity: dict[str, Item] = {}
        self._from_0_2_by_side: dict[frozenset[str], list[Item]] = defaultdict(list)
        for item in (*moved, *self.own_cards, *items_in(ledger, subject_id, Mistake)):
            first_id = earlier_ids.get(item.id, item.id)
            is_from_anki = isinstance(item, Card) and item.anki is not None
            self._by_place |= dict.fromkeys(places_in_anki(item, first_id), item)
            card = as_deck_card(item)
            self._by_identity[identity_of(card.front, card.back)] = item
            # Release 0.2 gave imported cards ids that end in "-bulk".
            if first_id.endswith("-bulk") and is_import_id(item.session) and not is_from_anki:
                for side in (item.front, item.back):
                    self._from_0_2_by_side[_words_in(side)].append(item)

    def match(self, cards: list[DeckCard]) -> list[Item | None]:
        """Find the stored item for each card, if any. Surer matches go first, and no item is matched twice."""
        found: list[Item | None] = [None] * len(cards)
        if not self._by_identity:
            return found
        taken: set[str] = set()
        for find in (self._with_its_guid, self._with_its_sides, self._without_its_styles, self._as_release_0_2_read_it):
            for place, card in enumerate(cards):
                item = found[place] or next((each for each in find(card) if each and each.id not in taken), None)
                if item:
                    found[place] = item
                    taken.add(item.id)
        return found

    def has_these_sides(self, card: DeckCard) -> bool:
        return bool(self._by_identity) and identity_of(card.front, card.back) in self._by_identity

    def _with_its_guid(self, card: DeckCard) -> list[Item | None]:
        return [self._by_place.get((card.note_id, card.ordinal))]

    def _with_its_sides(self, card: DeckCard) -> list[Item | None]:
        return [self._by_identity.get(identity_of(card.front, card.back))]

    def _without_its_styles(self, card: DeckCard) -> list[Item | None]:
        return [self._by_identity.get(identity_without_styles(card) or "")]

    def _as_release_0_2_read_it(self, card: DeckCard) -> list[Item | None]:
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


def _words_in(text: str) -> frozenset[str]:
    """The text's words, regardless of how raised and lowered letters are written."""
    plain = re.sub(r"</?su[bp]>|[_^]\(?", "", unicodedata.normalize("NFKC", bare(text)))
    return frozenset(re.findall(r"\w+", plain.casefold()))
