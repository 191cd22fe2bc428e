"""What a learner is asked on a day, and in which order. Every count and forecast of cards is drawn from here.

The "focus" is the few cards that are practised in conversation. A card is "waiting" until its first review, and "met"
after it. The "last review" is one more pass over every card in the final days before a deadline.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from itertools import chain, islice, zip_longest

from deeptutor_mcp.study.cards.focus import FocusPlan, todays_focus
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.inputs import RoundRequest
from deeptutor_mcp.study.ledger.counts import Pile, own_questions
from deeptutor_mcp.study.ledger.items import front_key, has_items, put_off_since, tag_key, tag_keys
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import Card, Item

# With more reviews due than this, new cards wait.
MOST_REVIEWS_BEFORE_NEW = 6
# The bounds on how many study days the last review takes.
FEWEST_FINAL_DAYS = 3
MOST_FINAL_DAYS = 7


@dataclass(frozen=True)
class DueCounts:
    reviews: int = 0
    mistakes: int = 0
    new_cards: int = 0
    # Today's share of the last review before a deadline.
    last_review: int = 0
    # The new cards that the daily limit still allows.
    new_cards_today: int = 0
    # Missed a few minutes ago, and about to be due again.
    coming_back: int = 0
    needs_picture_or_sound: int = 0

    @property
    def left_today(self) -> int:
        return self.reviews + self.mistakes + self.last_review + self.coming_back + self.new_cards_today

    def as_json(self) -> dict[str, int]:
        """The counts that are not 0, and always the first three. `new_cards_today` only if it holds cards back."""
        counts = {"reviews": 0, "mistakes": 0, "new_cards": 0}
        counts |= {name: count for name, count in asdict(self).items() if count and name != "new_cards_today"}
        if self.new_cards_today < self.new_cards:
            counts["new_cards_today"] = self.new_cards_today
        return counts


@dataclass(frozen=True)
class Lesson:
    """The few cards that a session begins with."""

    focus: list[Item]
    review: list[Item]
    new: list[Item]
    # More reviews are due than those in `review`.
    has_backlog: bool
    # How many focus cards are neither new nor due.
    resting: int


@dataclass(frozen=True)
class LastReview:
    # The study days that are left for the review.
    days: list[date]
    cards_left: int
    # The start of the review's first day, which may still be ahead.
    began_at: float
    cards_today: int = 0


class Queue:
    """One subject's work for today, or the part of it that has a tag. Cards are read only as they are taken."""

    def __init__(self, context: StudyContext, tag: str | None = None, *, in_words_only: bool = True) -> None:
        """With `in_words_only`, cards that need a picture or a sound are counted, but not asked."""
        self.context = context
        self._cards = Pile(context.ledger, context.subject.id, "card", tag, without=put_off_today(context))
        self._askable = replace(self._cards, in_words_only=in_words_only)
        self._mistakes = Pile(context.ledger, context.subject.id, "mistake", tag)
        goal = context.goal
        self._daily_limit = goal.new_cards_per_day
        self._new_allowed = self._daily_limit
        if self._daily_limit is not None:
            begun = Pile(context.ledger, context.subject.id, "card").count_begun_on(context.today)
            self._new_allowed = max(0, self._daily_limit - begun)
        self._last_review = None
        if goal.deadline and context.today >= _final_days(context, goal.deadline, MOST_FINAL_DAYS)[0]:
            self._last_review = last_review_of(context)

    def counts(self) -> DueCounts:
        if self.context.subject.is_archived:
            return DueCounts()
        now = self.context.now
        waiting = self._cards.count_waiting()
        new_today = waiting if self._new_allowed is None else min(waiting, self._new_allowed)
        due_with_media, waiting_with_media = self._cards.count_needing_media(now)
        return DueCounts(
            reviews=self._cards.count_due(now),
            mistakes=self._mistakes.count_due(now),
            new_cards=waiting,
            last_review=self._last_review.cards_today if self._last_review and not self._cards.tag else 0,
            new_cards_today=new_today,
            coming_back=self._cards.count_coming_back(now) + self._mistakes.count_coming_back(now),
            needs_picture_or_sound=due_with_media + min(waiting_with_media, new_today),
        )

    def count_tomorrow(self) -> int:
        """How much will be asked tomorrow if nothing more is done today, new cards included."""
        if self.context.subject.is_archived:
            return 0
        cards = replace(self._cards, without=())
        end_of_tomorrow = self.context.calendar.start_after(self.context.now, 2) - 1
        new = cards.count_waiting() if self._daily_limit is None else min(cards.count_waiting(), self._daily_limit)
        return cards.count_due(end_of_tomorrow) + self._mistakes.count_due(end_of_tomorrow) + new

    def coming_back(self, most: int) -> list[Item]:
        """The cards and mistakes that were missed a few minutes ago."""
        piles = () if self.context.subject.is_archived else (self._cards, self._mistakes)
        return [item for pile in piles for item in pile.coming_back(self.context.now, most)]

    def next_items(self, most: int, only: str | None = None) -> list[Item]:
        """The items to ask next, in order. New cards in focus come early only if every review still fits."""
        if self.context.subject.is_archived:
            return []
        now = self.context.now
        mistakes = [] if only == "cards" else list(islice(self._mistakes.due(now), most + 1))
        if only == "mistakes":
            return mistakes[:most]
        due = self._askable.due(now)
        due_cards = list(islice(due, max(most, MOST_REVIEWS_BEFORE_NEW) + 1))
        reviews = _in_turns([due_cards, mistakes])
        opening, new = self._opening_and_new_cards(self._without_just_asked(todays_focus(self.context)))
        before_reviews = opening
        if len(due_cards) > MOST_REVIEWS_BEFORE_NEW or len(without_repeats([*opening, *reviews])) > most:
            before_reviews = [card for card in opening if not card.is_waiting]
        last_review: Iterable[Item] = ()
        if self._last_review:
            unseen = self._askable.unseen_since(self._last_review.began_at, now)
            last_review = islice(unseen, self._last_review.cards_today)
        in_order = chain(before_reviews, reviews, due, last_review, opening, new)
        return list(islice(_one_of_each_note(in_order), most))

    def lesson(self, most_new: int) -> Lesson:
        if self.context.subject.is_archived:
            return Lesson([], [], [], has_backlog=False, resting=0)
        now = self.context.now
        plan = todays_focus(self.context)
        opening, waiting = self._opening_and_new_cards(plan)
        due = (card for card in self._askable.due(now) if card not in plan.in_focus)
        reviews = list(islice(due, MOST_REVIEWS_BEFORE_NEW))
        has_backlog = next(due, None) is not None
        focus: list[Item] = [
            card for card in plan.in_focus if card in opening and not (has_backlog and card.is_waiting)
        ]
        new = [] if has_backlog else list(islice((card for card in waiting if card not in plan.in_focus), most_new))
        asked = list(_one_of_each_note([*focus, *reviews, *new]))
        focus, reviews, new = ([card for card in group if card in asked] for group in (focus, reviews, new))
        resting = sum(card.is_met and not card.schedule.is_due(now) for card in self._without_just_asked(plan).in_focus)
        return Lesson(focus, reviews, new, has_backlog, resting)

    def _opening_and_new_cards(self, plan: FocusPlan) -> tuple[list[Item], Iterator[Item]]:
        """The cards to begin with, and all the new cards that today allows.

        The focus cards come first. But the cards that a chat added today go before an older new card in focus.
        """
        in_focus = [card for card in plan.in_focus if self._includes(card)]
        chosen = {place.card for place in plan.focus.places if place.is_chosen}
        added_today = {card.id: card for card in self._askable.added_in_chats_on(self.context.today)}

        def urgency(card: Item) -> tuple[int, ...]:
            # The learner's own choice ranks highest. Among equals, the oldest card does.
            is_todays = card.id in added_today
            return card.id in chosen, is_todays and bool(card.session), is_todays, card in in_focus, -card.position

        waiting = [card for card in (*in_focus, *added_today.values()) if card.is_waiting]
        preferred = sorted(waiting, key=urgency, reverse=True)
        allowed = list(islice(_one_of_each_note(preferred), self._new_allowed))
        opening: list[Item] = [card for card in in_focus if not card.is_waiting or card in allowed]
        for place, card in enumerate(opening):
            if card.is_waiting and card.id not in chosen and card.id not in added_today:
                opening[place:place] = [each for each in allowed if each.id in added_today]
                break
        new = islice(_one_of_each_note(chain(preferred, self._askable.waiting())), self._new_allowed)
        return opening, new

    def _includes(self, card: Card) -> bool:
        tag = self._cards.tag
        return card.id not in self._cards.without and (tag is None or tag_key(tag) in tag_keys(card.tags))

    def _without_just_asked(self, plan: FocusPlan) -> FocusPlan:
        """Leave out the focus cards that were asked today since the focus was last updated, or a quiz never ends."""

        def was_just_asked(card: Card) -> bool:
            if card.used_at <= (plan.focus.settled_at or 0):
                return False
            return is_same_day((self.context.calendar.day_of(card.used_at), card.used_at), self.context.moment)

        return replace(plan, in_focus=[card for card in plan.in_focus if not was_just_asked(card)])


class Round:
    """One round of quizzing, in the context's subject or in all subjects."""

    def __init__(self, context: StudyContext, wanted: RoundRequest) -> None:
        self.context = context
        self.wanted = wanted
        subjects = [context.subject]
        if wanted.all_subjects:
            with_items = (each for each in active_subjects(context.ledger) if has_items(context.ledger, each.id))
            subjects = sorted(with_items, key=lambda each: each.name)
        self.queues = [Queue(context.on(each), wanted.tag, in_words_only=wanted.in_words_only) for each in subjects]

    def items(self) -> list[Item]:
        """The items in the order of asking. Subjects take turns, so that one backlog hides no other."""
        wanted = self.wanted
        lists = [queue.next_items(wanted.limit, wanted.only) for queue in self.queues]
        if not wanted.all_subjects:
            return lists[0]
        if not (wanted.tag or wanted.only):
            lists.append(own_questions(self.context.ledger).due_with_untried_last(self.context.now, wanted.limit))
        reviews = _in_turns([[item for item in items if item.kind == "mistake" or item.is_met] for items in lists])
        new = _in_turns([[item for item in items if item.kind != "mistake" and not item.is_met] for items in lists])
        return [*reviews, *new][: wanted.limit]

    def count_questions_due(self) -> int:
        """How many of DeepTutor's own questions are due. They are asked only in a round over all subjects."""
        if self.wanted.tag or not self.wanted.all_subjects:
            return 0
        return own_questions(self.context.ledger).count_due(self.context.now)


def due_counts(context: StudyContext) -> dict[str, int]:
    """The subject's counts, as every report gives them."""
    return Queue(context).counts().as_json()


def put_off_today(context: StudyContext) -> frozenset[str]:
    """The ids of the cards that wait until tomorrow, because a card that gives them away was asked today."""
    return put_off_since(context.ledger, context.subject.id, context.calendar.start_of(context.today))


def last_review_of(context: StudyContext) -> LastReview | None:
    """The last review before the subject's deadline, or None if no deadline is ahead."""
    goal = context.goal
    if goal.deadline is None or goal.deadline < context.today:
        return None
    cards = Pile(context.ledger, context.subject.id, "card")
    # Every card that has been begun has a due date.
    begun = cards.count_due(math.inf)
    # A card takes about a minute, and cards may take half of the day's minutes.
    days_needed = math.ceil(2 * begun / goal.minutes_a_day)
    final = _final_days(context, goal.deadline, min(MOST_FINAL_DAYS, max(FEWEST_FINAL_DAYS, days_needed)))
    days = [day for day in final if day >= context.today] or [goal.deadline]
    began_at = context.calendar.start_of(final[0])
    if context.now < began_at:
        return LastReview(days, begun, began_at)
    left = cards.count_unseen_since(began_at, context.now)
    done_today = cards.count_used_since(context.calendar.start_of(context.today))
    share = math.ceil((left + done_today) / len(days)) - done_today if days[0] == context.today else 0
    return LastReview(days, left, began_at, max(0, share))


def without_repeats(items: Iterable[Item]) -> list[Item]:
    return list({each.id: each for each in items}.values())


def _final_days(context: StudyContext, deadline: date, length: int) -> list[date]:
    """The last `length` study days before the deadline. It looks weeks back, as a week may have only one."""
    first = deadline - min(timedelta(weeks=MOST_FINAL_DAYS), deadline - date.min)
    return context.goal.study_days(first, deadline)[-length:] or [deadline]


def _one_of_each_note(items: Iterable[Item]) -> Iterator[Item]:
    """Leave out each item that an earlier one gives away: itself, its reverse, or a card made of the same text."""
    seen: set[object] = set()
    for item in items:
        note = item.note_id if isinstance(item, Card) and item.note_id else item.id
        front = front_key(item.front)
        back = front_key(item.back)
        if note not in seen and (back, front) not in seen:
            seen |= {note, (front, back)}
            yield item


def _in_turns(lists: list[list[Item]]) -> list[Item]:
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]
