"""Adds cards that are not there yet."""

from typing import Any

from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.lookup import CardFinder
from deeptutor_mcp.study.inputs import NewCard
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card
from deeptutor_mcp.study.store.entry_index import cards_of
from deeptutor_mcp.study.store.formats import Signature
from deeptutor_mcp.text.likeness import is_alike, is_same_text, loose
from deeptutor_mcp.text.spacing import trimmed


async def add_cards(
    deck: Deck, cards: list[NewCard], session: str | None, finder: CardFinder | None = None, *, searches: bool = True
) -> dict[str, Any]:
    """Add cards and return the receipt. Without `searches`, a front reworded from outside may be added again."""
    study = deck.study
    finder = finder or CardFinder(study)
    await finder.catch_up()
    # One request shows every reworded front of a small deck. In a large one it takes a search for each card.
    is_small = len(cards_of(study).items) <= bank.ONE_PAGE
    for each in await bank.cards(study, bank.ONE_PAGE) if is_small else ():
        finder.note(each)
    added, already_there, ids = [], [], []
    for card in cards:
        if stored := _same_card(card, await finder.like(card.front, searches=searches and not is_small)):
            row = {"id": str(stored.id), "front": stored.front}
            if loose(stored.back) != loose(card.back):
                row["kept_back"] = stored.back
            already_there.append(row)
        else:
            signature = Signature(study.client, study.today, session)
            stored = await bank.add_card(study, trimmed(card.front), card.back, trimmed(card.example or ""), signature)
            finder.note(stored)
            added.append({"id": str(stored.id), "front": stored.front})
        ids.append(stored.id)
    await deck.file("cards", ids)
    return {"added": added, "already_there": already_there}


def _same_card(card: NewCard, candidates: list[Card]) -> Card | None:
    """The stored card that this one is: its front is the same text, or both of its sides are alike."""
    same = [each for each in candidates if is_same_text(each.front, card.front)]
    alike = [each for each in candidates if is_alike(each.front, card.front) and is_alike(each.back, card.back)]
    return next(iter(same + alike), None)
