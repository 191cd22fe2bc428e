"""Whether a learner's cards are improving, what the coming week holds, and how much will be known on the deadline.

A card is "begun" from its first review on. Exactly the begun cards have a due date.
FSRS is the model of memory that schedules the cards.
"""

import math
from bisect import bisect_left
from datetime import timedelta
from itertools import islice

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.anki import due_reviews_in_anki
from deeptutor_mcp.study.ledger.counts import count_due_reviews
from deeptutor_mcp.study.ledger.piles import Pile
from deeptutor_mcp.study.model import Item, Status
from deeptutor_mcp.study.reports.standing import Standing
from deeptutor_mcp.study.scheduler import chance_of_recall
from deeptutor_mcp.study.views import Row

WEEKS_BACK = 8
# The recall of a larger deck is estimated from a sample of about this many cards.
SAMPLE_SIZE = 200
# An often missed card counts as learned once it has been answered with no help on this many days.
DAYS_TO_RECOVER = 2


def trend_of(standing: Standing) -> Row | None:
    """The `card_trend` of the progress report, or None if no card has been begun."""
    counts = standing.cards_by_status
    if sum(counts.values()) == counts[Status.NEW]:
        return None
    # A card has one of these two statuses if its latest answer needed no help.
    answered_unaided = counts[Status.LEARNING] + counts[Status.SECURE]
    return {
        "cards_known": answered_unaided - standing.cards.count_long_overdue(standing.context.now),
        "recall_by_week": _recall_by_week(standing.context),
        "due_in_the_coming_week": standing.coming_week,
        "new_cards_tomorrow": standing.tomorrow.counts().new_cards_today,
        "basis": "A card counts as known if its last answer needed no help and it is not long overdue. Recall is the "
        "share of due reviews that needed no help. Tomorrow's count includes what is left of today's.",
    }


def recall_on_the_deadline(standing: Standing) -> Row | None:
    """The share of the cards that FSRS expects the learner to know on the deadline, if one is ahead."""
    context = standing.context
    deadline = context.goal.deadline
    if deadline is None or deadline < context.today:
        return None
    cards = standing.cards
    begun = cards.count_due(math.inf)
    total = begun + cards.count_waiting()
    if not total:
        return None
    sample = cards.evenly_spread(step=max(1, begun // SAMPLE_SIZE))
    deadline_at = context.calendar.start_of(deadline)
    settings = context.scheduler_settings
    chances = [chance_of_recall(card.schedule, deadline_at, context.calendar, settings) for card in sample]
    recall_of_begun = sum(chances) / max(1, len(chances))
    return {
        "expected": round(recall_of_begun * begun / total, 2),
        "cards": total,
        "not_begun": total - begun,
        "basis": f"FSRS's estimate for {deadline} if no card is reviewed until then. Cards not begun count as 0.",
    }


def missed_again_and_again(context: StudyContext, most: int) -> list[Item]:
    """The cards that were often missed and are still not learned. They need teaching rather than another review."""
    cards = Pile(context.ledger, context.subject.id, "card", in_words_only=True).often_missed()
    return list(islice((card for card in cards if card.schedule.free_days < DAYS_TO_RECOVER), most))


def _recall_by_week(context: StudyContext) -> list[Row]:
    """For each recent week, how many due cards were reviewed and how many recalled. The last week ends today."""
    rows = []
    first_week_began = context.calendar.start_of(context.today - timedelta(weeks=WEEKS_BACK))
    in_anki = due_reviews_in_anki(context.ledger, context.subject.id, first_week_began)
    for weeks_ago in reversed(range(WEEKS_BACK)):
        last = context.today - timedelta(weeks=weeks_ago)
        since = context.calendar.start_of(last - timedelta(days=6))
        until = context.calendar.start_of(last + timedelta(days=1))
        reviews, recalled = count_due_reviews(context.ledger, context.subject.id, since, until)
        recalled_in_anki, missed_in_anki = (bisect_left(times, until) - bisect_left(times, since) for times in in_anki)
        reviews += recalled_in_anki + missed_in_anki
        recalled += recalled_in_anki
        if reviews:
            share = round(recalled / reviews, 2)
            rows.append({"week_to": str(last), "reviews": reviews, "recalled": recalled, "share": share})
    return rows
