"""Records how the learner did on a card, a mistake or one of DeepTutor's questions.

Each function takes a context that is on the item's own subject. A session day is one day of work in one chat.
"""

from dataclasses import replace

from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import is_same_day
from deeptutor_mcp.study.ledger.reviews import (
    append_review,
    has_reviewed_since,
    insert_review,
    last_review_of_item,
    newest_review_of,
    review_with_answer_id,
    void_review,
)
from deeptutor_mcp.study.model import AskedQuestion, BankQuestion, Item, Result, Review, SessionDay, is_unaided
from deeptutor_mcp.study.session_days import current_session_day


def answer_card(context: StudyContext, item: Item, result: Result) -> bool:
    """Record one result as it happens, unless it is a repeat. Return whether it counted."""
    if _is_repeat(context, item, result):
        return False
    return record_review(context, item, result, _session_day_for_an_answer(context))


def answer_with_id(
    context: StudyContext, item: Item, result: Result, answer_id: str, given_at: float | None = None
) -> None:
    """Record a result to which a widget or a page has given an id, unless that id was used before.

    `given_at` is for an answer that has waited on a phone. It is moved to lie between the item's making and now.
    """
    earlier = review_with_answer_id(context.ledger, item, answer_id)
    if earlier and earlier.result != result:
        raise ToolError(Code.CONFLICT, "That id was used for another result on this card. Send a new one.")
    if earlier:
        return
    when_given = context
    if given_at is not None:
        when_given = replace(context, now=min(max(given_at, item.made_at), context.now))
    review = new_review(when_given, item, result, _session_day_for_an_answer(when_given))
    review.answer_id = answer_id
    # DeepTutor may already have a miss that was then taken back. `replaces` makes the publisher send this correction.
    previous = newest_review_of(context.ledger, item)
    if previous and previous.is_void:
        review.replaces = previous.id
    _store_review(context, item, review)


def take_back(context: StudyContext, item: Item, answer_id: str) -> None:
    """Void the answer with this id, and no other. Nothing happens if it is void already, or never arrived."""
    review = review_with_answer_id(context.ledger, item, answer_id)
    if review and not review.is_void:
        void_review(context.ledger, item, review)


def correct_card(context: StudyContext, item: Item, result: Result) -> Result | None:
    """Replace the item's latest result, which was reported wrongly. Return the old result, or None if it is equal."""
    latest = last_review_of_item(context.ledger, item)
    if latest is None or latest.source != "chat":
        raise invalid(
            "correction",
            "Nothing was changed: this card has no latest result from a chat to correct. To record a new "
            "result, call again without correction.",
        )
    if latest.result == result:
        return None
    correction = replace(latest, id=0, result=result, replaces=latest.id, answer_id=None, snapshot=None)
    void_review(context.ledger, item, latest)
    _store_review(context, item, correction)
    return latest.result


def record_review(context: StudyContext, item: Item, result: Result, session_day: SessionDay | None) -> bool:
    """Store a result, and return whether it changed the schedule."""
    before = item.schedule
    _store_review(context, item, new_review(context, item, result, session_day))
    return item.schedule is not before


def new_review(context: StudyContext, item: Item, result: Result, session_day: SessionDay | None = None) -> Review:
    """A review of the item by this call, which is not stored yet."""
    review = Review(item.id, result, context.now, str(context.calendar), client=context.client, session=context.session)
    review.settings = context.scheduler_settings
    review.session_day_id = session_day.id if session_day else None
    return review


def _session_day_for_an_answer(context: StudyContext) -> SessionDay | None:
    """The chat's session day. None if the subject is not stored, since one of DeepTutor's questions creates none."""
    return current_session_day(context, is_practice=True) if context.subject.is_stored else None


def _store_review(context: StudyContext, item: Item, review: Review) -> None:
    """Store a review as the item's latest, or in its place by time if it was given before the latest."""
    if isinstance(item, BankQuestion):
        # Our due date stands in until DeepTutor has said when it wants the question again.
        item.given_due_at = None
    if isinstance(item, AskedQuestion) and not is_unaided(review.result):
        item.is_marked_resolved = False
    if review.at < item.used_at <= context.now:
        insert_review(context.ledger, item, review, context.now)
    else:
        append_review(context.ledger, item, review)


def _is_repeat(context: StudyContext, item: Item, result: Result) -> bool:
    """Whether this is a double tap or a retry: the same result from the same chat, with no other answer in between.

    A result on an item that has fallen due since is no repeat, or the item would stay due.
    """
    last = last_review_of_item(context.ledger, item)
    if last is None or last.source == "deeptutor" or last.result != result:
        return False
    if item.due_at is not None and item.due_at <= context.now:
        return False
    may_be_same_chat = context.session is None or last.session in (None, context.session)
    counted_at = item.schedule.reviewed_at or last.at
    is_today = is_same_day((context.calendar.day_of(counted_at), counted_at), context.moment)
    return may_be_same_chat and is_today and not has_reviewed_since(context.ledger, context.client, last)
