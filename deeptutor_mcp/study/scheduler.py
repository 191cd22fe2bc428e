"""An item's reviews in, its status and due date out. These are pure functions."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import fsrs

from deeptutor_mcp.study.days import DAY_SECONDS, Calendar, is_same_day
from deeptutor_mcp.study.model import Result, Review, Schedule, is_unaided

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
    schedule = Schedule()
    for review in reviews:
        # A snapshot follows Anki's reviews.
        if not (review.is_void or review.source == "anki"):
            schedule = after_review(schedule, review)
    return schedule


def after_review(before: Schedule, review: Review) -> Schedule:
    """`before` itself if the review counts for nothing: a second free use on one day, of a card that is not due."""
    if review.snapshot:
        return review.snapshot
    assert review.result
    calendar = Calendar.parse(review.calendar)
    day = calendar.day_of(review.at)
    is_new_day = before.free_day is None or not is_same_day((before.free_day, before.free_at), (day, review.at))
    if is_unaided(review.result) and review.source == "chat" and not (is_new_day or before.is_due(review.at)):
        return before
    stability, difficulty, days = _memory_after(before, review.result, _days_since(before, review.at, calendar))
    is_miss = review.result == "missed"
    after = replace(
        before,
        due_at=review.at + AFTER_A_MISS_SECONDS if is_miss else calendar.start_after(review.at, days),
        stability=stability,
        difficulty=difficulty,
        reviewed_at=review.at,
        last_result=review.result,
        free_days=max(1, before.free_days + is_new_day) if is_unaided(review.result) else 0,
        first_day=day if before.stability is None else before.first_day,
        reviews=before.reviews + 1,
        lapses=before.lapses + is_miss,
    )
    return replace(after, free_day=day, free_at=review.at) if is_unaided(review.result) and is_new_day else after


def schedule_until(due_at: float, now: float) -> Schedule:
    """For a card of which nothing is known but when it is due."""
    return Schedule(due_at=due_at, stability=max(1, (due_at - now) / DAY_SECONDS), difficulty=5, reviewed_at=now)


def is_a_due_review(before: Schedule, review: Review) -> bool:
    """Whether it tests memory fairly. Asking a missed card again on the same day does not."""
    return before.is_due(review.at) and _days_since(before, review.at, Calendar.parse(review.calendar)) > 0


def chance_of_recall(schedule: Schedule, at: float, calendar: Calendar) -> float:
    later = _EARLIER + timedelta(days=_days_since(schedule, at, calendar))
    return float(_FSRS.get_card_retrievability(_as_fsrs_card(schedule), later))


def _memory_after(before: Schedule, result: Result, days_since: int) -> tuple[float, float, int]:
    """The stability, the difficulty and the interval in days."""
    card, now = _as_fsrs_card(before), _EARLIER + timedelta(days=days_since)
    card, _ = _FSRS.review_card(card, _RATINGS[result], now)
    assert card.stability is not None and card.difficulty is not None  # noqa: PT018 (not a test)
    return card.stability, card.difficulty, round((card.due - now).total_seconds() / DAY_SECONDS)


def _as_fsrs_card(schedule: Schedule) -> fsrs.Card:
    # Without an id, the library sleeps for a millisecond to make one.
    if schedule.stability is None:
        return fsrs.Card(card_id=0)
    return fsrs.Card(0, fsrs.State.Review, None, schedule.stability, schedule.difficulty, _EARLIER, _EARLIER)


def _days_since(schedule: Schedule, at: float, calendar: Calendar) -> int:
    """In study days, as Anki counts, so that a night is a day. Never negative, although a clock can step back."""
    last, this = ((calendar.day_of(each), each) for each in (schedule.reviewed_at or at, at))
    return 0 if is_same_day(last, this) else max(0, (this[0] - last[0]).days)
