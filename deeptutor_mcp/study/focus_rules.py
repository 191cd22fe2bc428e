"""Which cards are in focus, as pure functions. Settling twice gives what settling once does."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from deeptutor_mcp.study.formats import Focus, FocusPlace
from deeptutor_mcp.study.rules import MOVED_ON, Entry, reviews_of, status_of, was_last_free

DEFAULT_SIZE = 4
DEFAULT_ROTATION = 3


@dataclass(frozen=True)
class Situation:
    # Every card in focus or queued that still exists, and the candidates.
    cards: Mapping[int, Entry]
    # When each session was finished, in order.
    sessions: Sequence[float]
    size: int = DEFAULT_SIZE
    rotation: int = DEFAULT_ROTATION

    @property
    def latest(self) -> float:
        return self.sessions[-1] if self.sessions else 0

    def has_rotated(self, since: float) -> bool:
        return len(self.sessions) >= self.rotation and self.sessions[-self.rotation] > since

    def place_for(self, card: int) -> FocusPlace:
        return FocusPlace(card=card, since=self.latest, reviews=reviews_of(self.cards[card]))

    def is_eligible(self, card: int) -> bool:
        return card in self.cards and self.cards[card]["section_id"] != MOVED_ON


def follow_category(focus: Focus, filed: Sequence[int], now: Situation) -> Focus:
    """Take over what the learner put into the focus category, or took out of it, in DeepTutor."""
    known = {place.card for place in focus.places}
    added = [now.place_for(card) for card in filed if card not in known]
    resting = focus.resting | dict.fromkeys(known - set(filed), now.latest)
    places = added + [place for place in focus.places if place.card in filed]
    return focus.model_copy(update={"places": places, "resting": resting})


def put_first(focus: Focus, wanted: Sequence[int], now: Situation) -> Focus:
    """These take the first places. Any for which there is no room come next."""
    wanted = list(dict.fromkeys(wanted))
    others = [place for place in focus.places if place.card not in wanted]
    queued = [*wanted[now.size :], *(card for card in focus.queued if card not in wanted)]
    return focus.model_copy(
        update={"places": [*map(now.place_for, wanted[: now.size]), *others], "queued": queued[:50]}
    )


def settle(focus: Focus, now: Situation, used_freely: Collection[int] = ()) -> Focus:
    # A card that has left stays out for as long as it could have stayed in.
    resting = {card: since for card, since in focus.resting.items() if not now.has_rotated(since)}
    places = []
    for place in (place for place in focus.places if now.is_eligible(place.card)):
        entry = now.cards[place.card]
        done = was_last_free(entry) and (reviews_of(entry) > place.reviews or place.card in used_freely)
        if now.has_rotated(place.since):
            resting[place.card] = now.latest
        elif not done:
            places.append(place)
    del places[now.size :]
    taken = {place.card for place in places}
    queued = [card for card in focus.queued if now.is_eligible(card) and card not in taken]
    free = [card for card in sorted(now.cards) if now.is_eligible(card) and card not in {*taken, *resting, *queued}]
    waiting = {status: [card for card in free if status_of(now.cards[card]) == status] for status in ("shaky", "new")}
    take_next = focus.take_next
    while len(places) < now.size and (queued or any(waiting.values())):
        if queued:
            places.append(now.place_for(queued.pop(0)))
            continue
        if waiting[take_next]:
            places.append(now.place_for(waiting[take_next].pop(0)))
        take_next = "new" if take_next == "shaky" else "shaky"
    # In a small deck, a card that has sat out one session is better than an empty place.
    for card in sorted(resting, key=lambda card: (resting[card], card)):
        rested = resting[card] < now.latest and now.is_eligible(card) and status_of(now.cards[card]) in waiting
        if rested and len(places) < now.size and all(place.card != card for place in places):
            places.append(now.place_for(card))
            del resting[card]
    return Focus(places=places, queued=queued, resting=resting, take_next=take_next)
