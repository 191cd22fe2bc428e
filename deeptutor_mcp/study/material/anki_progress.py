"""A card's progress in Anki as reviews in the ledger, and back.

Anki's log is kept as history. The schedule comes from a snapshot of what Anki had made of that log, so that a card
falls due when it would have there, whichever scheduler and settings the learner used.
"""

import json
from bisect import bisect_left
from dataclasses import replace

from deeptutor_mcp.material.decks.cards import Progress
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.days import DAY_SECONDS
from deeptutor_mcp.study.ledger.items import REVIEWS, reviews_of
from deeptutor_mcp.study.model import SECURE_DAYS, Item, Result, Review, Schedule
from deeptutor_mcp.study.scheduler import replay

# Anki calls a card mature from this interval on.
MATURE_DAYS = 21
USUAL_DIFFICULTY = 5
# An export may move a review by some milliseconds, since Anki knows each by its time.
SAME_REVIEW_SECONDS = 1

# The type of such a row in Anki's log.
_SCHEDULED_REVIEW = 1
_BY_BUTTON: tuple[Result, ...] = ("missed", "with_help", "free", "easy")


def take_progress(study: Study, item: Item, progress: Progress, *, is_first: bool) -> int | None:
    """How many reviews were new, or None if nothing was. The item must be saved afterwards.

    With `is_first`, the card is meeting its note for the first time.
    """
    known = reviews_of(study.book, item)
    times = sorted(each.at for each in known if each.result)
    log = json.loads(progress.log)
    fresh = [row for row in log if not _is_among(row[0] / 1000, times)]
    is_later = progress.reviewed_at > (item.schedule.reviewed_at or 0) + DAY_SECONDS
    if not (fresh or is_first or is_later):
        return None
    snapshot, calendar = _schedule_of(study, progress, log), str(study.calendar)
    added = [
        Review(item.id, _BY_BUTTON[button - 1], min(at_ms / 1000, study.now), calendar, "anki", anki_log=tuple(details))
        for at_ms, button, *details in fresh
    ]
    for review in added:
        review.was_due = review.anki_log is not None and review.anki_log[-1] == _SCHEDULED_REVIEW
    added.append(Review(item.id, None, min(progress.reviewed_at, study.now), calendar, "snapshot", snapshot))
    if is_first:
        # An earlier release began it afresh. Its last result here stands, on top of what Anki knew.
        REVIEWS.delete(study.book, "item_id = :item AND result IS NULL", item=item.id)
        known = [replace(each, snapshot=None) for each in known if each.result]
    reviews = sorted([*known, *added], key=lambda each: each.at)
    for position, review in enumerate(reviews):
        review.position = position
        REVIEWS.save(study.book, review)
    item.schedule, item.used_at = replay(reviews), max(item.used_at, reviews[-1].at)
    return len(fresh)


def progress_of(study: Study, item: Item) -> Progress | None:
    schedule = item.schedule
    if schedule.due_at is None:
        return None
    reviewed_at = schedule.reviewed_at or item.made_at
    interval = (study.calendar.day_of(schedule.due_at) - study.calendar.day_of(reviewed_at)).days
    rows = [
        [round(each.at * 1000), _BY_BUTTON.index(each.result) + 1, *(each.anki_log or [None] * 5)]
        for each in reviews_of(study.book, item)
        if each.result and not each.is_void
    ]
    due_at = study.calendar.start_of(study.calendar.day_of(schedule.due_at))
    log = json.dumps(rows, separators=(",", ":"))
    return Progress(due_at, reviewed_at, interval, schedule.stability, schedule.difficulty, schedule.lapses, log)


def _is_among(at: float, times: list[float]) -> bool:
    place = bisect_left(times, at - SAME_REVIEW_SECONDS)
    return place < len(times) and times[place] <= at + SAME_REVIEW_SECONDS


def _schedule_of(study: Study, progress: Progress, log: list[list[int]]) -> Schedule:
    calendar, interval = study.calendar, progress.interval_days
    is_missed = interval < MATURE_DAYS and bool(log) and log[-1][1] == 1
    return Schedule(
        due_at=calendar.start_of(calendar.day_of(progress.due_at)) if interval else progress.due_at,
        # No less than the interval that the learner has earned, whatever FSRS makes of the log.
        stability=max(progress.stability or 0, interval, 0.2),
        difficulty=min(10, max(1, progress.difficulty or USUAL_DIFFICULTY)),
        reviewed_at=min(progress.reviewed_at, study.now),
        last_result="missed" if is_missed else "free",
        free_days=0 if is_missed else SECURE_DAYS if interval >= MATURE_DAYS else 1,
        reviews=max(1, len(log)),
        lapses=progress.lapses,
    )
