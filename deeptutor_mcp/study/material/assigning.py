"""Copies the owner's cards and goal into a learner's ledger. Doing it again updates them, and keeps the progress."""

from collections import Counter
from dataclasses import dataclass, replace

from deeptutor_mcp.material.decks.cards import AnkiNote
from deeptutor_mcp.study.cards.adding import new_card
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import digest, item_id_for
from deeptutor_mcp.study.ledger.anki import ANKI_NOTES, NOTE_TYPES, StoredNoteType, anki_note, erase_unused_notes
from deeptutor_mcp.study.ledger.items import first_ids, item_by_id, items_in, save_item
from deeptutor_mcp.study.material.deleted import DeletedCards
from deeptutor_mcp.study.material.exporting import as_deck_card
from deeptutor_mcp.study.material.importing import NEW_CARDS_PER_DAY
from deeptutor_mcp.study.model import Card
from deeptutor_mcp.study.records import GoalTerms
from deeptutor_mcp.study.subjects.goals import change_goal
from deeptutor_mcp.text.likeness import distinct, identity_of
from deeptutor_mcp.text.media_marks import media_in

# What is to be learnt, and by when, is the owner's to say.
_ASSIGNED_TERMS = ("goal", "deadline", "mission", "phases", "milestones", "topic_weights")
# How to study is the learner's to say. The owner's value is used only if the learner has set none.
_SUGGESTED_TERMS = ("benchmark_weekday", "new_cards_per_day", "minutes_per_day")
_WORDS_OF_A_CARD = ("front", "back", "explanation", "cloze", "sense")


@dataclass(frozen=True)
class OwnersCards:
    cards: list[Card]
    # By a card's id, the id that it was made with, if an earlier release made it.
    first_ids: dict[str, str]
    notes: list[AnkiNote]
    note_types: list[StoredNoteType]

    @property
    def media_names(self) -> set[str]:
        in_cards = {name for card in self.cards for name in media_in(card.front, card.back, card.explanation)}
        return in_cards | {name for note in self.notes for name in note.media.values()}


def owners_cards(context: StudyContext) -> OwnersCards:
    """Return the subject's cards, the oldest first, with the Anki notes that they were made of."""
    ledger = context.ledger
    cards = items_in(ledger, context.subject.id, Card)[::-1]
    note_ids = {card.note_id for card in cards if card.anki}
    notes = list(filter(None, (anki_note(ledger, note_id) for note_id in note_ids)))
    used_types = {note.note_type for note in notes}
    note_types = [note_type for note_type in NOTE_TYPES.where(ledger) if note_type.key in used_types]
    return OwnersCards(cards, first_ids(ledger), notes, note_types)


def give_goal(context: StudyContext, owners: GoalTerms, course_id: str | None, path_id: str | None) -> bool:
    """Give the learner the owner's goal, tied to their own course and path. Return whether their goal has changed."""
    own = context.goal
    terms = {name: getattr(owners, name) for name in _ASSIGNED_TERMS}
    terms |= {name: getattr(owners, name) for name in _SUGGESTED_TERMS if getattr(own, name) is None}
    terms |= {"course_id": course_id, "path_id": path_id}
    if own.new_cards_per_day is None and not owners.new_cards_per_day:
        terms["new_cards_per_day"] = NEW_CARDS_PER_DAY
    changes = {name: value for name, value in terms.items() if value is not None}
    return change_goal(context, GoalTerms.model_validate(dict(own) | changes)) == "saved"


def give_cards(context: StudyContext, owners: OwnersCards) -> Counter[str]:
    """Copy the owner's cards, and count those added and those updated. Skip any that the learner has, or deleted."""
    ledger = context.ledger
    counts = Counter[str]()
    own_identities = {identity_of(card.front, card.back) for card in items_in(ledger, context.subject.id, Card)}
    deleted = DeletedCards(ledger, context.subject.id)
    for original in owners.cards:
        # A copy's id comes from its original's, so it is found again however either has been reworded.
        first_id = owners.first_ids.get(original.id, original.id)
        copy_id = item_id_for("card", f"card-{context.subject.id}-{digest(first_id)}")
        copy = item_by_id(ledger, copy_id)
        if isinstance(copy, Card):
            updated = _with_the_words_of(original, copy)
            if copy.deleted_at is None and updated != copy:
                save_item(ledger, updated)
                counts["cards updated"] += 1
        elif deleted.has_id(copy_id) or deleted.has(as_deck_card(original)):
            continue
        elif identity_of(original.front, original.back) not in own_identities:
            blank = replace(new_card(context, "", "", None), id=copy_id, came_in_bulk=True)
            blank = replace(blank, note_id=original.note_id, ordinal=original.ordinal, anki=original.anki)
            save_item(ledger, _with_the_words_of(original, blank))
            counts["cards"] += 1
    for note_type in owners.note_types:
        NOTE_TYPES.save(ledger, note_type)
    for note in owners.notes:
        ANKI_NOTES.save(ledger, note)
    erase_unused_notes(ledger)
    return counts


def _with_the_words_of(original: Card, copy: Card) -> Card:
    """Return the copy with the original's text and tags, unless the learner's own edit is the later one."""
    if copy.edited_at > original.edited_at:
        return copy
    words = {name: getattr(original, name) for name in _WORDS_OF_A_CARD}
    return replace(copy, **words, tags=distinct((*copy.tags, *original.tags)), edited_at=original.edited_at)
