"""What a learner is asked on a day, and in which order. Every count and round of cards is drawn from here.

A day has the items that are due, its share of the last review before a deadline, and as many new cards as the daily
limit allows. `timetable.py` explains siblings and the last review. The "focus" is the few cards that are practised in
conversation: it changes the order, and adds nothing. A card is "waiting" until its first review, and "met" after it.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import chain, islice, zip_longest
from operator import attrgetter
from typing import TypeVar

from deeptutor_mcp.study.cards.focus import todays_focus
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import items_by_id, sibling_key
from deeptutor_mcp.study.ledger.piles import Pile, due_item_of
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.timetable import ONE_DAY, Timetable, Visit

Value = TypeVar("Value")

# This close to a deadline the weakest cards come first. At other times the likeliest do, which helps after a break.
DAYS_CLOSE_TO_A_DEADLINE = 14


@dataclass(frozen=True)
class DueCounts:
    reviews: int = 0
    mistakes: int = 0
    # The new cards that could be begun today if there were no daily limit, and those that the limit allows.
    new_cards: int = 0
    new_cards_today: int = 0
    # Today's share of the last review before a deadline.
    last_review: int = 0
    # Missed a few minutes ago, and about to be due again.
    coming_back: int = 0
    # Not due, and not asked today. These are counted only for a learner who goes ahead.
    ahead: int = 0
    # How many of today's cards cannot be asked in words.
    needs_picture_or_sound: int = 0

    @property
    def to_review(self) -> int:
        """All that is left today of the items that the learner has met."""
        return self.reviews + self.mistakes + self.last_review + self.coming_back + self.ahead

    @property
    def left_today(self) -> int:
        return self.to_review + self.new_cards_today

    def as_json(self) -> dict[str, int]:
        """The counts that are not 0, and always the first three. `new_cards_today` only if it holds cards back."""
        counts = {"reviews": 0, "mistakes": 0, "new_cards": 0}
        counts |= {name: count for name, count in asdict(self).items() if count and name != "new_cards_today"}
        if self.new_cards_today < self.new_cards:
            counts["new_cards_today"] = self.new_cards_today
        return counts


@dataclass(frozen=True)
class NextItems:
    """The items to ask next, in three groups that follow each other."""

    # The due items, and then today's share of the last review.
    reviews: list[Item]
    new: list[Item]
    ahead: list[Item]


@dataclass
class _Today:
    """What is left today of one pile. The sets hold sibling keys, each of which is asked once, and they share none."""

    pile: Pile
    # The items that were asked today and are due again today, as after a miss.
    again: list[Item] = field(default_factory=list)
    due: set[str] = field(default_factory=set)
    last_review: set[str] = field(default_factory=set)
    new: set[str] = field(default_factory=set)
    ahead: set[str] = field(default_factory=set)


class Queue:
    """One subject's work for today, or the part of it that has a tag. An archived subject has none."""

    def __init__(
        self, context: StudyContext, tag: str | None = None, *, in_words_only: bool = True, goes_ahead: bool = False
    ) -> None:
        """With `in_words_only`, cards that need a picture or a sound are counted, but not asked.

        With `goes_ahead`, the items that are not due follow the others.
        """
        self.context = context
        self._tag = tag
        self._goes_ahead = goes_ahead
        self._timetable = Timetable(context)
        cards = Pile(context.ledger, context.subject.id, "card", tag)
        mistakes = Pile(context.ledger, context.subject.id, "mistake", tag)
        # A sibling without the tag holds no card back, so a learner can ask for the reverses straight after a round.
        self._asked_today = cards.keys_asked_between(self._timetable.start_of_today, self._timetable.end_of_today)
        self._mistakes = self._today_of(mistakes)
        # The counts cover all cards, but only the askable cards are dealt.
        self._all_cards = self._today_of(cards)
        self._cards_in_words = self._all_cards
        if cards.has_media():
            self._cards_in_words = self._today_of(replace(cards, in_words_only=True))
        self._askable_cards = self._cards_in_words if in_words_only else self._all_cards

    def counts(self) -> DueCounts:
        counts = self._counts_with(self._all_cards)
        in_words = self._counts_with(self._cards_in_words)
        return replace(counts, needs_picture_or_sound=counts.left_today - in_words.left_today)

    def has_items(self) -> bool:
        """Whether any card or mistake belongs to this queue, due or not."""
        return any(each.pile.count() for each in (self._all_cards, self._mistakes))

    def tomorrow(self) -> "Queue":
        """Tomorrow's queue, if nothing more is done today."""
        return Queue(replace(self.context, now=self._timetable.end_of_today), self._tag)

    def forecast(self, days: int) -> dict[date, list[Visit]]:
        """The reviews on each of `days` days from today on, if each day's are done. New cards are left out."""
        context = self.context
        visits: dict[date, list[Visit]] = {context.today + ONE_DAY * number: [] for number in range(days)}
        if context.subject.is_archived:
            return visits
        end = context.today + ONE_DAY * days
        before = context.calendar.start_of(end)
        last_review = self._timetable.last_review
        if last_review and last_review.days[0] < end:
            # The last review asks cards that fall due at any time.
            before = math.inf
        items = chain(self._all_cards.pile.due_items(before), self._mistakes.pile.due_items(before))
        for visit in self._timetable.visits(items, self._asked_today):
            if visit.day < end:
                visits[visit.day].append(visit)
        return visits

    def positions_due(self) -> list[int]:
        """The positions in the ledger of all of today's reviews and mistakes."""
        return [visit.item.position for visit in self.forecast(days=1)[self.context.today]]

    def count_overdue(self) -> int:
        """How many of today's reviews were left undone on an earlier day. One that waited for a sibling was not."""
        context = self.context
        start_of_today = self._timetable.start_of_today
        start_of_yesterday = context.calendar.start_of(context.today - ONE_DAY)
        asked_yesterday = self._all_cards.pile.keys_asked_between(start_of_yesterday, start_of_today)
        due_earlier = self._all_cards.pile.keys_due(start_of_today)
        due_earlier |= self._mistakes.pile.keys_due(start_of_today)
        return len((due_earlier - asked_yesterday) & (self._all_cards.due | self._mistakes.due))

    def coming_back(self, most: int) -> list[Item]:
        """The cards and mistakes that were missed a few minutes ago."""
        again = [*self._askable_cards.again, *self._mistakes.again]
        return [item for item in again if not self._is_due_now(item)][:most]

    def next_items(self, most: int, only: str | None = None) -> NextItems:
        """The first `most` items to ask. Cards and mistakes take turns, unless `only` names one of the two."""
        cards = self._askable_cards
        parts = {None: [cards, self._mistakes], "cards": [cards], "mistakes": [self._mistakes]}[only]
        reviews = in_turns([self._reviews(part, most) for part in parts])
        new = []
        if only != "mistakes":
            reviews += self._items_to_ask(cards.pile, cards.last_review, most - len(reviews), due_before=math.inf)
            new = self.new_cards(most - len(reviews))
        ahead = in_turns([self._weakest_ahead(part, most - len(reviews) - len(new)) for part in parts])
        return NextItems(reviews, new, ahead)

    def due_cards(self, most: int) -> list[Item]:
        """The first of the cards that are due, with no mistake and none of the last review."""
        return self._reviews(self._askable_cards, most)

    def new_cards(self, most: int) -> list[Item]:
        """Today's new cards.

        First come the preferred cards. Then come the siblings of begun cards, or a large deck's reverses would wait
        for months, and then the oldest.
        """
        today = self._askable_cards
        most = min(most, self._count_new_today(today))
        if most <= 0:
            return []
        beside_a_begun_card = today.pile.items_with_keys(today.pile.keys_begun() & today.new)
        candidates = chain(filter(today.pile.includes, self.preferred_cards), beside_a_begun_card, today.pile.waiting())
        allowed = (card for card in candidates if card.is_waiting and sibling_key(card) in today.new)
        return list(islice(without_repeats(allowed, sibling_key), most))

    @cached_property
    def preferred_cards(self) -> list[Item]:
        """The cards that go first if they are new: the learner's choice, those added in chats today, and the focus."""
        added_today = self._askable_cards.pile.added_in_chats_on(self.context.today)
        sessions_first = sorted(added_today, key=lambda card: not card.session)
        return [*self._chosen_cards, *sessions_first, *todays_focus(self.context).in_focus]

    def is_given_away(self, card: Item) -> bool:
        """Whether a sibling of the card has been asked today, and the card itself has not."""
        return card.used_at < self._timetable.start_of_today and sibling_key(card) in self._asked_today

    def _today_of(self, pile: Pile) -> _Today:
        today = _Today(pile)
        if self.context.subject.is_archived:
            return today
        today.due = pile.keys_due(self._timetable.end_of_today)
        today.again = self._due_again(pile, today.due & self._asked_today)
        today.due -= self._asked_today
        taken = [self._asked_today, today.due]
        if pile.kind == "card":
            today.last_review = self._keys_for_last_review(pile).difference(*taken)
            today.new = pile.keys_waiting().difference(*taken, today.last_review)
        if self._goes_ahead:
            today.ahead = pile.keys_begun().difference(*taken, today.last_review)
            # A begun card goes before its new sibling, which the daily limit might hold back.
            today.new -= today.ahead
        return today

    def _due_again(self, pile: Pile, keys: set[str]) -> list[Item]:
        """The items with these keys that were asked today and are due today all the same, the earliest first."""
        if not keys:
            return []
        asked = filter(self._timetable.was_asked_today, pile.items_with_keys(keys))
        again = [item for item in asked if item.due_at and item.due_at < self._timetable.end_of_today]
        return sorted(again, key=attrgetter("due_at"))

    def _keys_for_last_review(self, cards: Pile) -> set[str]:
        last_review = self._timetable.last_review
        if last_review is None or self.context.today < last_review.days[0]:
            return set()
        days_so_far = sum(day <= self.context.today for day in last_review.days)
        return cards.keys_for_last_review(last_review.began_at, len(last_review.days), days_so_far)

    def _counts_with(self, cards: _Today) -> DueCounts:
        mistakes = self._mistakes
        return DueCounts(
            reviews=len(cards.due) + sum(map(self._is_due_now, cards.again)),
            mistakes=len(mistakes.due) + sum(map(self._is_due_now, mistakes.again)),
            new_cards=len(cards.new),
            new_cards_today=self._count_new_today(cards),
            last_review=len(cards.last_review),
            coming_back=sum(not self._is_due_now(item) for item in (*cards.again, *mistakes.again)),
            ahead=len(cards.ahead) + len(mistakes.ahead),
        )

    def _count_new_today(self, cards: _Today) -> int:
        return min(len(cards.new), self._new_allowed)

    @cached_property
    def _new_allowed(self) -> int:
        """How many more new cards the daily limit allows today."""
        context = self.context
        limit = context.goal.new_cards_per_day
        if limit is None:
            return sys.maxsize
        return max(0, limit - Pile(context.ledger, context.subject.id, "card").count_begun_on(context.today))

    def _reviews(self, today: _Today, most: int) -> list[Item]:
        """The due items in order: those that are back after a miss, those that the learner chose, and the rest."""
        again = list(filter(self._is_due_now, today.again))[:most]
        end_of_today = self._timetable.end_of_today
        return again + self._items_to_ask(today.pile, today.due, most - len(again), due_before=end_of_today)

    def _items_to_ask(self, pile: Pile, keys: set[str], most: int, *, due_before: float) -> list[Item]:
        """Put the keys in the order of asking. For the first `most`, give the sibling whose turn it is today."""
        if most <= 0 or not keys:
            return []
        chosen_keys = map(sibling_key, self._chosen_cards)
        by_recall = pile.keys_by_recall(due_before, self.context.now, weakest_first=self._is_deadline_close())
        first_keys = _first_among(chain(chosen_keys, by_recall), keys, most)
        item_by_position = {item.position: item for item in pile.items_with_keys(first_keys)}
        todays_item_by_key = {
            visit.item.sibling_key: item_by_position[visit.item.position]
            for visit in self._timetable.visits(map(due_item_of, item_by_position.values()))
            if visit.day == self.context.today
        }
        return [todays_item_by_key[key] for key in first_keys]

    def _is_deadline_close(self) -> bool:
        days_left = self.context.goal.days_left(self.context.today)
        return days_left is not None and 0 <= days_left <= DAYS_CLOSE_TO_A_DEADLINE

    def _weakest_ahead(self, today: _Today, most: int) -> list[Item]:
        if most <= 0 or not today.ahead:
            return []
        by_recall = today.pile.keys_by_recall(math.inf, self.context.now, weakest_first=True)
        in_order = _first_among(by_recall, today.ahead, most)
        begun = [item for item in today.pile.items_with_keys(in_order) if item.due_at is not None]
        # Siblings take turns from day to day, so the one that was asked longest ago stands for its key.
        begun.sort(key=attrgetter("used_at"))
        item_by_key = {sibling_key(item): item for item in without_repeats(begun, sibling_key)}
        return [item_by_key[key] for key in in_order]

    @cached_property
    def _chosen_cards(self) -> list[Item]:
        """The cards that the learner has asked to practise next."""
        ids = [place.card for place in self.context.subject.focus.places if place.is_chosen]
        return items_by_id(self.context.ledger, ids)

    def _is_due_now(self, item: Item) -> bool:
        return item.due_at is not None and item.due_at <= self.context.now


def in_turns(lists: list[list[Item]]) -> list[Item]:
    """The first item of each list, then the second of each, and so on."""
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]


def _first_among(keys: Iterable[str], wanted: set[str], most: int) -> list[str]:
    """The first `most` different keys that are wanted."""
    wanted_keys = (key for key in keys if key in wanted)
    return list(islice(without_repeats(wanted_keys, str), min(most, len(wanted))))


def without_repeats(values: Iterable[Value], key: Callable[[Value], str]) -> Iterator[Value]:
    """Leave out each value whose key has come before. No more values are read than are taken."""
    seen = set()
    for value in values:
        if key(value) not in seen:
            seen.add(key(value))
            yield value
