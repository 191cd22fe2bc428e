"""The rules for cards and days, as pure functions. DeepTutor schedules; these only decide what it is told."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, timedelta, tzinfo

from deeptutor_mcp.study.store.entries import Reviews
from deeptutor_mcp.study.store.formats import ReviewState


def review_state_of(reviews: Reviews, zone: tzinfo) -> ReviewState:
    if not reviews.count:
        return ReviewState()
    day = datetime.fromtimestamp(reviews.last_at, zone).date()
    state = reviews.state or ReviewState(day, day if reviews.was_last_free else None)
    return replace(state, free_days=reviews.free_days)


def count_result(
    state: ReviewState, result: str, day: date, *, has_session: bool, is_summary: bool
) -> ReviewState | None:
    """The state after a result, or None if it does not count. Request ids catch repeats within a session.

    `is_summary` is for a finish, which may repeat what was logged earlier with no session id.
    """
    if day > state.day:
        state = replace(state, day=day, today=frozenset(), unsessioned=frozenset())
    if result == "free" and state.promoted and state.promoted >= day:
        return None
    if (not has_session and result in state.today) or (is_summary and result in state.unsessioned):
        return None
    return ReviewState(
        day=state.day,
        promoted=day if result == "free" else state.promoted,
        free_days=state.free_days + 1 if result == "free" else 0,
        today=state.today | {result},
        unsessioned=state.unsessioned if has_session or is_summary else state.unsessioned | {result},
    )


def streak_of(days: Collection[date], today: date) -> int:
    """Days in a row with a finished session. Today does not break it until it is over."""
    last = today if today in days else today - timedelta(days=1)
    length = 0
    while last - timedelta(days=length) in days:
        length += 1
    return length
