"""Stored cards and mistakes as the cards of a deck."""

import re
from pathlib import Path

from deeptutor_mcp.material.decks.cards import MISTAKE_TAG, Deck, DeckCard, guid_for
from deeptutor_mcp.material.decks.jobs import WriteJob
from deeptutor_mcp.material.decks.tables.delimited import as_csv
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import new_item_id
from deeptutor_mcp.study.ledger.anki import NOTE_TYPES, anki_logs_in, anki_notes_in
from deeptutor_mcp.study.ledger.items import first_ids, items_in
from deeptutor_mcp.study.ledger.reviews import own_reviews_in
from deeptutor_mcp.study.material.anki_progress import progress_of
from deeptutor_mcp.study.material.deck_settings import preset_for_export
from deeptutor_mcp.study.model import Card, Item, Mistake

_EXAMPLE_OF_A_MISTAKE = re.compile(
    r"(?ms)(?P<explanation>.*?)(?:^Misconception: (?P<label>[^\n]*)\n)?^You said:\s?(?P<answer>.*)"
)


def csv_of(context: StudyContext) -> bytes:
    return as_csv(map(as_deck_card, _oldest_first(context)))


def package_job(context: StudyContext, media_folder: Path) -> WriteJob:
    """Gather all that the deck-writing process needs to write the subject as an Anki package."""
    ledger = context.ledger
    notes = anki_notes_in(ledger, context.subject.id)
    note_types = {each.key: each.definition for each in NOTE_TYPES.where(ledger)}
    logs = anki_logs_in(ledger, context.subject.id)
    own_reviews = own_reviews_in(ledger, context.subject.id)
    earlier_ids = first_ids(ledger)
    deck = Deck(preset=preset_for_export(context))
    job = WriteJob(context.subject.name, deck, {}, str(media_folder), context.calendar.starting_hour)
    places = set()
    for item in _oldest_first(context):
        first_id = earlier_ids.get(item.id, item.id)
        origin = item.anki if isinstance(item, Card) else None
        place = place_in_anki(item, first_id)
        note = notes.get(place[0]) if origin else None
        card = as_deck_card(item)
        card.progress = progress_of(context, item, logs.get(item.id, "[]"), own_reviews.get(item.id, ()))
        card.deck = origin.deck if origin else ""
        # Give the card a note of its own if its Anki note is lost (as in a ledger that was rebuilt from DeepTutor),
        # or if another card has its place in that note (as after a merge).
        if (origin and not note) or place in places:
            note = None
            card.note_id = guid_for(first_id)
        else:
            card.note_id, card.ordinal = place
            card.cloze = item.cloze if isinstance(item, Card) else ""
        if note and origin:
            card.anki_id = origin.card_id
            deck.notes[note.guid] = note
            deck.note_types[note.note_type] = note_types[note.note_type]
        changed_at = max(item.edited_at, note.modified_at if note else item.made_at)
        job.changed_at[card.note_id] = max(changed_at, job.changed_at.get(card.note_id, 0))
        deck.cards.append(card)
        places.add((card.note_id, card.ordinal))
    return job


def _oldest_first(context: StudyContext) -> list[Item]:
    return [item for kind in (Card, Mistake) for item in reversed(items_in(context.ledger, context.subject.id, kind))]


def as_deck_card(item: Item) -> DeckCard:
    """The item's words, without its progress or its place in Anki."""
    front = "\n".join([item.front, *(f"{label}. {text}" for label, text in item.options.items())])
    if not isinstance(item, Mistake):
        return DeckCard(front, item.back, item.explanation, item.tags, item.is_suspended)
    label = f"Misconception: {item.misconception}" if item.misconception else ""
    example = "\n".join(filter(None, (item.explanation, label, f"You said: {item.learner_answer}")))
    return DeckCard(front, item.back, example, (*item.tags, MISTAKE_TAG), item.is_suspended, is_mistake=True)


def as_mistake(card: DeckCard) -> Mistake | None:
    """Undo `as_deck_card` for a mistake, which gets a new id. None for a card, even one with a mistake's tag."""
    parts = _EXAMPLE_OF_A_MISTAKE.fullmatch(card.example) if card.is_mistake else None
    if parts is None:
        return None
    return Mistake(
        id=new_item_id("mistake"),
        front=card.front,
        back=card.back,
        explanation=parts["explanation"].rstrip(),
        misconception=parts["label"] or "",
        learner_answer=parts["answer"],
        tags=tuple(tag for tag in card.tags if tag != MISTAKE_TAG),
        is_suspended=card.is_suspended,
    )


def place_in_anki(item: Item, first_id: str) -> tuple[str, int]:
    """The guid of the item's Anki note, and its number among that note's cards. `first_id` is its original id."""
    if isinstance(item, Card) and item.anki:
        return item.note_id, item.ordinal
    if isinstance(item, Card) and item.cloze:
        return guid_for(item.note_id), item.ordinal
    return guid_for(first_id), 0


def places_in_anki(item: Item, first_id: str) -> list[tuple[str, int]]:
    """Each place that an export may have given the item: its usual one, or else a note of its own."""
    guid, ordinal = place_in_anki(item, first_id)
    is_from_anki = isinstance(item, Card) and item.anki is not None
    return [(guid, ordinal), (guid_for(f"{guid} {ordinal}" if is_from_anki else first_id), 0)]
