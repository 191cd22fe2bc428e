"""Works out an item's status and due date from its reviews, with FSRS, as pure functions.

A "pass" is an answer with no help: hard, free or easy. A miss and an answer that needed a hint are "lapses". A snapshot
is a stored schedule that stands for all the reviews before it.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache, reduce

import fsrs
from fsrs.scheduler import DEFAULT_PARAMETERS

from deeptutor_mcp.study.days import DAY_SECONDS, Calendar, is_same_day
from deeptutor_mcp.study.model import Result, Review, Schedule, SchedulerSettings, is_unaided

AFTER_A_MISS_SECONDS = 600

_RATINGS = {
    "missed": fsrs.Rating.Again,
    "with_help": fsrs.Rating.Again,
    "hard": fsrs.Rating.Hard,
    "free": fsrs.Rating.Good,
    "easy": fsrs.Rating.Easy,
}
# FSRS goes by the time between two reviews alone, so any date will do for the earlier.
_EARLIER = datetime(2000, 1, 1, tzinfo=UTC)


def replay(reviews: Iterable[Review]) -> Schedule:
    """The schedule after all of these reviews."""
    return reduce(after_review, (each for each in reviews if not each.is_void), Schedule())


def after_review(before: Schedule, review: Review) -> Schedule:
    """The schedule after one review.

    A pass on the day of the last review proves nothing, as the answer is fresh in the mind. So the schedule stays
    `before` itself, unless the item is due that day, as it is after a miss.
    """
    if review.snapshot:
        return review.snapshot
    assert review.result
    calendar = Calendar.parse(review.calendar)
    today = calendar.day_of(review.at)
    is_pass = is_unaided(review.result)
    days_since = _days_since(before, review.at, calendar)
    is_a_new_day = days_since > 0 or before.last_result is None
    if is_pass and not is_a_new_day and not _is_due_that_day(before, review.at, calendar):
        return before
    now = _EARLIER + timedelta(days=days_since)
    card, _ = _fsrs_for(review.settings).review_card(_as_fsrs_card(before), _RATINGS[review.result], now)
    free_days = max(1, before.free_days + is_a_new_day)
    return Schedule(
        due_at=_due_after(review.result, review.at, (card.due - now).days, calendar),
        stability=card.stability,
        difficulty=card.difficulty,
        reviewed_at=review.at,
        last_result=review.result,
        free_days=free_days if is_pass else 0,
        first_day=today if before.stability is None else before.first_day,
        reviews=before.reviews + 1,
        lapses=before.lapses + (not is_pass),
    )


def schedule_until(due_at: float, now: float) -> Schedule:
    """A schedule for a card of which nothing is known but when it is due."""
    return Schedule(due_at=due_at, stability=max(1, (due_at - now) / DAY_SECONDS), difficulty=5, reviewed_at=now)


def is_a_due_review(before: Schedule, review: Review) -> bool:
    """Whether the review tests memory fairly. Asking a missed card again on the same day does not."""
    calendar = Calendar.parse(review.calendar)
    return _is_due_that_day(before, review.at, calendar) and _days_since(before, review.at, calendar) > 0


def chance_of_recall(schedule: Schedule, at: float, calendar: Calendar, settings: SchedulerSettings | None) -> float:
    later = _EARLIER + timedelta(days=_days_since(schedule, at, calendar))
    return float(_fsrs_for(settings).get_card_retrievability(_as_fsrs_card(schedule), later))


def _due_after(result: Result, at: float, days_by_fsrs: int, calendar: Calendar) -> float:
    """When the item is due again: on the same day after a miss, on the next after a hint, and else when FSRS says."""
    tomorrow = calendar.start_after(at, 1)
    if result == "missed":
        return min(at + AFTER_A_MISS_SECONDS, tomorrow - 1)
    if result == "with_help":
        return tomorrow
    return calendar.start_after(at, days_by_fsrs)


@lru_cache(maxsize=32)
def _fsrs_for(settings: SchedulerSettings | None) -> fsrs.Scheduler:
    settings = settings or SchedulerSettings()
    # No fuzzing, or a replay would move dates. No learning steps, since only a miss comes back on the same day.
    return fsrs.Scheduler(
        settings.parameters or DEFAULT_PARAMETERS,
        settings.retention,
        learning_steps=(),
        relearning_steps=(),
        enable_fuzzing=False,
    )


def _as_fsrs_card(schedule: Schedule) -> fsrs.Card:
    # Without an id, the library sleeps for a millisecond to make one.
    if schedule.stability is None:
        return fsrs.Card(card_id=0)
    return fsrs.Card(0, fsrs.State.Review, None, schedule.stability, schedule.difficulty, _EARLIER, _EARLIER)


def _is_due_that_day(schedule: Schedule, at: float, calendar: Calendar) -> bool:
    return schedule.due_at is not None and calendar.day_of(schedule.due_at) <= calendar.day_of(at)


def _days_since(schedule: Schedule, at: float, calendar: Calendar) -> int:
    """The days from the item's latest review to `at`. A night counts as a day, and the result is never negative."""
    reviewed_at = schedule.reviewed_at or at
    last_day = calendar.day_of(reviewed_at)
    day = calendar.day_of(at)
    if is_same_day((last_day, reviewed_at), (day, at)):
        return 0
    return max(0, (day - last_day).days)
