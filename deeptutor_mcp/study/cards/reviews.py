"""Records how the learner did on a card, a mistake or one of DeepTutor's questions."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.cards.lookup import card_view, due_at_view
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ledger.items import REVIEWS, add_review, reviews_of
from deeptutor_mcp.study.ledger.outbox import enqueue, item_target
from deeptutor_mcp.study.model import Item, Result, Review, Sitting, is_unaided
from deeptutor_mcp.study.scheduler import after_review
from deeptutor_mcp.study.sitting import current_sitting


def answer_card(study: Study, item: Item, result: Result) -> dict[str, Any]:
    """Record one result as it happens, and return the receipt. `study` is on the item's own subject."""
    if _says_the_same_again(study, item, result):
        return review_receipt(study, item, counted=False)
    # One of DeepTutor's own questions is no reason to begin a subject.
    sitting = current_sitting(study, is_practice=True) if study.subject.is_stored else None
    return review_receipt(study, item, counted=record_review(study, item, result, sitting))


def correct_card(study: Study, item: Item, result: Result) -> dict[str, Any]:
    """Void the last result, a slip, and put this one in its place and at its time."""
    slip = _last_review(study, item)
    if slip is None or slip.source != "chat":
        raise invalid("correction", "No chat's result is the last on this card. Call again without correction.")
    if slip.result == result:
        return review_receipt(study, item, counted=False)
    REVIEWS.save(study.book, replace(slip, is_void=True))
    _append(study, item, replace(slip, id=0, result=result), is_correction=True)
    return review_receipt(study, item, counted=True) | {
        "replaced": slip.result,
        "schedule": "The card is scheduled as if the earlier result had never been.",
    }


def record_review(study: Study, item: Item, result: Result, sitting: Sitting | None) -> bool:
    """Whether it counted. One that changes nothing is kept all the same."""
    review = _new_review(study, item, result)
    review.sitting_id = sitting.id if sitting else None
    counts = after_review(item.schedule, review) is not item.schedule
    _append(study, item, review, counts=counts)
    return counts


def review_receipt(study: Study, item: Item, *, counted: bool) -> dict[str, Any]:
    outcome = {"counted": counted, "free_days": item.schedule.free_days}
    return card_view(item, with_answer=False) | outcome | due_at_view(study, item)


def _append(study: Study, item: Item, review: Review, *, counts: bool = True, is_correction: bool = False) -> None:
    if counts and item.kind == "question":
        # Our due date stands in until DeepTutor has said when it wants the question again.
        item.given_due_at = None
    if review.result == "missed":
        item.is_marked_resolved = False
    add_review(study.book, item, review, study.now)
    if counts:
        enqueue(study.book, "review", item_target(item.key), review=review.id, is_correction=is_correction)


def _new_review(study: Study, item: Item, result: Result) -> Review:
    return Review(item.id, result, study.now, str(study.calendar), session=study.session)


def _last_review(study: Study, item: Item) -> Review | None:
    return next((each for each in reversed(reviews_of(study.book, item)) if not each.is_void), None)


def _says_the_same_again(study: Study, item: Item, result: Result) -> bool:
    """A double tap or a retry: the same result on the same day, from what may be the same chat.

    Count it if the card has fallen due since, or it would stay due.
    """
    last = _last_review(study, item)
    if last is None or last.source == "deeptutor" or last.result != result or item.schedule.is_due(study.now):
        return False
    if is_unaided(result) and after_review(item.schedule, _new_review(study, item, result)) is not item.schedule:
        return False
    focus = study.subject.focus
    if (
        is_unaided(result)
        and last.at <= (focus.settled_at or 0)
        and any(place.card == item.id for place in focus.places)
    ):
        # The learner has asked for it since, and this use ends its time in focus.
        return False
    may_be_same_chat = study.session is None or last.session in (None, study.session)
    return may_be_same_chat and is_same_day((study.calendar.day_of(last.at), last.at), study.moment)
