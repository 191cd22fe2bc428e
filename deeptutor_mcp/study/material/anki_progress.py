"""Turns a card's progress in Anki into the ledger's reviews and schedule, and back again for an export.

Anki's log is kept whole, as text. The schedule comes from a snapshot of what Anki had made of that log, so that a card
falls due when it would have there, whichever scheduler and settings the learner used.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic_core import from_json, to_json

from deeptutor_mcp.material.decks.cards import DeckCard, Progress
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS, Calendar
from deeptutor_mcp.study.ledger.anki import AnkiLog, anki_log_of, save_anki_logs
from deeptutor_mcp.study.ledger.reviews import REVIEWS, erase_blank_snapshots, reviews_of
from deeptutor_mcp.study.model import SECURE_DAYS, Item, Result, Review, Schedule
from deeptutor_mcp.study.reports.trend import WEEKS_BACK
from deeptutor_mcp.study.scheduler import replay

# Anki calls a card mature from this interval on.
MATURE_DAYS = 21
USUAL_DIFFICULTY = 5
# For a card that is in its first steps, and whose memory state is not known.
FIRST_STABILITY = 0.2
# An export may move a review by some milliseconds, since Anki knows each by its time.
SAME_REVIEW_SECONDS = 1
BUTTONS: dict[Result, int] = {"missed": 1, "with_help": 1, "hard": 2, "free": 3, "easy": 4}
# In Anki's log, the type of a review that was made because the card was due.
_SCHEDULED_REVIEW = 1


def take_progress(context: StudyContext, item: Item, card: DeckCard, *, is_newly_linked: bool) -> int:
    """Merge Anki's progress into a stored item, and return how many reviews were new. The caller saves the item.

    `is_newly_linked` means that the item was not known to be this Anki card until now.
    """
    review_count = 0
    if card.progress and (card.progress.review_count or not card.rescheduled_at):
        review_count = _take_reviews(context, item, card.progress, is_newly_linked=is_newly_linked)
    if card.rescheduled_at:
        _take_rescheduling(context, item, card.progress, min(card.rescheduled_at, context.now))
    return review_count


def _take_reviews(context: StudyContext, item: Item, progress: Progress, *, is_newly_linked: bool) -> int:
    """Add the rows of Anki's log that are new, take Anki's schedule, and return the number of new rows."""
    ledger = context.ledger
    stored_log = anki_log_of(ledger, item.id)
    is_anki_ahead = progress.reviewed_at > (item.schedule.reviewed_at or 0) + DAY_SECONDS
    # In these two cases Anki's schedule is taken even if its log has no new row.
    needs_schedule = is_newly_linked or is_anki_ahead
    if stored_log == progress.log and not needs_schedule:
        # Most cards of a deck that is imported again are unchanged, so their logs are not even parsed.
        return 0
    reviews = reviews_of(ledger, item)
    stored_rows = from_json(stored_log)
    new_rows = _new_rows_in(progress.log, stored_rows, reviews)
    if not (new_rows or needs_schedule):
        return 0
    save_anki_logs(ledger, [anki_log_for(item.id, _as_log([*stored_rows, *new_rows]), context.now)])
    if is_newly_linked:
        # An earlier release imported the card without progress. Drop the schedules that it set, but keep the results.
        erase_blank_snapshots(ledger, item)
        reviews = [replace(review, snapshot=None) for review in reviews if review.result]
    reviewed_at = min(progress.reviewed_at, context.now)
    _add_snapshot(context, item, reviews, schedule_of(progress, context.calendar, context.now), reviewed_at)
    item.used_at = max(item.used_at, reviewed_at)
    return len(new_rows)


def _new_rows_in(log: str, stored_rows: list[Any], reviews: list[Review]) -> list[Any]:
    """The log's rows that are neither stored already nor reviews that were made here and exported to Anki."""
    # A row's first value is the review's time in milliseconds.
    known_times = sorted([*(row[0] / 1000 for row in stored_rows), *(review.at for review in reviews if review.result)])
    return [row for row in from_json(log) if not _is_among(row[0] / 1000, known_times)]


def _take_rescheduling(context: StudyContext, item: Item, progress: Progress | None, at: float) -> None:
    """Apply Anki's Set Due Date, or its Reset if there is no progress. Reviews that were made here since then count."""
    known = reviews_of(context.ledger, item)
    before = replay(review for review in known if review.at <= at)
    after = Schedule()
    if progress:
        in_anki = schedule_of(progress, context.calendar, at)
        # A new due date changes nothing else, and Anki may not know of the reviews that were made here.
        after = replace(before, due_at=in_anki.due_at) if before.stability else in_anki
    if after != before:
        _add_snapshot(context, item, known, after, at)


def _add_snapshot(context: StudyContext, item: Item, known: list[Review], schedule: Schedule, at: float) -> None:
    """Store a snapshot among the item's reviews by its time, and work the item's schedule out again."""
    snapshot = Review(item.id, None, at, str(context.calendar), "snapshot", schedule)
    reviews = sorted([*known, snapshot], key=lambda review: review.at)
    for position, review in enumerate(reviews):
        review.position = position
    REVIEWS.save_all(context.ledger, reviews)
    item.schedule = replay(reviews)


def progress_of(context: StudyContext, item: Item, anki_log: str, own_reviews: Iterable[Review]) -> Progress | None:
    """The item's progress for an export. `own_reviews` are those that were not made in Anki."""
    schedule = item.schedule
    if schedule.due_at is None:
        return None
    calendar = context.calendar
    reviewed_at = schedule.reviewed_at or item.made_at
    due_day = calendar.day_of(schedule.due_at)
    own_rows = [[round(each.at * 1000), BUTTONS[each.result], *[None] * 5] for each in own_reviews if each.result]
    return Progress(
        due_at=calendar.start_of(due_day),
        reviewed_at=reviewed_at,
        interval_days=(due_day - calendar.day_of(reviewed_at)).days,
        stability=schedule.stability,
        difficulty=schedule.difficulty,
        lapses=schedule.lapses,
        log=_as_log([*from_json(anki_log), *own_rows]) if own_rows else anki_log,
    )


def _as_log(rows: list[Any]) -> str:
    return to_json(sorted(rows, key=lambda row: row[0])).decode()


def _is_among(at: float, times: list[float]) -> bool:
    """Whether a review at this time is one of those at the sorted times."""
    place = bisect_left(times, at - SAME_REVIEW_SECONDS)
    return place < len(times) and times[place] <= at + SAME_REVIEW_SECONDS


def anki_log_for(item_id: str, log: str, now: float) -> AnkiLog:
    """The log as it is stored, with its due reviews of recent weeks set apart for the report of weekly recall."""
    since_ms = (now - (7 * WEEKS_BACK + 1) * DAY_SECONDS) * 1000
    # A row's first value is the review's time, the second its button, and the last its type.
    recalled_at: list[int] = []
    missed_at: list[int] = []
    for row in from_json(log):
        if row[0] >= since_ms and row[-1] == _SCHEDULED_REVIEW:
            times = missed_at if row[1] == BUTTONS["missed"] else recalled_at
            times.append(row[0] // 1000)
    latest = max(recalled_at + missed_at, default=0)
    return AnkiLog(item_id, log, to_json(recalled_at).decode(), to_json(missed_at).decode(), latest)


def schedule_of(progress: Progress, calendar: Calendar, now: float) -> Schedule:
    """The schedule that Anki had reached. As a snapshot, it stands for all of Anki's reviews."""
    interval = progress.interval_days
    is_mature = interval >= MATURE_DAYS
    is_missed = not is_mature and progress.last_button == BUTTONS["missed"]
    free_days = SECURE_DAYS if is_mature else 1
    return Schedule(
        due_at=calendar.start_of(calendar.day_of(progress.due_at)) if interval else progress.due_at,
        stability=progress.stability or FIRST_STABILITY,
        difficulty=min(10, max(1, progress.difficulty or USUAL_DIFFICULTY)),
        reviewed_at=min(progress.reviewed_at, now),
        last_result="missed" if is_missed else "free",
        free_days=0 if is_missed else free_days,
        reviews=max(1, progress.review_count),
        lapses=progress.lapses,
    )
