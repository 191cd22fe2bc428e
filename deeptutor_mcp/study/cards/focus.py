"""A subject's focus: the few cards that are practised in conversation.

A card leaves when it is used with no help, or after a "rotation" of finished sessions, and in that case "rests" for
another rotation. To "settle" the focus is to bring it up to date. Time is told by a session day's `position`, which
grows with each finish. A "shaky" card needed help or was missed in its latest review.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import items_by_id, only, save_item
from deeptutor_mcp.study.ledger.piles import Pile
from deeptutor_mcp.study.ledger.session_days import latest_finished
from deeptutor_mcp.study.model import Card, Item, is_unaided
from deeptutor_mcp.study.records import Focus, FocusPlace

DEFAULT_SIZE = 4
DEFAULT_ROTATION = 3
MOST_QUEUED = 50


@dataclass(frozen=True)
class FocusPlan:
    focus: Focus
    in_focus: list[Card]


@dataclass(frozen=True)
class FocusRules:
    """Works out the focus from these facts alone. Settling twice gives what settling once does."""

    # By id, the cards that are in focus, queued or candidates for a place.
    cards: Mapping[str, Card]
    # The positions of the latest finished session days, the oldest first.
    sessions: Sequence[float]
    size: int = DEFAULT_SIZE
    rotation: int = DEFAULT_ROTATION

    def settle(self, focus: Focus, wanted: Sequence[str] = ()) -> Focus:
        """Take out the cards that are done, give the `wanted` cards the first places, and fill the other places."""
        wanted = list(dict.fromkeys(wanted))
        # A wanted card leaves its old place, or its turn in the queue, because it gets a new one.
        leaving = {*wanted, *(card.id for card in self.cards.values() if _is_done(card, focus))}
        eligible = {card.id for card in self.cards.values() if _is_eligible(card)}
        resting = {card: since for card, since in focus.resting.items() if not self._has_rotated(since)}
        places = [self._place(card, is_chosen=True) for card in wanted[: self.size] if card in eligible]
        for place in focus.places:
            if place.card in leaving or place.card not in eligible:
                continue
            if self._has_rotated(place.since):
                resting[place.card] = self._latest_session
            else:
                places.append(place)
        settled = Focus(
            places=places[: self.size], resting=resting, take_next=focus.take_next, settled_at=focus.settled_at
        )
        queued = [*wanted[self.size :], *(card for card in focus.queued if card not in leaving)][:MOST_QUEUED]
        self._fill_from_queue(settled, [card for card in queued if card in eligible])
        candidates = self._candidates_for(settled)
        self._fill_in_turns(settled, [card for card in candidates if card.id not in settled.resting])
        self._fill_by_ending_rests(settled, [card.id for card in candidates if card.id in settled.resting])
        return settled

    def _fill_from_queue(self, focus: Focus, queued: list[str]) -> None:
        """Give the open places to the first of the queued cards. The others stay in the queue."""
        placed = {place.card for place in focus.places}
        focus.queued = [card for card in queued if card not in placed]
        while focus.queued and len(focus.places) < self.size:
            focus.places.append(self._place(focus.queued.pop(0), is_chosen=True))

    def _candidates_for(self, focus: Focus) -> list[Card]:
        """The shaky and new cards that could have a place and have none, the oldest first."""
        placed = {place.card for place in focus.places}
        unplaced = [card for card in self.cards.values() if card.id not in placed and _is_eligible(card)]
        return sorted((card for card in unplaced if card.status in ("shaky", "new")), key=attrgetter("position"))

    def _fill_in_turns(self, focus: Focus, available: list[Card]) -> None:
        """Give the open places to shaky cards and new cards in turn, or to the one kind that is left."""
        while available and len(focus.places) < self.size:
            card = next((each for each in available if each.status == focus.take_next), available[0])
            available.remove(card)
            focus.places.append(self._place(card.id))
            focus.take_next = "new" if card.status == "shaky" else "shaky"

    def _fill_by_ending_rests(self, focus: Focus, resting: list[str]) -> None:
        """Give the open places to the cards that have rested longest, if they have sat out at least one session.

        In a small deck, that is better than an empty place.
        """
        rested = [card for card in resting if focus.resting[card] < self._latest_session]
        rested.sort(key=lambda card: focus.resting[card])
        for card in rested[: self.size - len(focus.places)]:
            focus.places.append(self._place(card))
            del focus.resting[card]

    @property
    def _latest_session(self) -> float:
        return self.sessions[-1] if self.sessions else 0

    def _has_rotated(self, since: float) -> bool:
        """Whether a whole rotation of sessions has been finished after the position `since`."""
        return len(self.sessions) >= self.rotation and self.sessions[-self.rotation] > since

    def _place(self, card_id: str, *, is_chosen: bool = False) -> FocusPlace:
        return FocusPlace(card=card_id, since=self._latest_session, is_chosen=is_chosen)


def todays_focus(context: StudyContext, wanted: Sequence[str] = ()) -> FocusPlan:
    """The focus as it should be now, with the `wanted` cards in the first places. Nothing is written."""
    ledger = context.ledger
    subject = context.subject
    goal = context.goal
    size = goal.focus_size or DEFAULT_SIZE
    rotation = min(goal.rotation_sessions or DEFAULT_ROTATION, 1000)
    pile = Pile(ledger, subject.id, "card", in_words_only=True)
    # A resting card or one in focus cannot fill an open place, so one more candidate is read for each.
    most = size + len(subject.focus.resting) + len(subject.focus.places)
    named = items_by_id(ledger, [*(place.card for place in subject.focus.places), *subject.focus.queued, *wanted])
    found = only(Card, [*islice(pile.waiting(), most), *islice(pile.shaky(), most), *named])
    cards = {card.id: card for card in found if card.subject_id == subject.id}
    sessions = [each.position for each in reversed(latest_finished(ledger, subject.id, rotation))]
    focus = FocusRules(cards, sessions, size, rotation).settle(subject.focus, wanted)
    return FocusPlan(focus, [cards[place.card] for place in focus.places])


def settle_focus(context: StudyContext, wanted: Sequence[str] = ()) -> FocusPlan:
    """Set today's focus on `context.subject`. The caller stores it, by marking the subject as written."""
    plan = todays_focus(context, wanted)
    if wanted or plan.focus != context.subject.focus:
        context.subject.focus = plan.focus.model_copy(update={"settled_at": context.now})
    return plan


def choose_focus(context: StudyContext, leaving: Sequence[Item], coming: Sequence[Item]) -> FocusPlan:
    """Take the `leaving` cards out of the focus for good, and give the `coming` cards its first places."""
    named = [*leaving, *coming]
    if any(each.kind != "card" for each in named) or any(each in coming for each in leaving):
        message = (
            f"Only cards of {shown(context.subject.name)} can be in focus, and no mistakes. Name each card in "
            "only one of the two lists."
        )
        raise invalid("practise_next", message)
    for card in only(Card, named):
        card.is_moved_on = card.id in {each.id for each in leaving}
        card.chosen_at = 0 if card.is_moved_on else context.now
        save_item(context.ledger, card)
    return settle_focus(context, [card.id for card in coming])


def _is_done(card: Card, focus: Focus) -> bool:
    """Whether the card has been used with no help since the focus was last settled."""
    return is_unaided(card.schedule.last_result) and card.used_at > (focus.settled_at or 0)


def _is_eligible(card: Card) -> bool:
    """Whether the card can be in focus. The focus is practised in talk, where no picture can be shown."""
    return not (card.is_moved_on or card.is_suspended or card.needs_media)
