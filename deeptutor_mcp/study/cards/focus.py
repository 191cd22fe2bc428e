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
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.ledger.items import has_items, items_by_id, save_item
from deeptutor_mcp.study.ledger.outbox import enqueue, subject_target
from deeptutor_mcp.study.ledger.sittings import latest_finished
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.records import Focus

# Of new cards, and of shaky ones.
CANDIDATES = 40


@dataclass(frozen=True)
class FocusPlan:
    focus: Focus
    cards: dict[int, Item]

    @property
    def in_focus(self) -> list[Item]:
        return [self.cards[place.card] for place in self.focus.places]


def focus_inputs(study: Study, also: Sequence[int] = ()) -> FocusInputs:
    book, subject, goal = study.book, study.subject, study.goal
    pile, focus = Pile(book, subject.id, "card", in_words_only=True), subject.focus
    named = items_by_id(book, [*(place.card for place in focus.places), *focus.queued, *also])
    cards = [*pile.waiting(CANDIDATES), *pile.shaky(CANDIDATES), *named]
    rotation = min(goal.rotation_sessions or DEFAULT_ROTATION, 1000)
    sittings = [each.position for each in reversed(latest_finished(book, subject.id, rotation))]
    own = {card.id: card for card in cards if card.subject_id == subject.id}
    return FocusInputs(own, sittings, goal.focus_size or DEFAULT_SIZE, rotation)


def todays_focus(study: Study, first: Sequence[int] = ()) -> FocusPlan:
    """The focus as it should be now, with `first` in the first places. Nothing is written."""
    inputs = focus_inputs(study, first)
    focus = put_first(without_done(study.subject.focus, inputs), first, inputs)
    return FocusPlan(settle(focus, inputs), dict(inputs.cards))


def save_focus(study: Study, first: Sequence[int] = ()) -> FocusPlan:
    """It is stored with its subject, when the call marks that as written."""
    plan, subject = todays_focus(study, first), study.subject
    if first or plan.focus != subject.focus:
        subject.focus = plan.focus.model_copy(update={"settled_at": study.now})
    if subject.focus.settled_at or has_items(study.book, subject.id, ["card"]):
        enqueue(study.book, "focus", subject_target(subject.id), subject=subject.id)
    return plan


def choose_focus(study: Study, leaving: Sequence[Item], coming: Sequence[Item]) -> FocusPlan:
    """The learner moves on from some cards, and asks for others next."""
    are_own_cards = all((each.kind, each.subject_id) == ("card", study.subject.id) for each in (*leaving, *coming))
    if not are_own_cards or {each.id for each in leaving} & {each.id for each in coming}:
        message = f"Name only cards of {shown(study.subject.name)}, not mistakes, and each in only one of the lists."
        raise invalid("practise_next", message)
    for cards, is_moved_on in ((leaving, True), (coming, False)):
        for card in (each for each in cards if each.is_moved_on != is_moved_on):
            card.is_moved_on = is_moved_on
            save_item(study.book, card)
    return save_focus(study, [card.id for card in coming])
