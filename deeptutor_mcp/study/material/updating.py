"""Decides what changes in a stored card when it comes again: as a table's row, from Anki, or from the owner.

The words of the later edit stand, and tags are added. A table has no times of edits, so a row only adds to its card,
unless `corrections.py` finds that it may overwrite the card. In Anki, one note (known by its guid) makes one or more
cards (known by their ordinals).
"""

from collections import defaultdict
from dataclasses import replace

from deeptutor_mcp.material.decks.cards import AnkiNote, Deck, DeckCard, as_anki_tag, with_example
from deeptutor_mcp.study.cards.reversing import mirror_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.anki import ANKI_NOTES
from deeptutor_mcp.study.ledger.items import first_id_of, save_item
from deeptutor_mcp.study.material.anki_progress import take_progress
from deeptutor_mcp.study.material.exporting import as_deck_card, place_in_anki
from deeptutor_mcp.study.material.matching import sides_key, unstyled_key
from deeptutor_mcp.study.material.new_cards import origin_of
from deeptutor_mcp.study.model import AnkiOrigin, Card, Item
from deeptutor_mcp.text.likeness import distinct, normal
from deeptutor_mcp.text.styling import unstyled
from deeptutor_mcp.text.superscripts import without_sup_and_sub_tags

_WORDS_OF_A_CARD = ("front", "back", "explanation", "cloze", "sense")


class Updates:
    """Brings a subject's `stored` cards up to date with a deck. A row may overwrite those in `overwritable_ids`."""

    def __init__(self, context: StudyContext, deck: Deck, stored: list[Card], overwritable_ids: set[str]) -> None:
        self.changed_ids: set[str] = set()
        self.reviews_added = 0
        self._context = context
        self._ledger = context.ledger
        self._deck = deck
        self._overwritable_ids = overwritable_ids
        # By an Anki note's guid, the tags that its cards were given here, as Anki writes them.
        self._tags_added_here: dict[str, set[str]] = defaultdict(set)
        for card in stored:
            if card.anki and card.edited_at:
                added = (tag for tag in card.tags if tag not in card.anki.tags)
                self._tags_added_here[card.note_id].update(map(as_anki_tag, added))

    def correct(self, card: Card, row: DeckCard) -> None:
        """Give the card the row's sides, and turn them round for the card's reverse."""
        mirror = mirror_of(self._context, card)
        if mirror:
            mirror.reword(row.back, row.front, self._context.now)
            save_item(self._ledger, mirror)
        card.reword(row.front, row.back, self._context.now)
        card.cloze = row.cloze
        save_item(self._ledger, card)
        self.changed_ids.add(card.id)

    def update(self, item: Item, card: DeckCard) -> None:
        """Bring a stored item up to date with the file's card."""
        before = replace(item)
        note = self._deck.notes.get(card.note_id)
        is_newly_linked = False
        if isinstance(item, Card):
            if note is None:
                self._take_row(item, card)
            elif place_in_anki(item, first_id_of(self._ledger, item.id)) == (card.note_id, card.ordinal):
                _take_suspension(item, card)
                self._take_note(item, card, note)
            elif item.anki is None:
                is_newly_linked = True
                _link_to_note(item, card)
        self.reviews_added += take_progress(self._context, item, card, is_newly_linked=is_newly_linked)
        if item != before:
            save_item(self._ledger, item)
            # A card that has only learnt its guid is not counted, since the learner sees no change.
            if (as_deck_card(item), item.schedule) != (as_deck_card(before), before.schedule):
                self.changed_ids.add(item.id)

    def _take_row(self, item: Card, row: DeckCard) -> None:
        """Give the card a row's styles, example and tags."""
        if unstyled_key(row) == sides_key(item):
            item.front = row.front
            item.back = row.back
        is_another_example = row.example not in ("", without_sup_and_sub_tags(item.explanation))
        # An example with more lines than the row's was gathered from several files.
        has_as_many_lines = item.explanation.count("\n") == row.example.count("\n")
        is_corrected = is_another_example and has_as_many_lines and item.id in self._overwritable_ids
        if is_corrected or item.explanation == unstyled(row.example):
            item.explanation = row.example
        for line in filter(None, row.example.split("\n")):
            item.explanation = with_example(item.explanation, line)
        item.tags = _with_tags(item.tags, row.tags)

    def _take_note(self, item: Card, card: DeckCard, note: AnkiNote) -> None:
        """Apply Anki's changes to the card's words and tags. If both sides were edited, the later wins."""
        if item.anki:
            stored = ANKI_NOTES.get(self._ledger, note.guid)
            if stored and _is_outdated(note, card, stored, item.anki):
                return
            is_edited_in_anki = stored is None or stored.fields != note.fields
            is_newer = not item.edited_at or (is_edited_in_anki and note.modified_at > item.edited_at)
            self._take_tags(item, item.anki, card)
        else:
            # The card was made here. Back from Anki's HTML, its text can differ a little without having been edited.
            is_edited_in_anki = sides_key(as_deck_card(item)) != sides_key(card)
            is_newer = is_edited_in_anki and note.modified_at > max(item.edited_at, item.made_at)
        if is_newer and (item.front, item.back, item.explanation) != (card.front, card.back, card.example):
            # For a card from Anki, an `edited_at` of 0 means that its words are Anki's, with no edit made here.
            item.reword(card.front, card.back, 0 if item.anki else note.modified_at)
            item.explanation = card.example
            item.cloze = card.cloze if item.anki else ""

    def _take_tags(self, item: Card, origin: AnkiOrigin, card: DeckCard) -> None:
        """Add and remove the tags that Anki has added and removed since the last import."""
        # By being exported, a card gets its siblings' tags, and the subject's name if it had no deck.
        not_new = {*origin.tags, *self._tags_added_here[card.note_id]}
        if not origin.deck:
            not_new.add(as_anki_tag(self._context.subject.name))
        kept = tuple(tag for tag in item.tags if tag not in origin.tags or tag in card.tags)
        item.tags = _with_tags(kept, tuple(tag for tag in card.tags if tag not in not_new))
        item.anki = replace(origin, deck=card.deck, tags=card.tags)


def with_the_words_of(original: Card, copy: Card) -> Card:
    """Return a learner's copy with the owner's text and tags, unless the learner's own edit is the later one."""
    if copy.edited_at > original.edited_at:
        return copy
    words = {name: getattr(original, name) for name in _WORDS_OF_A_CARD}
    return replace(copy, **words, tags=distinct((*copy.tags, *original.tags)), edited_at=original.edited_at)


def _is_outdated(note: AnkiNote, card: DeckCard, stored: AnkiNote, origin: AnkiOrigin) -> bool:
    """Whether the file is older than one that was imported before. A move to another deck changes only the card."""
    if note.modified_at == stored.modified_at:
        return 0 < card.modified_at < origin.modified_at
    return note.modified_at < stored.modified_at


def _take_suspension(item: Card, card: DeckCard) -> None:
    """Suspend or resume the card if that was done in Anki since the last import. Only a file with scheduling tells."""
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


def _with_tags(tags: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    """Add the tags that are new. A tag of two words is the same as the one with an underscore that Anki gives back."""
    known = {normal(as_anki_tag(tag)) for tag in tags}
    return distinct((*tags, *(tag for tag in more if normal(as_anki_tag(tag)) not in known)))
