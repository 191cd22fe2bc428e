"""The last review of every card, spread over the final days before a deadline."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

from deeptutor_mcp.study.context import Study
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


def last_review_of(study: Study) -> LastReview | None:
    goal, pile = study.goal, Pile(study.book, study.subject.id, "card")
    if goal.deadline is None or goal.deadline < study.today:
        return None
    begun = pile.count("due_at IS NOT NULL")
    # A card is planned at a minute, and cards at half of the day.
    length = min(MOST_DAYS, max(FEWEST_DAYS, math.ceil(2 * begun / goal.minutes_a_day)))
    final = _final_days(study, goal.deadline, length)
    days, began_at = [day for day in final if day >= study.today] or [goal.deadline], study.calendar.start_of(final[0])
    if study.now < began_at:
        return LastReview(days, begun, began_at)
    left = pile.count(_LEFT, now=study.now, since=began_at)
    done_today = pile.count("used_at >= :since", since=study.calendar.start_of(study.today))
    share = math.ceil((left + done_today) / len(days)) - done_today if days[0] == study.today else 0
    return LastReview(days, left, began_at, max(0, share))


def last_review_under_way(study: Study) -> LastReview | None:
    """None while the final days are still ahead, which is known without counting the cards."""
    deadline = study.goal.deadline
    if deadline is None or deadline < study.today:
        return None
    return last_review_of(study) if study.today >= _final_days(study, deadline, MOST_DAYS)[0] else None


def cards_for(study: Study, pile: Pile, review: LastReview, most: int) -> list[Item]:
    """The best known first, so that the weakest are the freshest on the day."""
    order = "ORDER BY due_at DESC, id LIMIT :most"
    return pile.where(_LEFT, order, now=study.now, since=review.began_at, most=most)


def _final_days(study: Study, deadline: date, length: int) -> list[date]:
    return study.goal.study_days(deadline - timedelta(weeks=MOST_DAYS), deadline)[-length:] or [deadline]
