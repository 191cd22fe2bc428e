"""On which day each card or mistake is asked. Every due date, button and forecast is drawn from `visits`.

An item is asked on the day that it falls due, with two exceptions. Of "siblings", such as a card and its reverse, only
one is asked in a day, since one gives the other's answer away. And in the "last review", the final days before a
deadline, every card is asked once more, due or not.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.items import count_cards_in
from deeptutor_mcp.study.ledger.piles import DueItem, due_item_of, siblings_of
from deeptutor_mcp.study.ledger.records import day_deadline_was_set
from deeptutor_mcp.study.model import Item

# The bounds on how many study days the last review takes.
FEWEST_FINAL_DAYS = 3
MOST_FINAL_DAYS = 7
ONE_DAY = timedelta(days=1)


@dataclass(frozen=True)
class LastReview:
    """The study days of the last review. The cards are dealt out to them by position, so a card's day never changes."""

    days: list[date]
    # The start of the first day. A card that has been asked since then needs no last review.
    began_at: float
    deadline: date

    def day_for(self, position: int) -> date:
        return self.days[position % len(self.days)]


class Visit(NamedTuple):
    """One asking of an item."""

    day: date
    item: DueItem
    is_last_review: bool


class Timetable:
    """The timetable of the context's subject, from today on."""

    def __init__(self, context: StudyContext) -> None:
        self.context = context
        self.start_of_today = context.calendar.start_of(context.today)
        self.end_of_today = context.calendar.start_of(context.today + ONE_DAY)
        self.last_review = _last_review_of(context)

    def visits(self, items: Iterable[DueItem], keys_asked_today: Iterable[str] = ()) -> Iterator[Visit]:
        """When these items are asked, if each day's work is done. The reviews that this work causes are not foreseen.

        `items` must include each item's siblings. `keys_asked_today` are the sibling keys that have had today's turn.
        """
        today = self.context.today
        last_review = self.last_review
        # By sibling key, the first day on which none of the siblings is asked.
        first_free_day = dict.fromkeys(keys_asked_today, today + ONE_DAY)
        # By an item's position, the latest day that the item has been given so far.
        planned_days: dict[int, date] = {}
        # A card can come twice: for its due day, and for its day in the last review.
        for wanted_day, is_last_review, item in sorted(self._wanted_days(items)):
            if wanted_day == today and self.was_asked_today(item):
                # An item that was missed today comes back today, although its key has had its turn.
                planned_days[item.position] = today
                yield Visit(today, item, is_last_review=False)
                continue
            day = max(wanted_day, first_free_day.get(item.sibling_key, today))
            planned_day = planned_days.get(item.position)
            if is_last_review and last_review:
                is_asked_in_those_days_anyway = planned_day is not None and planned_day >= last_review.days[0]
                if is_asked_in_those_days_anyway or day > last_review.deadline:
                    continue
            elif planned_day is not None:
                # The last review asks the card before it falls due, and that answer will set a new due date.
                continue
            first_free_day[item.sibling_key] = day + ONE_DAY
            planned_days[item.position] = day
            yield Visit(day, item, is_last_review)

    def next_asked_at(self, item: Item) -> float | None:
        """When the item is next asked. That is its own due time, unless a sibling or the last review moves it.

        The item need not be stored as it is, so a button can show what its result would do.
        """
        if item.kind != "card" or item.due_at is None or item.deleted_at is not None:
            return item.due_at
        calendar = self.context.calendar
        own = due_item_of(item)
        with_siblings = [own, *siblings_of(self.context.ledger, item)]
        asked_today = [each.sibling_key for each in with_siblings if self.was_asked_today(each)]
        day = next(visit.day for visit in self.visits(with_siblings, asked_today) if visit.item is own)
        is_on_its_own_day = day == max(self.context.today, calendar.day_of(item.due_at))
        return item.due_at if is_on_its_own_day else calendar.start_of(day)

    def _wanted_days(self, items: Iterable[DueItem]) -> Iterator[tuple[date, bool, DueItem]]:
        """Yield `(day, is_last_review, item)` for each item's due day, and for its day in the last review.

        A day that has passed counts as today.
        """
        today = self.context.today
        last_review = self.last_review
        day_of = self.context.calendar.day_of
        for item in items:
            if item.due_at is None:
                continue
            yield max(today, day_of(item.due_at)), False, item
            if last_review and item.is_card and item.used_at < last_review.began_at:
                yield max(today, last_review.day_for(item.position)), True, item

    def was_asked_today(self, item: DueItem | Item) -> bool:
        return self.start_of_today <= item.used_at < self.end_of_today


def _last_review_of(context: StudyContext) -> LastReview | None:
    """The last review before the subject's deadline, or None if no deadline is ahead."""
    goal = context.goal
    deadline = goal.deadline
    if deadline is None or deadline < context.today:
        return None
    # A card takes about a minute, and cards may take half of the day's minutes.
    cards_a_day = goal.minutes_a_day / 2
    cards = count_cards_in(context.ledger, context.subject.id, math.ceil(MOST_FINAL_DAYS * cards_a_day))
    length = min(MOST_FINAL_DAYS, max(FEWEST_FINAL_DAYS, math.ceil(cards / cards_a_day)))
    # A week may have only one study day, so the search goes weeks back, but not to before the deadline was known.
    weeks_back = deadline - min(timedelta(weeks=MOST_FINAL_DAYS), deadline - date.min)
    first = max(weeks_back, day_deadline_was_set(context.ledger, context.subject.id))
    days = goal.study_days(first, deadline)[-length:] or [deadline]
    return LastReview(days, context.calendar.start_of(days[0]), deadline)
