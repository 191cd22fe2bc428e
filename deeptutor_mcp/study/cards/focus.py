"""Works out a subject's focus cards, and stores them."""

from collections.abc import Sequence
from dataclasses import dataclass

from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.study.cards.focus_rules import (
    DEFAULT_ROTATION,
    DEFAULT_SIZE,
    FocusInputs,
    put_first,
    settle,
    without_done,
)
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.ledger.items import items_by_id, only, save_item
from deeptutor_mcp.study.ledger.session_days import latest_finished
from deeptutor_mcp.study.model import Card, Item
from deeptutor_mcp.study.records import Focus

# Of new cards, and of shaky ones.
CANDIDATES = 40


@dataclass(frozen=True)
class FocusPlan:
    focus: Focus
    cards: dict[str, Card]

    @property
    def in_focus(self) -> list[Card]:
        return [self.cards[place.card] for place in self.focus.places]


def focus_inputs(context: StudyContext, also: Sequence[str] = ()) -> FocusInputs:
    ledger, subject, goal = context.ledger, context.subject, context.goal
    pile, focus = Pile(ledger, subject.id, "card", in_words_only=True), subject.focus
    named = items_by_id(ledger, [*(place.card for place in focus.places), *focus.queued, *also])
    cards = [*pile.waiting(CANDIDATES), *pile.shaky(CANDIDATES), *named]
    rotation = min(goal.rotation_sessions or DEFAULT_ROTATION, 1000)
    session_days = [each.position for each in reversed(latest_finished(ledger, subject.id, rotation))]
    own = {card.id: card for card in only(Card, cards) if card.subject_id == subject.id}
    return FocusInputs(own, session_days, goal.focus_size or DEFAULT_SIZE, rotation)


def todays_focus(context: StudyContext, first: Sequence[str] = ()) -> FocusPlan:
    """The focus as it should be now, with `first` in the first places. Nothing is written."""
    inputs = focus_inputs(context, first)
    focus = put_first(without_done(context.subject.focus, inputs), first, inputs)
    return FocusPlan(settle(focus, inputs), dict(inputs.cards))


def save_focus(context: StudyContext, first: Sequence[str] = ()) -> FocusPlan:
    """It is stored with its subject, when the call marks that as written."""
    plan, subject = todays_focus(context, first), context.subject
    if first or plan.focus != subject.focus:
        subject.focus = plan.focus.model_copy(update={"settled_at": context.now})
    return plan


def choose_focus(context: StudyContext, leaving: Sequence[Item], coming: Sequence[Item]) -> FocusPlan:
    """The learner moves on from some cards, and asks for others next."""
    are_own_cards = all((each.kind, each.subject_id) == ("card", context.subject.id) for each in (*leaving, *coming))
    if not are_own_cards or {each.id for each in leaving} & {each.id for each in coming}:
        message = f"Name only cards of {shown(context.subject.name)}, not mistakes, and each in only one of the lists."
        raise invalid("practise_next", message)
    for cards, is_moved_on in ((leaving, True), (coming, False)):
        for card in (each for each in only(Card, cards) if each.is_moved_on != is_moved_on):
            card.is_moved_on = is_moved_on
            save_item(context.ledger, card)
    return save_focus(context, [card.id for card in coming])
