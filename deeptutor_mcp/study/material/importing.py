"""Adds a deck's cards to the ledger in one step, and updates those that it has. DeepTutor gets its copies behind."""

from collections import Counter
from dataclasses import replace
from typing import Any

from deeptutor_mcp.material.decks.cards import AnkiNote, Deck, DeckCard, as_anki_tag, identity_of, with_example
from deeptutor_mcp.study.cards.adding import new_item
from deeptutor_mcp.study.cards.lookup import live_cards_like
from deeptutor_mcp.study.cards.senses import senses_among
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ids import digest, is_import_id
from deeptutor_mcp.study.ledger.anki_notes import ANKI_NOTES, NOTE_TYPES, StoredNoteType, anki_note, erase_unused_notes
from deeptutor_mcp.study.ledger.items import ITEMS, items_in, save_item
from deeptutor_mcp.study.ledger.outbox import Lane
from deeptutor_mcp.study.ledger.receipts import note_shared_card
from deeptutor_mcp.study.ledger.records import data_of
from deeptutor_mcp.study.ledger.sittings import SITTINGS
from deeptutor_mcp.study.material.anki_progress import take_progress
from deeptutor_mcp.study.material.deck_cards import as_deck_card, place_in_anki
from deeptutor_mcp.study.material.recognising import KnownCards
from deeptutor_mcp.study.model import AnkiOrigin, Item, Sitting
from deeptutor_mcp.study.records import Goal
from deeptutor_mcp.study.subjects.goals import save_goal
from deeptutor_mcp.study.sync.resending import want_notebook
from deeptutor_mcp.text.likeness import distinct, normal

NEW_CARDS_PER_DAY = 20


def import_deck(study: Study, deck: Deck) -> dict[str, Any]:
    """The import's id is `study.session`. Returns the receipt.

    It does not make its subject the latest, which would move a chat that names none.
    """
    counts = _Import(study, deck).run()
    return {
        "kind": "deck",
        "cards": len(deck.cards),
        "added": counts["added"],
        "already_there": len(deck.cards) - counts["added"],
        "updated": counts["updated"],
        "second_meanings": counts["second meanings"],
        "reviews_added": counts["reviews"],
        "scheduled_in_anki": sum(card.progress is not None for card in deck.cards),
        "suspended": sum(card.is_suspended for card in deck.cards),
        "images_left_out": deck.images_left_out,
        "sounds_left_out": deck.sounds_left_out,
        "skipped": sorted(deck.skipped),
    }


class _Import:
    def __init__(self, study: Study, deck: Deck) -> None:
        self._study, self._book, self._deck = study, study.book, deck
        self._counts: Counter[str] = Counter()

    def run(self) -> Counter[str]:
        known, new = KnownCards(self._book, self._study.subject.id), []
        matches = known.match(self._deck.cards)
        for card, item in zip(self._deck.cards, matches, strict=True):
            if item:
                self._update(item, card)
            elif not known.has_these_sides(card):
                new.append(card)
        self._share([item for item in matches if item and is_import_id(item.session)], adds_cards=bool(new))
        if new:
            self._counts["second meanings"] = sum(
                bool(live_cards_like(self._study, card.front)) for card in new if not (card.note_id or card.cloze)
            )
            sitting = self._begin()
            for card in new:
                self._add(card, sitting)
        if new or self._counts["updated"]:
            self._mark_senses()
        self._keep_notes()
        return self._counts

    def _share(self, items: list[Item], *, adds_cards: bool) -> None:
        """These stay if their own import is undone, unless this import is only that one over again."""
        for earlier, found in Counter(item.session for item in items).items():
            brought = ITEMS.count(self._book, "session = :session AND deleted_at IS NULL", session=earlier)
            if earlier != self._study.session and (adds_cards or found < brought):
                for item in (item for item in items if item.session == earlier):
                    note_shared_card(self._book, item.key, str(self._study.session))

    def _begin(self) -> Sitting:
        study, subject = self._study, self._study.subject
        if not subject.is_stored:
            study.mark_written()
        want_notebook(self._book, subject)
        if all(goal.terms.new_cards_per_day is None for goal in data_of(self._book, subject.id, Goal)):
            save_goal(study, study.goal.model_copy(update={"new_cards_per_day": NEW_CARDS_PER_DAY}))
        return SITTINGS.save(self._book, Sitting(subject.id, study.session, study.client, study.today, study.now))

    def _add(self, card: DeckCard, sitting: Sitting) -> None:
        item = new_item(self._study, "card", card.front, card.back, sitting)
        item.note, item.tags, item.is_suspended, item.came_in_bulk = card.example, card.tags, card.is_suspended, True
        item.cloze, item.ordinal = card.cloze, card.ordinal
        if card.note_id:
            item.note_id, item.anki = card.note_id, _origin_of(card)
        elif card.cloze:
            item.note_id = digest(self._study.session, card.cloze)
        if card.progress:
            # The item is stored first, because its reviews need its id.
            ITEMS.save(self._book, item)
            self._counts["reviews"] += take_progress(self._study, item, card.progress, is_first=True) or 0
        save_item(self._book, item, Lane.BULK)
        self._counts["added"] += 1

    def _update(self, item: Item, card: DeckCard) -> None:
        before, note = replace(item), self._deck.notes.get(card.note_id)
        is_its_note = place_in_anki(item) == (card.note_id, card.ordinal)
        is_first = bool(note) and not (is_its_note or item.anki or item.kind == "mistake")
        if is_first:
            self._link(item, card)
        elif note and is_its_note:
            self._follow(item, card, note)
        elif item.kind == "card" and not note:
            for line in card.example.split("\n") if card.example else ():
                item.note = with_example(item.note, line)
            item.tags = _with_tags(item.tags, card.tags)
        if card.progress and (added := take_progress(self._study, item, card.progress, is_first=is_first)) is not None:
            self._counts["reviews"] += added
        if item != before:
            save_item(self._book, item, Lane.BULK)
            # Being told its guid changes nothing that the learner sees.
            self._counts["updated"] += (as_deck_card(item), item.schedule) != (as_deck_card(before), before.schedule)

    def _link(self, item: Item, card: DeckCard) -> None:
        """A card that was typed, or that an earlier release imported, becomes its note's."""
        item.front, item.back, item.note, item.cloze = card.front, card.back, card.example or item.note, card.cloze
        item.note_id, item.ordinal, item.anki = card.note_id, card.ordinal, _origin_of(card)
        item.tags = _with_tags(item.tags, card.tags)

    def _follow(self, item: Item, card: DeckCard, note: AnkiNote) -> None:
        """Take what has changed in Anki. Of two edits, the later stands."""
        stored = anki_note(self._book, note.guid) if item.anki else None
        if stored and item.anki and (note.modified_at, card.modified_at) < (stored.modified_at, item.anki.modified_at):
            return
        if item.anki:
            is_newer = not item.edited_at or (
                note.modified_at > item.edited_at and not (stored and stored.fields == note.fields)
            )
            kept = [tag for tag in item.tags if tag not in item.anki.tags or tag in card.tags]
            item.tags = _with_tags(tuple(kept), tuple(tag for tag in card.tags if tag not in item.anki.tags))
            item.is_suspended = item.is_suspended if card.is_suspended == item.anki.is_suspended else card.is_suspended
            item.anki = _origin_of(card)
        else:
            # One of ours, back from Anki. Its HTML reads a little differently from what it was made of.
            own = as_deck_card(item)
            is_edited = identity_of(own.front, own.back) != identity_of(card.front, card.back)
            is_newer = is_edited and item.kind == "card" and note.modified_at > max(item.edited_at, item.made_at)
        if is_newer and (item.front, item.back, item.note) != (card.front, card.back, card.example):
            item.front, item.back, item.note, item.sense = card.front, card.back, card.example, {}
            item.cloze, item.edited_at = (card.cloze, 0) if item.anki else ("", note.modified_at)

    def _mark_senses(self) -> None:
        for item, sense in senses_among(items_in(self._book, self._study.subject.id, "card")):
            if item.sense != sense:
                save_item(self._book, replace(item, sense=sense), Lane.BULK)

    def _keep_notes(self) -> None:
        for key, definition in self._deck.note_types.items():
            NOTE_TYPES.save(self._book, StoredNoteType(key, definition))
        for note in self._deck.notes.values():
            if (stored := anki_note(self._book, note.guid)) is None or stored.modified_at <= note.modified_at:
                ANKI_NOTES.save(self._book, note)
        erase_unused_notes(self._book)


def _origin_of(card: DeckCard) -> AnkiOrigin:
    return AnkiOrigin(card.deck, card.tags, card.is_suspended, card.modified_at, card.anki_id)


def _with_tags(tags: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    """A tag of two words comes back from an export with an underscore."""
    known = {normal(as_anki_tag(tag)) for tag in tags}
    return distinct((*tags, *(tag for tag in more if normal(as_anki_tag(tag)) not in known)))
