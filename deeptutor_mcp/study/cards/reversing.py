"""Adds the card that asks another one the other way round, and keeps the two in step."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from deeptutor_mcp.study.cards.adding import MOST_IN_A_CONVERSATION, give_senses, new_card
from deeptutor_mcp.study.cards.lookup import live_cards_like, twin_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import items_at, only, save_item
from deeptutor_mcp.study.ledger.piles import siblings_of
from deeptutor_mcp.study.model import Card, Item, SessionDay
from deeptutor_mcp.text.folding import fold
from deeptutor_mcp.text.likeness import distinct, is_alike
from deeptutor_mcp.text.media_marks import MARK, without_media

# The tag by which a learner is quizzed on the reverse cards alone, or takes them away again.
REVERSE_TAG = "reverse"


@dataclass
class Reversal:
    added: list[Card] = field(default_factory=list)
    # How many cards are asked in more than one way already.
    had_one: int = 0
    # How many are clozes, mistakes or the like, which have no other way round.
    not_reversible: int = 0


def add_reverses(
    context: StudyContext,
    items: Sequence[Item],
    session_day: SessionDay | None = None,
    tags: Iterable[str] = (),
    is_wanted: Callable[[Card], bool] = lambda _: True,
) -> Reversal:
    """Give each card that has no sibling its reverse: a new card in the same subject and note, with these tags too.

    `is_wanted` is asked about each reverse just before it would be stored.
    """
    reversal = Reversal()
    for item in items:
        item_context = context.for_subject_of(item)
        if not isinstance(item, Card) or item.cloze or item.options or not item.back or _lists_its_answer(item):
            reversal.not_reversible += 1
            continue
        reverse = _reverse_of(item_context, item, session_day)
        if siblings_of(context.ledger, item) or twin_of(item_context, reverse):
            reversal.had_one += 1
        elif is_alike(reverse.front, reverse.back):
            reversal.not_reversible += 1
        elif is_wanted(reverse):
            if not item.note_id:
                item.note_id = item.id
                save_item(context.ledger, item)
            reverse.note_id = item.note_id
            reverse.tags = distinct((*item.tags, *tags))
            reverse.came_in_bulk = len(items) > MOST_IN_A_CONVERSATION
            reversal.added.append(save_item(context.ledger, reverse))
            # Two words can have one meaning.
            give_senses(context.ledger, live_cards_like(item_context, reverse.front))
    return reversal


def tag_reverses(context: StudyContext, items: Iterable[Item]) -> list[Card]:
    """Give the tag `reverse` to the reverses that were made earlier for these cards, and return those reverses."""
    reverses = [card for item in items for card in _siblings(context, item) if is_a_reverse(card)]
    for card in reverses:
        if REVERSE_TAG not in card.tags:
            card.tags = distinct((*card.tags, REVERSE_TAG))
            save_item(context.ledger, card)
    return reverses


def is_a_reverse(card: Card) -> bool:
    """Whether the card was made here by turning another one round."""
    return card.ordinal > 0 and not (card.cloze or card.anki)


def mirror_of(context: StudyContext, card: Item) -> Card | None:
    """The card of the same note that has exactly this card's sides the other way round. An edit must reach both."""
    if not (isinstance(card, Card) and card.note_id):
        return None
    return next((each for each in _siblings(context, card) if (each.back, each.front) == (card.front, card.back)), None)


def _siblings(context: StudyContext, item: Item) -> list[Card]:
    return only(Card, items_at(context.ledger, [each.position for each in siblings_of(context.ledger, item)]))


def _lists_its_answer(card: Card) -> bool:
    """Whether the back is among the options on the front, as on a multiple-choice card."""
    return set(card.back.split("\n")) <= set(card.front.split("\n")[1:])


def _reverse_of(context: StudyContext, card: Card, session_day: SessionDay | None) -> Card:
    """Make the card's reverse, without storing it.

    The card's back becomes the question, except for what would give the answer away. Its sounds move to the answer,
    and its lines that quote the card's front move to the explanation.
    """
    sounds = [mark[0] for mark in MARK.finditer(card.back) if mark["role"] == "sound"]
    # A back that is nothing but a sound keeps the sound as the question.
    first_line, *later_lines = (_without_sounds(card.back) or card.back).split("\n")
    examples = [line for line in later_lines if _quotes(line, without_media(card.front))]
    other_lines = [line for line in later_lines if line not in examples]
    front = "\n".join([first_line, *other_lines]).strip()
    back = "\n".join([card.front, *(sound for sound in sounds if sound not in front)])
    reverse = new_card(context, front, back, session_day)
    reverse.explanation = "\n".join([*examples, card.explanation]).strip()
    reverse.ordinal = card.ordinal + 1
    reverse.is_suspended = card.is_suspended
    return reverse


def _without_sounds(text: str) -> str:
    return MARK.sub(lambda mark: "" if mark["role"] == "sound" else mark[0], text).strip()


def _quotes(line: str, words: str) -> bool:
    """Whether the line has these words. They may not begin inside a Latin word, but may have an ending added."""
    return bool(words) and re.search(rf"(?<![a-z]){re.escape(fold(words))}", fold(line)) is not None
