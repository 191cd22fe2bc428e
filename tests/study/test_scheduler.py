"""A card's reviews in, its status and due date out."""

from datetime import UTC, date, datetime

from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.model import Review, Schedule
from deeptutor_mcp.study.scheduler import after_review, replay

DAY = date(2030, 1, 1)


def review(result, day, hour=12, zone="UTC"):
    return Review("c", result, datetime(2030, 1, 1, hour, tzinfo=UTC).timestamp() + day * 86400, f"{zone} 04:00")


def test_intervals_are_fsrss_and_fall_due_when_a_study_day_starts():
    schedule = Schedule()
    day = 0
    intervals = []
    for _ in range(5):
        schedule = after_review(schedule, review("free", day))
        due = datetime.fromtimestamp(schedule.due_at, UTC)
        intervals.append(((due.date() - DAY).days - day, due.hour))
        day += intervals[-1][0]
    assert intervals == [(2, 4), (11, 4), (46, 4), (163, 4), (497, 4)]
    firsts = [
        after_review(Schedule(), review(result, 0)).due_at - review("free", 0).at
        for result in ("missed", "with_help", "free", "easy")
    ]
    assert firsts == [600, 16 * 3600, 40 * 3600, 184 * 3600]


@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from(["free", "easy", "with_help", "missed"]))))
def test_free_days_never_exceed_the_days_of_free_use_since_help(steps):
    reviews, at, since_help = [], 2e9, set()
    for hours_later, result in steps:
        at += hours_later * 3600
        before = replay(reviews)
        reviews.append(Review("c", result, at, str(Calendar())))
        if (after := replay(reviews)) != before:
            since_help = since_help | {Calendar().day_of(at)} if result in ("free", "easy") else set()
            assert after.due_at > at
        else:
            assert result in ("free", "easy")
            assert not (before.is_due(at))
        assert bool(since_help) <= after.free_days <= len(since_help)
