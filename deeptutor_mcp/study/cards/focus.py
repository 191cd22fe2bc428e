"""Works out today's cards, and keeps the focus category in step."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.cards.deck import Deck
from deeptutor_mcp.study.cards.focus_rules import (
    DEFAULT_ROTATION,
    DEFAULT_SIZE,
    FocusInputs,
    follow_category,
    put_first,
    settle,
    without_done,
)
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card
from deeptutor_mcp.study.store.formats import Focus
from deeptutor_mcp.study.store.subject import Study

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
    fetched = await together(*(bank.read_entry(study, card_id) for card_id in unseen))
    cards |= {card.id: card for card in fetched if isinstance(card, Card) and card.subject_id == study.subject.id}
    # Each is later than the one before, whatever the clock said.
    sessions = list(accumulate((each.first.at for each in study.sittings), lambda last, at: max(at, last + 0.001)))
    inputs = FocusInputs(
        cards, sessions, study.goal.focus_size or DEFAULT_SIZE, study.goal.rotation_sessions or DEFAULT_ROTATION
    )
    filed = [card.id for card in in_category or ()]
    focus = follow_category(books.focus, filed, inputs) if books.filed and in_category is not None else books.focus
    focus = put_first(without_done(focus, inputs, used_freely), [card.id for card in first], inputs)
    return FocusPlan(settle(focus, inputs), cards, filed)


async def todays_focus(study: Study) -> FocusPlan:
    return await plan_cards(await Deck.load(study))


async def choose_focus(study: Study, leaving: Sequence[Card], coming: Sequence[Card]) -> FocusPlan:
    """The learner moves on from some cards, and asks for others next."""
    deck = await Deck.prepared(study)
    for card in leaving:
        await bank.save_standing(study, card, is_moved_on=True)
    return await save_focus(deck, first=[await bank.save_standing(study, card, is_moved_on=False) for card in coming])


async def save_focus(deck: Deck, first: Sequence[Card] = (), used_freely: Collection[int] = ()) -> FocusPlan:
    study = deck.study
    plan = await plan_cards(deck, first, used_freely)
    wanted = [place.card for place in plan.focus.places]
    focus = plan.focus
    if first or focus != study.bookkeeping.focus:
        focus = focus.model_copy(update={"settled_at": study.now.timestamp()})
    if set(wanted) != set(plan.filed):
        # Noted first, so that a crash in between is not mistaken for the learner's own change.
        await study.save_bookkeeping(focus=focus, filed=False)
        await deck.file("focus", [card for card in wanted if card not in plan.filed])
        await deck.file("focus", [card for card in plan.filed if card not in wanted], link=False)
    await study.save_bookkeeping(focus=focus, filed=True)
    # Catches up with reviews that were made in DeepTutor's own app.
    await deck.file_reviewed(plan.cards.values())
    for card in plan.cards.values():
        if not bank.is_in_line(card) and isinstance(fresh := await bank.read_entry(study, card.id), Card):
            await bank.save_standing(study, fresh, is_moved_on=fresh.is_moved_on)
    return plan
