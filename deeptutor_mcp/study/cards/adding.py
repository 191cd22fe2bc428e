"""Adds cards that are not there yet."""

from typing import Any, NamedTuple

from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.lookup import CardFinder
from deeptutor_mcp.study.inputs import NewCard
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card
from deeptutor_mcp.study.store.entry_index import cards_of
from deeptutor_mcp.study.store.formats import Signature
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.likeness import distinct, is_alike, is_same_text, loose
from deeptutor_mcp.text.spacing import trimmed

# More cards than this in one call are an import.
MOST_IN_A_CONVERSATION = 20


class _Sides(NamedTuple):
    front: str
    back: str
    example: str
    # Two words can have one meaning, and two sentences the same blank, so its front alone does not name it.
    is_derived: bool = False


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
    signature = Signature(study.client, study.today, session)
    for card, sides in [(each, sides) for each in cards for sides in _sides_of(each)]:
        if stored := _same_card(sides, await finder.like(sides.front, searches=searches and not is_small)):
            row = {"id": str(stored.id), "front": stored.front}
            if loose(stored.back) != loose(sides.back):
                row["kept_back"] = stored.back
            already_there.append(row)
        else:
            texts, tags = (trimmed(sides.front), sides.back, trimmed(sides.example)), distinct(card.tags or ())
            stored = await bank.add_card(study, *texts, signature, tags, in_bulk=len(cards) > MOST_IN_A_CONVERSATION)
            finder.note(stored)
            added.append({"id": str(stored.id), "front": stored.front})
        ids.append(stored.id)
    await deck.file("cards", ids)
    return {"added": added, "already_there": already_there}


def _sides_of(card: NewCard) -> list[_Sides]:
    back, example = card.back or "", card.example or ""
    if has_cloze(card.front):
        # As in Anki, a back is only a remark.
        remarks = "\n".join(filter(None, (back, example)))
        return [_Sides(*sides, remarks, is_derived=True) for sides in cloze_cards(card.front)]
    reverse = [_Sides(back, card.front, example, is_derived=True)] if card.reverse else []
    return [_Sides(card.front, back, example), *reverse]


def _same_card(sides: _Sides, candidates: list[Card]) -> Card | None:
    """The stored card that this one is: both of its sides are alike, or its front is the same text."""
    same = [each for each in candidates if is_same_text(each.front, sides.front)]
    alike = [each for each in candidates if is_alike(each.front, sides.front) and is_alike(each.back, sides.back)]
    best = [each for each in same if each in alike]
    return next(iter(best + ([] if sides.is_derived else same) + alike), None)
