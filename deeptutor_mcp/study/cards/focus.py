"""Works out today's cards, and keeps the focus category in step."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.focus_rules import (
    DEFAULT_ROTATION,
    DEFAULT_SIZE,
    FocusInputs,
    follow_category,
    put_first,
    settle,
)
from deeptutor_mcp.study.cards.reviews import refile
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card
from deeptutor_mcp.study.store.formats import Focus

DUE_CANDIDATES = 20


@dataclass(frozen=True)
class FocusPlan:
    focus: Focus
    cards: dict[int, Card]
    # What the focus category holds now.
    filed: list[int]

    @property
    def in_focus(self) -> list[Card]:
        return [self.cards[place.card] for place in self.focus.places]


async def plan_cards(deck: Deck, first: Sequence[Card] = (), used_freely: Collection[int] = ()) -> FocusPlan:
    """The focus as it should be now. Nothing is written."""
    study, books = deck.study, deck.study.bookkeeping
    cards, in_category = await together(deck.candidates(DUE_CANDIDATES), deck.in_focus_category())
    cards |= {card.id: card for card in (*(in_category or ()), *first)}
    unseen = {*(place.card for place in books.focus.places), *books.focus.queued} - set(cards)
    fetched = await together(*(bank.entry_by_id(study.api, card_id) for card_id in unseen))
    cards |= {card.id: card for card in fetched if isinstance(card, Card) and card.subject_id == study.subject.id}
    sessions = [debrief.at for debrief in study.sessions.values()]
    inputs = FocusInputs(
        cards, sessions, study.goal.focus_size or DEFAULT_SIZE, study.goal.rotation_sessions or DEFAULT_ROTATION
    )
    filed = [card.id for card in in_category or ()]
    focus = follow_category(books.focus, filed, inputs) if books.filed and in_category is not None else books.focus
    return FocusPlan(settle(put_first(focus, [card.id for card in first], inputs), inputs, used_freely), cards, filed)


async def save_focus(deck: Deck, first: Sequence[Card] = (), used_freely: Collection[int] = ()) -> FocusPlan:
    study = deck.study
    plan = await plan_cards(deck, first, used_freely)
    wanted = [place.card for place in plan.focus.places]
    if set(wanted) != set(plan.filed):
        # Noted first, so that a crash in between is not mistaken for the learner's own change.
        await study.save_bookkeeping(focus=plan.focus, filed=False)
        await deck.file("focus", [card for card in wanted if card not in plan.filed])
        await deck.file("focus", [card for card in plan.filed if card not in wanted], link=False)
    await study.save_bookkeeping(focus=plan.focus, filed=True)
    # Catches up with reviews that were made in DeepTutor's own app.
    for card in plan.cards.values():
        await refile(deck, card)
    return plan
