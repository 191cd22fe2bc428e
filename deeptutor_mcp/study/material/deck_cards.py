"""Stored items as the cards of a deck."""

from deeptutor_mcp.material.decks.cards import DeckCard, guid_for
from deeptutor_mcp.study.model import Item


def as_deck_card(item: Item) -> DeckCard:
    """The item's words, without its progress or its place in Anki."""
    front = "\n".join([item.front, *(f"{label}. {text}" for label, text in item.options.items())])
    if item.kind != "mistake":
        return DeckCard(front, item.back, item.note, item.tags, item.is_suspended)
    label = item.misconception and f"Misconception: {item.misconception}"
    example = "\n".join(filter(None, (item.note, label, f"You said: {item.learner_answer}")))
    return DeckCard(front, item.back, example, (*item.tags, "mistake"), item.is_suspended)


def place_in_anki(item: Item) -> tuple[str, int]:
    """The guid of its note, and its ordinal."""
    if item.anki:
        return item.note_id, item.ordinal
    return (guid_for(item.note_id), item.ordinal) if item.cloze else (guid_for(item.key), 0)
