"""The last review of every card, spread over the final days before a deadline."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile
from deeptutor_mcp.study.model import Item

FEWEST_DAYS, MOST_DAYS = 3, 7

# Begun, not due anyway, and not seen since the final days began.
_LEFT = "due_at > :now AND used_at < :since"


@dataclass(frozen=True)
class LastReview:
    # The study days that are left for it, and how many cards it has yet to cover.
    days: list[date]
    cards: int
    began_at: float
    # How many of them are today's share.
    today: int = 0


def last_review_of(context: StudyContext) -> LastReview | None:
    goal, pile = context.goal, Pile(context.ledger, context.subject.id, "card")
    if goal.deadline is None or goal.deadline < context.today:
        return None
    begun = pile.count("due_at IS NOT NULL")
    # A card is planned at a minute, and cards at half of the day.
    length = min(MOST_DAYS, max(FEWEST_DAYS, math.ceil(2 * begun / goal.minutes_a_day)))
    final = _final_days(context, goal.deadline, length)
    days, began_at = (
        [day for day in final if day >= context.today] or [goal.deadline],
        context.calendar.start_of(final[0]),
    )
    if context.now < began_at:
        return LastReview(days, begun, began_at)
    left = pile.count(_LEFT, now=context.now, since=began_at)
    done_today = pile.count("used_at >= :since", since=context.calendar.start_of(context.today))
    share = math.ceil((left + done_today) / len(days)) - done_today if days[0] == context.today else 0
    return LastReview(days, left, began_at, max(0, share))


def last_review_under_way(context: StudyContext) -> LastReview | None:
    """None while the final days are still ahead, which is known without counting the cards."""
    deadline = context.goal.deadline
    if deadline is None or deadline < context.today:
        return None
    return last_review_of(context) if context.today >= _final_days(context, deadline, MOST_DAYS)[0] else None


def cards_for(context: StudyContext, pile: Pile, review: LastReview, most: int) -> list[Item]:
    """The best known first, so that the weakest are the freshest on the day."""
    order = "ORDER BY due_at DESC, position LIMIT :most"
    return pile.where(_LEFT, order, now=context.now, since=review.began_at, most=most)


def _final_days(context: StudyContext, deadline: date, length: int) -> list[date]:
    return context.goal.study_days(deadline - timedelta(weeks=MOST_DAYS), deadline)[-length:] or [deadline]
