"""Works out an item's status and due date from its reviews, with FSRS, as pure functions.

"Free" means answered with no help. A snapshot is a stored schedule that stands for all the reviews before it.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import reduce

import fsrs

from deeptutor_mcp.study.days import DAY_SECONDS, Calendar, is_same_day
from deeptutor_mcp.study.model import Review, Schedule, is_unaided

AFTER_A_MISS_SECONDS = 600

# No fuzzing, or a replay would move dates. No learning steps, since only a miss comes back on the same day.
_FSRS = fsrs.Scheduler(learning_steps=(), relearning_steps=(), enable_fuzzing=False)
_RATINGS = {
    "missed": fsrs.Rating.Again,
    "with_help": fsrs.Rating.Hard,
    "free": fsrs.Rating.Good,
    "easy": fsrs.Rating.Easy,
}
# FSRS goes by the time between two reviews alone, so any date will do for the earlier.
_EARLIER = datetime(2000, 1, 1, tzinfo=UTC)


def replay(reviews: Iterable[Review]) -> Schedule:
    """The schedule after all of these reviews. Anki's are skipped, since the snapshot after them has their outcome."""
    return reduce(after_review, (each for each in reviews if not each.is_void and each.source != "anki"), Schedule())


def after_review(before: Schedule, review: Review) -> Schedule:
    """The schedule after one review. It is `before` itself for a second free answer in a day on a card not due."""
    if review.snapshot:
        return review.snapshot
    assert review.result
    calendar = Calendar.parse(review.calendar)
    day = calendar.day_of(review.at)
    # `free_day` is the latest day with a free answer.
    is_new_free_day = before.free_day is None or not is_same_day((before.free_day, before.free_at), (day, review.at))
    if is_unaided(review.result) and review.source == "chat" and not (is_new_free_day or before.is_due(review.at)):
        return before
    now = _EARLIER + timedelta(days=_days_since(before, review.at, calendar))
    card, _ = _FSRS.review_card(_as_fsrs_card(before), _RATINGS[review.result], now)
    is_miss = review.result == "missed"
    after = replace(
        before,
        due_at=review.at + AFTER_A_MISS_SECONDS if is_miss else calendar.start_after(review.at, (card.due - now).days),
        stability=card.stability,
        difficulty=card.difficulty,
        reviewed_at=review.at,
        last_result=review.result,
        free_days=max(1, before.free_days + is_new_free_day) if is_unaided(review.result) else 0,
        first_day=day if before.stability is None else before.first_day,
        reviews=before.reviews + 1,
        lapses=before.lapses + is_miss,
    )
    return replace(after, free_day=day, free_at=review.at) if is_unaided(review.result) and is_new_free_day else after


def schedule_until(due_at: float, now: float) -> Schedule:
    """A schedule for a card of which nothing is known but when it is due."""
    return Schedule(due_at=due_at, stability=max(1, (due_at - now) / DAY_SECONDS), difficulty=5, reviewed_at=now)


def is_a_due_review(before: Schedule, review: Review) -> bool:
    """Whether the review tests memory fairly. Asking a missed card again on the same day does not."""
    return before.is_due(review.at) and _days_since(before, review.at, Calendar.parse(review.calendar)) > 0


def chance_of_recall(schedule: Schedule, at: float, calendar: Calendar) -> float:
    later = _EARLIER + timedelta(days=_days_since(schedule, at, calendar))
    return float(_FSRS.get_card_retrievability(_as_fsrs_card(schedule), later))


def _as_fsrs_card(schedule: Schedule) -> fsrs.Card:
    # Without an id, the library sleeps for a millisecond to make one.
    if schedule.stability is None:
        return fsrs.Card(card_id=0)
    return fsrs.Card(0, fsrs.State.Review, None, schedule.stability, schedule.difficulty, _EARLIER, _EARLIER)


def _days_since(schedule: Schedule, at: float, calendar: Calendar) -> int:
    """The days from the item's latest review to `at`. A night counts as a day, and the result is never negative."""
    reviewed_at = schedule.reviewed_at or at
    last_day = calendar.day_of(reviewed_at)
    day = calendar.day_of(at)
    return 0 if is_same_day((last_day, reviewed_at), (day, at)) else max(0, (day - last_day).days)
