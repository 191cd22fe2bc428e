"""Records how the learner did on a card or a mistake. Every step can be repeated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.cards.rules import correct_last_use, count_use, is_repeat, not_yet_logged
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card, Entry, Reviews
from deeptutor_mcp.study.store.formats import Debrief
from deeptutor_mcp.study.store.ids import is_derived, review_id, session_tag
from deeptutor_mcp.study.store.review_log import UNKNOWN_SESSION, Use
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.times import OCCASION_SECONDS, is_near


@dataclass(frozen=True)
class Reviewed:
    entry: Entry
    counted: bool
    is_repeat: bool = False
    # For a correction: the result that it replaced, and what DeepTutor's schedule keeps of that.
    replaced: str | None = None
    notice: str | None = None


async def review(study: Study, entry: Entry, result: str, session: str | None) -> Reviewed:
    """Record one result as it happens."""
    use = Use(result, _in_hundredths(study.now.timestamp()), session_tag(session))
    # Known again once it has fallen due, a card must leave the queue.
    if is_repeat(entry.reviews.log, use) and not (result == "free" and entry.reviews.is_due(use.at)):
        return Reviewed(await _in_line(study, entry), counted=False, is_repeat=True)
    if (verdict := count_use(_dated(study, entry.reviews), use, study.today)) is None:
        return Reviewed(await _in_line(study, entry), counted=False)
    request_id = (
        review_id(entry.id, entry.created_at, study.write_id or use.at, result) if verdict.is_scheduled else None
    )
    after = await bank.add_review(study, entry, result, verdict.log, request_id)
    return Reviewed(await _in_line(study, after or entry), counted=after is not None)


async def correct(study: Study, entry: Entry, result: str) -> Reviewed:
    """Replace the last result that a chat recorded."""
    log = entry.reviews.log
    if not log.uses:
        raise invalid("correction", "No chat's result is the last on this card. Call again without correction.")
    slip = log.uses[-1]
    if slip.result == result:
        return Reviewed(await _in_line(study, entry), counted=False, is_repeat=True)
    verdict = correct_last_use(entry.reviews, result, study.day_of(slip.at))
    request_id = review_id(entry.id, entry.created_at, study.write_id, result) if verdict.is_scheduled else None
    after = await bank.add_review(study, entry, result, verdict.log, request_id)
    if log.before and log.before.reviews == entry.reviews.count:
        notice = "The earlier result had not reached DeepTutor's schedule, so nothing of it is left."
    elif slip.result == "missed":
        notice = "DeepTutor cannot take a review back: it still counts the miss, and the card's interval starts over."
    elif result == "missed":
        notice = "The card is due again in ten minutes. DeepTutor cannot take a review back, so it counts both."
    else:
        notice = "DeepTutor cannot take a review back, so the card keeps the due date that the earlier result gave it."
    return Reviewed(await _in_line(study, after or entry), counted=True, replaced=slip.result, notice=notice)


async def review_from_finish(study: Study, entry: Entry, results: Sequence[str], debrief: Debrief) -> list[Reviewed]:
    """Record a finish's results for one card, as of the debrief's time, leaving out what is logged already."""
    tag, reviewed = session_tag(debrief.session), []
    # A repeat that comes after the card has been used again can no longer be told by the log.
    is_overtaken = any(
        debrief.at + OCCASION_SECONDS <= each.at <= study.now.timestamp() for each in entry.reviews.log.uses
    )
    logged = [each for each in entry.reviews.log.uses if _belongs_to(study, each, debrief)]
    for number, (result, is_new) in enumerate(zip(results, not_yet_logged(results, logged), strict=True)):
        after = None
        use = Use(result, _in_hundredths(debrief.at), tag)
        if is_new and not is_overtaken and (verdict := count_use(_dated(study, entry.reviews), use, debrief.day)):
            # Format 1 took each result once for a session, under this very id.
            occasion = debrief.session if debrief.write is None else (debrief.session, debrief.at, number)
            request_id = review_id(entry.id, entry.created_at, occasion, result) if verdict.is_scheduled else None
            after = await bank.add_review(study, entry, result, verdict.log, request_id)
        entry = after or entry
        reviewed.append(Reviewed(entry, counted=after is not None))
    reviewed[-1] = replace(reviewed[-1], entry=await _in_line(study, entry))
    return reviewed


async def _in_line(study: Study, entry: Entry) -> Entry:
    """The entry, with a card's section and text brought into line with its reviews."""
    return await bank.save_standing(study, entry, is_moved_on=entry.is_moved_on) if isinstance(entry, Card) else entry


def _in_hundredths(moment: float) -> float:
    """A time as the log keeps it. It is rounded down, so that a finish's own results never come after it."""
    return math.floor(moment * 100) / 100


def _dated(study: Study, reviews: Reviews) -> Reviews:
    """The reviews, with the learner's day for one that was made in DeepTutor's own app."""
    if (counted := reviews.log.counted) and counted[0] == date.min:
        return replace(reviews, log=replace(reviews.log, counted=(study.day_of(counted[1]), counted[1])))
    return reviews


def _belongs_to(study: Study, use: Use, debrief: Debrief) -> bool:
    if not is_near(use.at, debrief.at):
        return use.session == session_tag(debrief.session) and study.was_left_open(debrief, use.at)
    if use.session in (session_tag(debrief.session), UNKNOWN_SESSION):
        return True
    if use.session and not is_derived(debrief.session):
        return False
    # With the id left out on either side, a use is the session's that finished next.
    following = (each.first for each in study.sittings if each.first.at >= use.at and is_near(each.first.at, use.at))
    return next(following, debrief).session == debrief.session
