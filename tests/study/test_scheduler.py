"""A card's reviews in, its status and due date out."""

from dataclasses import replace
from datetime import UTC, date, datetime

from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.model import Review, Schedule, SchedulerSettings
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
        for result in ("missed", "with_help", "hard", "free", "easy")
    ]
    assert firsts == [600, 16 * 3600, 16 * 3600, 40 * 3600, 184 * 3600]


def mature():
    """A card that was known on days 0, 2 and 13, and so falls due on day 59."""
    return replay([review("free", day) for day in (0, 2, 13)])


def due_day(schedule):
    return (datetime.fromtimestamp(schedule.due_at, UTC).date() - DAY).days


def test_a_hint_is_a_lapse_that_is_back_the_next_day():
    hinted = after_review(mature(), review("with_help", 59))
    assert due_day(hinted) == 60
    assert hinted.lapses == 1
    assert hinted.stability == after_review(mature(), review("missed", 59)).stability


def test_no_pass_counts_on_the_day_of_a_hint():
    hinted = after_review(mature(), review("with_help", 59))
    assert {after_review(hinted, review(result, 59, hour=20)) for result in ("hard", "free", "easy")} == {hinted}


def test_hard_is_a_pass():
    hard = after_review(mature(), review("hard", 59))
    assert due_day(hard) == 59 + 116
    assert hard.status == "secure"
    assert hard.lapses == 0


def test_a_pass_straight_after_a_miss_ends_the_cards_day():
    schedule = replay([review("free", 0, hour=9), review("missed", 0), review("free", 0)])
    assert due_day(schedule) == 1


def test_a_miss_in_the_last_minutes_of_a_day_is_due_on_that_day():
    late = replace(review("missed", 1, hour=4), at=review("missed", 1, hour=4).at - 60)
    assert Calendar().day_of(after_review(Schedule(), late).due_at) == DAY


def test_a_higher_retention_brings_a_card_back_sooner():
    careful = replace(review("free", 13), settings=SchedulerSettings(retention=0.95))
    assert due_day(replay([review("free", 0), review("free", 2), careful])) == 13 + 19


def test_an_early_review_counts_for_the_time_that_has_passed():
    gains = [after_review(mature(), review("free", day)).stability - mature().stability for day in (14, 30, 59)]
    assert gains == sorted(gains)
    assert gains[0] < gains[2] / 10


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
            assert before.due_at > at
        assert bool(since_help) <= after.free_days <= len(since_help)
