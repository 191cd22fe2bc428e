"""Changes one card or mistake in place, so that its reviews stay with it."""

from collections.abc import Sequence

from deeptutor_mcp.decks.cards import DeckCard
from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.lookup import CardFinder
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.likeness import is_alike, is_same_text


async def refuse_a_twin(home: Study, card: Card) -> None:
    """Two cards with the same sides would split one's reviews between them."""
    for other in await CardFinder(home).like(card.front):
        if other.id != card.id and is_same_text(other.front, card.front) and is_alike(other.back, card.back):
            raise invalid(
                "card",
                f"Nothing was changed: {shown(home.subject.name)} has that card already, as id:{other.id}. Delete one "
                "of the two instead.",
            )


async def join_twins(source: Study, cards: Sequence[Card], target: Study) -> tuple[list[Card], int]:
    """Of a card that both have, delete a copy that holds nothing more. The source's cards left, and how many twins."""
    theirs = {DeckCard(each.front, each.back).identity: each for each in await bank.cards(target)}
    left, twins = [], 0
    for card in cards:
        twin = theirs.pop(DeckCard(card.front, card.back).identity, None)
        if twin and _adds_nothing(card, twin):
            await bank.delete_entry(source, card)
            continue
        if twin and _adds_nothing(twin, card):
            await bank.delete_entry(target, twin)
        elif twin:
            twins += 1
        left.append(card)
    return left, twins


def _adds_nothing(card: Card, twin: Card) -> bool:
    is_used = not card.is_new or card.was_worked_on or card.is_moved_on or card.marks.is_suspended
    return not is_used and card.example in ("", twin.example) and set(card.marks.tags) <= set(twin.marks.tags)


async def move_cards(source: Study, cards: Sequence[Card], target: Study) -> list[Card]:
    """They are filed first: once a card has moved, a second attempt no longer finds it in the source."""
    old, new = await Deck.load(source), await Deck.prepared(target)
    ids = [card.id for card in cards]
    await old.unfile(ids)
    await new.file("cards", ids)
    await new.file_reviewed(cards)
    return [await bank.save_card(target, card, target.subject) for card in cards]
