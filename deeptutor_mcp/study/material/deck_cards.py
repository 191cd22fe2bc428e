"""Stored items as the cards of a deck."""

from deeptutor_mcp.material.decks.cards import DeckCard, guid_for
from deeptutor_mcp.study.model import Card, Item, Mistake


def as_deck_card(item: Item) -> DeckCard:
    """The item's words, without its progress or its place in Anki."""
    front = "\n".join([item.front, *(f"{label}. {text}" for label, text in item.options.items())])
    if not isinstance(item, Mistake):
        return DeckCard(front, item.back, item.explanation, item.tags, item.is_suspended)
    label = item.misconception and f"Misconception: {item.misconception}"
    example = "\n".join(filter(None, (item.explanation, label, f"You said: {item.learner_answer}")))
    return DeckCard(front, item.back, example, (*item.tags, "mistake"), item.is_suspended)


def place_in_anki(item: Item, first_id: str) -> tuple[str, int]:
    """The guid of the item's note, and its ordinal. `first_id` is as `first_id_of` gives it."""
    if isinstance(item, Card) and item.anki:
        return item.note_id, item.ordinal
    if isinstance(item, Card) and item.cloze:
        return guid_for(item.note_id), item.ordinal
    return guid_for(first_id), 0
