"""Adds a deck's cards to the ledger in one step, and updates those that it has. DeepTutor gets its copies behind."""

from collections import Counter
from dataclasses import replace

from deeptutor_mcp.material.decks.cards import AnkiNote, Deck, DeckCard, as_anki_tag, with_example
from deeptutor_mcp.study.cards.adding import new_card, senses_among
from deeptutor_mcp.study.cards.lookup import live_cards_like
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import digest, is_import_id
from deeptutor_mcp.study.ledger.anki import anki_note, save_anki_logs, save_notes
from deeptutor_mcp.study.ledger.items import (
    ITEMS,
    REVIEWS,
    cards_used_since,
    first_id_of,
    items_in,
    put_off_siblings,
    save_item,
)
from deeptutor_mcp.study.ledger.receipts import ImportCounts, count_cards_of_import, save_shared_card
from deeptutor_mcp.study.ledger.records import data_of
from deeptutor_mcp.study.ledger.session_days import SESSION_DAYS
from deeptutor_mcp.study.material.anki_progress import reviews_for_a_new_card, take_progress
from deeptutor_mcp.study.material.exporting import as_deck_card, place_in_anki
from deeptutor_mcp.study.material.recognising import KnownCards
from deeptutor_mcp.study.model import AnkiOrigin, Card, Item, Review, SessionDay
from deeptutor_mcp.study.records import Goal
from deeptutor_mcp.study.subjects.goals import save_goal
from deeptutor_mcp.text.likeness import distinct, identity_of, normal

NEW_CARDS_PER_DAY = 20


def import_deck(context: StudyContext, deck: Deck) -> ImportCounts:
    """Store a deck under the import id in `context.session`.

    An existing subject does not become the latest by this, which would move a chat that names no subject.
    """
    return _Import(context, deck).run()


class _Import:
    def __init__(self, context: StudyContext, deck: Deck) -> None:
        self._context = context
        self._ledger = context.ledger
        self._deck = deck
        self._counts = ImportCounts(
            cards=len(deck.cards),
            scheduled_in_anki=sum(card.progress is not None for card in deck.cards),
            suspended=sum(card.is_suspended for card in deck.cards),
            images_left_out=deck.images_left_out,
            sounds_left_out=deck.sounds_left_out,
            skipped=sorted(deck.skipped),
        )

    def run(self) -> ImportCounts:
        counts = self._counts
        known = KnownCards(self._ledger, self._context.subject.id)
        matches = known.match(self._deck.cards)
        new = []
        for card, item in zip(self._deck.cards, matches, strict=True):
            if item:
                self._update(item, card)
            elif not known.has_these_sides(card):
                new.append(card)
        counts.added = len(new)
        counts.already_there = counts.cards - len(new)
        plain_fronts = [card.front for card in new if not (card.note_id or card.cloze)]
        counts.second_meanings = sum(bool(live_cards_like(self._context, front)) for front in plain_fronts)
        self._share([item for item in matches if item and is_import_id(item.session)], adds_cards=bool(new))
        if new or counts.updated:
            self._add(new)
        save_notes(self._ledger, self._deck)
        today_began = self._context.calendar.start_of(self._context.today)
        for asked_today in cards_used_since(self._ledger, self._context.subject.id, today_began):
            put_off_siblings(self._ledger, asked_today)
        return counts

    def _share(self, items: list[Item], *, adds_cards: bool) -> None:
        """Let cards of earlier imports stay if those are undone, unless this import only repeats one of them."""
        for earlier, found in Counter(item.session for item in items).items():
            brought = count_cards_of_import(self._ledger, earlier)
            if earlier != self._context.session and (adds_cards or found < brought):
                for item in (item for item in items if item.session == earlier):
                    save_shared_card(self._ledger, item.id, str(self._context.session))

    def _begin(self) -> SessionDay:
        """Store the subject if it is new, ration its new cards, and make the session day for this import's cards."""
        context = self._context
        subject = context.subject
        if not subject.is_stored:
            context.mark_written()
        if all(goal.terms.new_cards_per_day is None for goal in data_of(self._ledger, subject.id, Goal)):
            save_goal(context, context.goal.model_copy(update={"new_cards_per_day": NEW_CARDS_PER_DAY}))
        return SESSION_DAYS.save(
            self._ledger, SessionDay(subject.id, context.session, context.client, context.today, context.now)
        )

    def _add(self, deck_cards: list[DeckCard]) -> None:
        """Store the new cards, and tell apart all of the subject's cards that share a front."""
        ledger = self._ledger
        stored = items_in(ledger, self._context.subject.id, Card)
        session_day = self._begin() if deck_cards else None
        cards = [self._new_card(each, session_day) for each in deck_cards]
        reviews: list[Review] = []
        logs = {}
        for card, deck_card in zip(cards, deck_cards, strict=True):
            if deck_card.progress:
                reviews += reviews_for_a_new_card(self._context, card, deck_card.progress)
                logs[card.id] = deck_card.progress.log
                self._counts.reviews_added += deck_card.progress.review_count
        for card, sense in senses_among([*reversed(cards), *stored]):
            is_changed = card.sense != sense
            card.sense = sense
            if is_changed and card.position:
                save_item(ledger, card)
        ITEMS.save_all(ledger, cards)
        REVIEWS.save_all(ledger, reviews)
        save_anki_logs(ledger, logs)

    def _new_card(self, deck_card: DeckCard, session_day: SessionDay | None) -> Card:
        card = new_card(self._context, deck_card.front, deck_card.back, session_day)
        card.explanation = deck_card.example
        card.tags = deck_card.tags
        card.is_suspended = deck_card.is_suspended
        card.came_in_bulk = True
        card.cloze = deck_card.cloze
        card.ordinal = deck_card.ordinal
        if deck_card.note_id:
            card.note_id = deck_card.note_id
            card.anki = _origin_of(deck_card)
        elif deck_card.cloze:
            card.note_id = digest(self._context.session, deck_card.cloze)
        return card

    def _update(self, item: Item, card: DeckCard) -> None:
        """Bring a stored item up to date with the file's card."""
        before = replace(item)
        note = self._deck.notes.get(card.note_id)
        is_first = False
        if isinstance(item, Card):
            if note is None:
                for line in filter(None, card.example.split("\n")):
                    item.explanation = with_example(item.explanation, line)
                item.tags = _with_tags(item.tags, card.tags)
            elif place_in_anki(item, first_id_of(self._ledger, item.id)) == (card.note_id, card.ordinal):
                self._take_changes(item, card, note)
            elif item.anki is None:
                is_first = True
                _link_to_note(item, card)
        if card.progress:
            self._counts.reviews_added += take_progress(self._context, item, card.progress, is_first=is_first)
        if item != before:
            save_item(self._ledger, item)
            # A card that has only learnt its guid is not counted, since the learner sees no change.
            self._counts.updated += (as_deck_card(item), item.schedule) != (as_deck_card(before), before.schedule)

    def _take_changes(self, item: Card, card: DeckCard, note: AnkiNote) -> None:
        """Take what has changed in Anki. Of two edits, the later stands."""
        stored = anki_note(self._ledger, note.guid) if item.anki else None
        if stored and item.anki and (note.modified_at, card.modified_at) < (stored.modified_at, item.anki.modified_at):
            return
        if item.anki:
            is_newer = not item.edited_at or (
                note.modified_at > item.edited_at and not (stored and stored.fields == note.fields)
            )
            kept = [tag for tag in item.tags if tag not in item.anki.tags or tag in card.tags]
            item.tags = _with_tags(tuple(kept), tuple(tag for tag in card.tags if tag not in item.anki.tags))
            if card.is_suspended != item.anki.is_suspended:
                item.is_suspended = card.is_suspended
            item.anki = _origin_of(card)
        else:
            # The card was made here. Back from Anki's HTML, its text can differ a little without having been edited.
            own = as_deck_card(item)
            is_edited = identity_of(own.front, own.back) != identity_of(card.front, card.back)
            is_newer = is_edited and note.modified_at > max(item.edited_at, item.made_at)
        if is_newer and (item.front, item.back, item.explanation) != (card.front, card.back, card.example):
            item.reword(card.front, card.back, 0 if item.anki else note.modified_at)
            item.explanation = card.example
            item.cloze = card.cloze if item.anki else ""


def _link_to_note(item: Card, card: DeckCard) -> None:
    """Make a card that was typed, or that an earlier release imported, a card of its note in Anki."""
    item.front = card.front
    item.back = card.back
    item.explanation = card.example or item.explanation
    item.cloze = card.cloze
    item.tags = _with_tags(item.tags, card.tags)
    item.note_id = card.note_id
    item.ordinal = card.ordinal
    item.anki = _origin_of(card)


def _origin_of(card: DeckCard) -> AnkiOrigin:
    return AnkiOrigin(card.deck, card.tags, card.is_suspended, card.modified_at, card.anki_id)


def _with_tags(tags: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    """Add the tags that are new. A tag of two words is the same as the one with an underscore that Anki gives back."""
    known = {normal(as_anki_tag(tag)) for tag in tags}
    return distinct((*tags, *(tag for tag in more if normal(as_anki_tag(tag)) not in known)))
