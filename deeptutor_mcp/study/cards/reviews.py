"""Records how the learner did on a card, a mistake or one of DeepTutor's questions."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.study.cards.lookup import card_view, due_at_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ledger.items import append_review, last_review_of_item, review_with_answer_id, void_review
from deeptutor_mcp.study.model import AskedQuestion, BankQuestion, Item, Result, Review, SessionDay, is_unaided
from deeptutor_mcp.study.scheduler import after_review
from deeptutor_mcp.study.session_days import current_session_day


def answer_card(context: StudyContext, item: Item, result: Result) -> dict[str, Any]:
    """Record one result as it happens, and return the receipt. `context` is on the item's own subject."""
    if _is_repeat(context, item, result):
        return review_receipt(context, item, counted=False)
    # One of DeepTutor's own questions is no reason to begin a subject.
    session_day = current_session_day(context, is_practice=True) if context.subject.is_stored else None
    return review_receipt(context, item, counted=record_review(context, item, result, session_day))


def answer_with_id(context: StudyContext, item: Item, result: Result, answer_id: str) -> Review:
    """Record a result that its sender has given an id. A repeat is known by that id, and gets the first review."""
    earlier = review_with_answer_id(context.ledger, item, answer_id)
    if earlier and earlier.result != result:
        raise ToolError(Code.CONFLICT, "That id was used for another result on this card. Send a new one.")
    if earlier:
        return earlier
    review = _new_review(context, item, result)
    review.answer_id = answer_id
    review.session_day_id = current_session_day(context, is_practice=True).id
    _append(context, item, review)
    return review


def correct_card(context: StudyContext, item: Item, result: Result) -> dict[str, Any]:
    """Void the last result, a slip, and put this one in its place and at its time."""
    slip = last_review_of_item(context.ledger, item)
    if slip is None or slip.source != "chat":
        raise invalid("correction", "No chat's result is the last on this card. Call again without correction.")
    if slip.result == result:
        return review_receipt(context, item, counted=False)
    correction = replace(slip, id=0, result=result, replaces=slip.id, answer_id=None)
    void_review(context.ledger, item, slip)
    _append(context, item, correction)
    return review_receipt(context, item, counted=True) | {
        "replaced": slip.result,
        "schedule": "The card is scheduled as if the earlier result had never been.",
    }


def record_review(context: StudyContext, item: Item, result: Result, session_day: SessionDay | None) -> bool:
    """Whether it counted. One that changes nothing is kept all the same."""
    review = _new_review(context, item, result)
    review.session_day_id = session_day.id if session_day else None
    before = item.schedule
    _append(context, item, review)
    return item.schedule is not before


def review_receipt(context: StudyContext, item: Item, *, counted: bool) -> dict[str, Any]:
    outcome = {"counted": counted, "free_days": item.schedule.free_days}
    return card_view(item, with_answer=False) | outcome | due_at_view(context, item)


def _append(context: StudyContext, item: Item, review: Review) -> None:
    if isinstance(item, BankQuestion):
        # Our due date stands in until DeepTutor has said when it wants the question again.
        item.given_due_at = None
    if isinstance(item, AskedQuestion) and review.result == "missed":
        item.is_marked_resolved = False
    append_review(context.ledger, item, review)


def _new_review(context: StudyContext, item: Item, result: Result) -> Review:
    return Review(item.id, result, context.now, str(context.calendar), session=context.session)


def _is_repeat(context: StudyContext, item: Item, result: Result) -> bool:
    """A double tap or a retry: the same result on the same day, from what may be the same chat.

    Count it if the card has fallen due since, or it would stay due.
    """
    last = last_review_of_item(context.ledger, item)
    if last is None or last.source == "deeptutor" or last.result != result or item.schedule.is_due(context.now):
        return False
    if is_unaided(result) and after_review(item.schedule, _new_review(context, item, result)) is not item.schedule:
        return False
    focus = context.subject.focus
    if (
        is_unaided(result)
        and last.at <= (focus.settled_at or 0)
        and any(place.card == item.id for place in focus.places)
    ):
        # The learner has asked for it since, and this use ends its time in focus.
        return False
    may_be_same_chat = context.session is None or last.session in (None, context.session)
    return may_be_same_chat and is_same_day((context.calendar.day_of(last.at), last.at), context.moment)
