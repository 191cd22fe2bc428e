"""Answers "am I improving?" from a subject's reviews, and says what the coming week holds."""

import math
from datetime import timedelta
from typing import Any

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ledger.counts import Pile, count_due_reviews
from deeptutor_mcp.study.model import Item, Status

WEEKS_BACK, DAYS_AHEAD = 8, 7
# Misses after which a card wants teaching, and not another review. An index in the ledger has this number too.
MISSED_TOO_OFTEN = 4


def trend_of(context: StudyContext, cards_by_status: dict[Status, int]) -> dict[str, Any] | None:
    cards = Pile(context.ledger, context.subject.id, "card")
    if not cards.due(math.inf, most=1):
        return None
    answered_unaided = cards_by_status[Status.LEARNING] + cards_by_status[Status.SECURE]
    long_overdue = cards.count(
        "due_at < :a_month_ago AND :now - due_at > due_at - used_at AND +status IN ('learning', 'secure')",
        now=context.now,
        a_month_ago=context.now - 30 * DAY_SECONDS,
    )
    return {
        "cards_known": answered_unaided - long_overdue,
        "recall_by_week": _recall_by_week(context),
        "due_in_the_coming_week": _coming_week(context),
        "basis": "Known cards were last answered unaided, and are not long overdue. Recall is the share of due reviews "
        "that were not missed.",
    }


def missed_again_and_again(context: StudyContext, most: int) -> list[Item]:
    """The cards with the most misses, except those that have since been known on two days."""
    condition = f"lapses >= {MISSED_TOO_OFTEN} AND NOT (is_suspended OR needs_media) AND +status != 'secure'"
    cards = Pile(context.ledger, context.subject.id, "card").where(condition, "ORDER BY lapses DESC LIMIT 50")
    return [card for card in cards if card.schedule.free_days < 2][:most]


def _recall_by_week(context: StudyContext) -> list[dict[str, Any]]:
    """Weeks end today. One with no due review is left out."""
    rows = []
    for back in reversed(range(WEEKS_BACK)):
        last = context.today - timedelta(weeks=back)
        since, until = (context.calendar.start_of(last + timedelta(days=days)) for days in (-6, 1))
        reviews, recalled = count_due_reviews(context.ledger, context.subject.id, since, until)
        if reviews:
            rows.append(
                {"week_to": str(last), "reviews": reviews, "recalled": recalled, "share": round(recalled / reviews, 2)}
            )
    return rows


def _coming_week(context: StudyContext) -> dict[str, int]:
    """Cards and mistakes by day, from tomorrow, as they are scheduled now."""
    piles = [Pile(context.ledger, context.subject.id, kind) for kind in ("card", "mistake")]
    days = [context.today + timedelta(days=ahead) for ahead in range(1, DAYS_AHEAD + 1)]
    return {
        str(day): sum(
            pile.count_due(context.calendar.start_of(day + timedelta(days=1)) - 1, context.calendar.start_of(day) - 1)
            for pile in piles
        )
        for day in days
    }
