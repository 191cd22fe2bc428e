"""Whether a learner's cards are improving, what the coming week holds, and how much will be known on the deadline."""

import math
from datetime import timedelta
from itertools import islice
from typing import Any

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile, count_due_reviews
from deeptutor_mcp.study.model import Item, Status
from deeptutor_mcp.study.scheduler import chance_of_recall

WEEKS_BACK = 8
DAYS_AHEAD = 7
# The recall of a larger deck is estimated from about so many cards.
SAMPLE = 200


def trend_of(context: StudyContext, cards_by_status: dict[Status, int]) -> dict[str, Any] | None:
    """The `card_trend` of the progress report, or None if no card has been begun."""
    cards = Pile(context.ledger, context.subject.id, "card")
    if next(cards.due(math.inf), None) is None:
        return None
    answered_unaided = cards_by_status[Status.LEARNING] + cards_by_status[Status.SECURE]
    return {
        "cards_known": answered_unaided - cards.count_long_overdue(context.now),
        "recall_by_week": _recall_by_week(context),
        "due_in_the_coming_week": _coming_week(context),
        "basis": "Known cards were last answered unaided, and are not long overdue. Recall is the share of due reviews "
        "that were not missed.",
    }


def recall_on_the_deadline(context: StudyContext) -> dict[str, Any] | None:
    """The share of the cards that FSRS expects the learner to know on the deadline, if one is ahead."""
    deadline = context.goal.deadline
    if deadline is None or deadline < context.today:
        return None
    cards = Pile(context.ledger, context.subject.id, "card")
    begun = cards.count_due(math.inf)
    total = begun + cards.count_waiting()
    if not total:
        return None
    sample = cards.evenly_spread(max(1, begun // SAMPLE))
    at = context.calendar.start_of(deadline)
    chances = [chance_of_recall(card.schedule, at, context.calendar) for card in sample]
    return {
        "expected": round(sum(chances) / max(1, len(chances)) * begun / total, 2),
        "cards": total,
        "not_begun": total - begun,
        "basis": f"FSRS's estimate for {deadline} if no card is reviewed until then. Cards not begun count as 0.",
    }


def missed_again_and_again(context: StudyContext, most: int) -> list[Item]:
    """The cards that want teaching and not another review: those often missed, and not known on two days since."""
    cards = Pile(context.ledger, context.subject.id, "card", in_words_only=True).often_missed()
    return list(islice((card for card in cards if card.schedule.free_days < 2), most))


def _recall_by_week(context: StudyContext) -> list[dict[str, Any]]:
    """A row for each week that had a due review. The last week ends today."""
    rows = []
    for weeks_ago in reversed(range(WEEKS_BACK)):
        last = context.today - timedelta(weeks=weeks_ago)
        since = context.calendar.start_of(last - timedelta(days=6))
        until = context.calendar.start_of(last + timedelta(days=1))
        reviews, recalled = count_due_reviews(context.ledger, context.subject.id, since, until)
        if reviews:
            share = round(recalled / reviews, 2)
            rows.append({"week_to": str(last), "reviews": reviews, "recalled": recalled, "share": share})
    return rows


def _coming_week(context: StudyContext) -> dict[str, int]:
    """How many cards and mistakes fall due on each day from tomorrow, as they are scheduled now."""
    piles = [Pile(context.ledger, context.subject.id, kind) for kind in ("card", "mistake")]
    counts = {}
    for ahead in range(1, DAYS_AHEAD + 1):
        after = context.calendar.start_after(context.now, ahead) - 1
        until = context.calendar.start_after(context.now, ahead + 1) - 1
        counts[str(context.today + timedelta(days=ahead))] = sum(pile.count_due(until, after) for pile in piles)
    return counts
