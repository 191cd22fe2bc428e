"""Which cards are in focus, as pure functions. Settling twice gives what settling once does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from deeptutor_mcp.study.model import Card, is_unaided
from deeptutor_mcp.study.records import Focus, FocusPlace

DEFAULT_SIZE = 4
DEFAULT_ROTATION = 3


@dataclass(frozen=True)
class FocusInputs:
    # Every card in focus or queued that still exists, and the candidates.
    cards: Mapping[str, Card]
    # The positions of the latest finished session days, in order.
    sessions: Sequence[float]
    size: int = DEFAULT_SIZE
    rotation: int = DEFAULT_ROTATION

    @property
    def latest(self) -> float:
        return self.sessions[-1] if self.sessions else 0

    def has_rotated(self, since: float) -> bool:
        return len(self.sessions) >= self.rotation and self.sessions[-self.rotation] > since

    def place_for(self, card: str, *, is_chosen: bool = False) -> FocusPlace:
        return FocusPlace(card=card, since=self.latest, is_chosen=is_chosen)

    def position_of(self, card: str) -> int:
        return self.cards[card].position if card in self.cards else 0

    def is_eligible(self, card: str) -> bool:
        """The focus is practised in talk, where no picture can be shown."""
        item = self.cards.get(card)
        return item is not None and not (item.is_moved_on or item.is_suspended or item.needs_media)


def put_first(focus: Focus, wanted: Sequence[str], inputs: FocusInputs) -> Focus:
    """Give the wanted cards the first places. Any for which there is no room come next."""
    wanted = list(dict.fromkeys(wanted))
    others = [place for place in focus.places if place.card not in wanted]
    queued = [*wanted[inputs.size :], *(card for card in focus.queued if card not in wanted)]
    chosen = [inputs.place_for(card, is_chosen=True) for card in wanted[: inputs.size]]
    return focus.model_copy(update={"places": chosen + others, "queued": queued[:50]})


def without_done(focus: Focus, inputs: FocusInputs) -> Focus:
    """Take out the cards that have been used freely since the focus was last settled."""

    def is_done(card_id: str) -> bool:
        card = inputs.cards.get(card_id)
        return bool(card and is_unaided(card.schedule.last_result) and card.used_at > (focus.settled_at or 0))

    places = [place for place in focus.places if not is_done(place.card)]
    return focus.model_copy(update={"places": places, "queued": [card for card in focus.queued if not is_done(card)]})


def settle(focus: Focus, inputs: FocusInputs) -> Focus:
    # A card that has left stays out for as long as it could have stayed in.
    resting = {card: since for card, since in focus.resting.items() if not inputs.has_rotated(since)}
    places = []
    for place in (place for place in focus.places if inputs.is_eligible(place.card)):
        if inputs.has_rotated(place.since):
            resting[place.card] = inputs.latest
        else:
            places.append(place)
    del places[inputs.size :]
    taken = {place.card for place in places}
    queued = [card for card in focus.queued if inputs.is_eligible(card) and card not in taken]
    free = [
        card
        for card in sorted(inputs.cards, key=inputs.position_of)
        if inputs.is_eligible(card) and card not in {*taken, *resting, *queued}
    ]
    waiting = {status: [card for card in free if inputs.cards[card].status == status] for status in ("shaky", "new")}
    take_next = focus.take_next
    while len(places) < inputs.size and (queued or any(waiting.values())):
        if queued:
            places.append(inputs.place_for(queued.pop(0), is_chosen=True))
            continue
        if waiting[take_next]:
            places.append(inputs.place_for(waiting[take_next].pop(0)))
        take_next = "new" if take_next == "shaky" else "shaky"
    # In a small deck, a card that has sat out one session is better than an empty place.
    for card in sorted(resting, key=lambda card: (resting[card], inputs.position_of(card))):
        rested = resting[card] < inputs.latest and inputs.is_eligible(card) and inputs.cards[card].status in waiting
        if rested and len(places) < inputs.size and all(place.card != card for place in places):
            places.append(inputs.place_for(card))
            del resting[card]
    return Focus(places=places, queued=queued, resting=resting, take_next=take_next, settled_at=focus.settled_at)
