"""Adds the cards that a subject does not have yet, and tells apart cards that have the same front.

A "twin" is a card with the same front and back. A cloze is a text with blanks, which makes a card for each number.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from deeptutor_mcp.study.cards.lookup import live_cards_like, twin_of
from deeptutor_mcp.study.cards.spoken import SpokenIndex
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import digest, new_item_id
from deeptutor_mcp.study.inputs import NewCard
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import save_item
from deeptutor_mcp.study.model import Card, Item, SessionDay
from deeptutor_mcp.study.session_days import current_session_day
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.likeness import distinct, is_same_text, likeness_key, loose, normal
from deeptutor_mcp.text.media_marks import in_words
from deeptutor_mcp.text.spacing import trimmed

# More cards than this in one call are an import.
MOST_IN_A_CONVERSATION = 20
# The limits of a hint that tells a card apart: how many other meanings it rules out, and the length of each.
MOST_RULED_OUT = 4
HINT_CHARS = 200


@dataclass(frozen=True)
class Addition:
    """What became of one card that was sent: `card` is the new card, or the one that was there already."""

    card: Card
    is_new: bool
    has_other_back: bool = False
    near_twin: Item | None = None


def new_card(context: StudyContext, front: str, back: str, session_day: SessionDay | None) -> Card:
    """Make a card in the context's subject, without storing it."""
    origin = context.origin_of_an_item(session_day)
    return Card(id=new_item_id("card"), front=front, back=back, first_subject_id=context.subject.id, **origin)


def add_cards(context: StudyContext, sent: list[NewCard], session_day: SessionDay | None = None) -> list[Addition]:
    """Add the cards that are not there already."""
    additions = []
    earlier_cards = SpokenIndex(context)
    for card in [card for each in sent for card in _cards_made_of(context, each)]:
        # A reversed card or a cloze may share its front with a different card, so only other cards go by front alone.
        is_named_by_front = not card.cloze and card.ordinal == 0
        stored = twin_of(context, card)
        if stored is None and is_named_by_front:
            stored = _with_same_front(context, card)
        if stored:
            additions.append(Addition(stored, is_new=False, has_other_back=loose(stored.back) != loose(card.back)))
            continue
        session_day = session_day or current_session_day(context, is_practice=False)
        is_bulk = len(sent) > MOST_IN_A_CONVERSATION
        added = save_item(context.ledger, replace(card, came_in_bulk=is_bulk, **context.origin_of_an_item(session_day)))
        near_twin = earlier_cards.near_twin_of(added) if is_named_by_front else None
        additions.append(Addition(added, is_new=True, near_twin=near_twin))
    return additions


def give_senses(ledger: Transaction, cards: Iterable[Card]) -> None:
    """Give the cards that share a front a `sense`: a hint that tells them apart. Save those that are stored."""
    by_front = defaultdict(list)
    for card in cards:
        by_front[likeness_key(card.front)].append(card)
    senses = [(card, _sense_of(card, same)) for same in by_front.values() if len(same) > 1 for card in same]
    for card, sense in senses:
        if card.sense != sense:
            card.sense = sense
            if card.position:
                save_item(ledger, card)


def _cards_made_of(context: StudyContext, sent: NewCard) -> list[Card]:
    """One card, a reversed pair, or a card for each cloze number."""
    back = sent.back or ""
    example = sent.example or ""
    cloze = sent.front if has_cloze(sent.front) else ""
    sides_by_number = {1: (sent.front, back)}
    if cloze:
        sides_by_number = cloze_cards(cloze)
        # As in Anki, the back of a cloze is only a remark.
        example = "\n".join(filter(None, (back, example)))
    elif sent.reverse:
        sides_by_number[2] = (back, sent.front)
    shared: dict[str, Any] = {"explanation": trimmed(example), "tags": distinct(sent.tags or ()), "cloze": cloze}
    if cloze or sent.reverse:
        shared["note_id"] = digest(context.subject.id, sent.front, sent.back)
    return [
        replace(new_card(context, trimmed(front), back, None), ordinal=number - 1, **shared)
        for number, (front, back) in sides_by_number.items()
    ]


def _with_same_front(context: StudyContext, card: Card) -> Card | None:
    return next((each for each in live_cards_like(context, card.front) if is_same_text(each.front, card.front)), None)


def _sense_of(card: Card, same_front: list[Card]) -> dict[str, str]:
    """A hint to tell the card from others with its front: its example, or else the meanings that are not asked for.

    Neither kind of hint may contain the answer.
    """
    others = [each for each in same_front[: MOST_RULED_OUT + 1] if each is not card]
    example = _first_line(card.explanation)
    answer = normal(_first_line(card.back))
    if example and answer not in normal(example) and all(_first_line(each.explanation) != example for each in others):
        return {"as_in": example}
    meanings = [_first_line(each.back) for each in others]
    ruled_out = "; ".join(each for each in meanings if answer not in normal(each))
    return {"not_meant": ruled_out} if ruled_out else {}


def _first_line(text: str) -> str:
    return in_words(text).partition("\n")[0][:HINT_CHARS]
