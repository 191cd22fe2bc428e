"""The rules for cards and days, as pure functions. DeepTutor schedules; these only decide what it is told."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from deeptutor_mcp.study.store.entries import Reviews
from deeptutor_mcp.study.store.review_log import UNKNOWN_SESSION, ReviewLog, Use
from deeptutor_mcp.study.store.times import is_near, is_same_occasion


@dataclass(frozen=True)
class Verdict:
    log: ReviewLog
    # Whether DeepTutor's schedule hears of it. Otherwise only the log does.
    is_scheduled: bool


def count_use(reviews: Reviews, use: Use, day: date) -> Verdict | None:
    """What a use changes, or None if it changes nothing."""
    log = reviews.log
    # DeepTutor ignores the time that has passed, so early use would stretch the interval as if it had been waited out.
    is_due = reviews.due_at is None or reviews.is_due(use.at)
    free_days, counted = 0, log.counted
    if use.result == "free":
        is_new_day = counted is None or not is_same_occasion(counted, (day, use.at))
        if not (is_new_day or is_due):
            return None
        free_days = max(1, reviews.free_days + (1 if is_new_day else 0))
        counted = (day, use.at) if is_new_day else counted
        is_scheduled = is_due
    else:
        is_scheduled = use.result == "missed" or is_due or reviews.is_relearning
    uses = (*(each for each in log.uses if is_near(each.at, use.at)), use)
    before = ReviewLog(reviews.count, reviews.free_days, log.counted)
    return Verdict(ReviewLog(reviews.count + int(is_scheduled), free_days, counted, uses, before), is_scheduled)


def correct_last_use(reviews: Reviews, result: str, day: date) -> Verdict:
    """The log as if the last use, on `day`, had had this result. DeepTutor's schedule can only be added to."""
    *earlier, slip = reviews.log.uses
    # The first release kept nothing of the state before.
    before = reviews.log.before or ReviewLog(max(0, reviews.count - 1), max(0, reviews.free_days - 1))
    use = slip._replace(result=result)
    # As if it were due, since only the days are wanted here.
    redone = count_use(Reviews(free_days=before.free_days, log=before), use, day)
    assert redone
    # A miss is sent, and so is what lifts one. Another good review would stretch the interval a second time.
    is_scheduled = result == "missed" or (reviews.is_relearning and slip.result == "missed")
    log = replace(redone.log, reviews=reviews.count + int(is_scheduled), uses=(*earlier, use), before=before)
    return Verdict(log, is_scheduled)


def is_repeat(log: ReviewLog, use: Use) -> bool:
    """Whether a use only says again what was last said of the card, in what may be the same session."""
    if not log.uses:
        return False
    last = log.uses[-1]
    may_be_same = not use.session or last.session in (use.session, "", UNKNOWN_SESSION)
    return last.result == use.result and is_near(last.at, use.at) and may_be_same


def not_yet_logged(results: Sequence[str], logged: Sequence[Use]) -> list[bool]:
    """For each result in a finish, whether it is new. A finish may repeat what its session logged along the way."""
    return not_yet_seen(results, [each.result for each in logged])


def not_yet_seen(results: Sequence[str], rest: Sequence[str]) -> list[bool]:
    verdicts: list[bool] = []
    for number, result in enumerate(results):
        is_said_twice = number > 0 and results[number - 1] == result
        if not is_said_twice and result in rest:
            rest = rest[rest.index(result) + 1 :]
            # What came before a logged result cannot be put after it.
            verdicts = [False] * (number + 1)
        else:
            verdicts.append(not is_said_twice)
    return verdicts


def streak_of(days: Collection[date], today: date) -> int:
    """The study days in a row. Today does not break the run until it is over."""
    last = today if today in days else today - timedelta(days=1)
    length = 0
    while last - timedelta(days=length) in days:
        length += 1
    return length
