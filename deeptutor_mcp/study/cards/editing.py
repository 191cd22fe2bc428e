"""Changes one card or mistake in place, so that its reviews stay with it."""

from collections.abc import Sequence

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


async def move_cards(source: Study, cards: Sequence[Card], target: Study) -> list[Card]:
    """They are filed first: once a card has moved, a second attempt no longer finds it in the source."""
    old, new = await Deck.load(source), await Deck.prepared(target)
    ids = [card.id for card in cards]
    await old.unfile(ids)
    await new.file("cards", ids)
    await new.file_reviewed(cards)
    return [await bank.save_card(target, card, target.subject) for card in cards]
