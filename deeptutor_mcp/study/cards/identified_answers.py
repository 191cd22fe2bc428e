"""Records and takes back answers that their sender has given an id, as a widget and the review page do.

An answer that comes again under its id is a repeat, so nothing is guessed from the clock.
"""

from dataclasses import replace

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.cards.reviews import new_review, session_day_for_an_answer, store_review
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.reviews import newest_review_of, review_with_answer_id, void_review
from deeptutor_mcp.study.model import Item, Result, Review


def answer_with_id(
    context: StudyContext, item: Item, result: Result, answer_id: str, given_at: float | None = None
) -> Review:
    """Record a result once. If its id was used before, return the earlier review, even one that was taken back.

    `given_at` is for an answer that has waited on a phone. It is moved to lie between the item's making and now.
    """
    earlier = review_with_answer_id(context.ledger, item, answer_id)
    if earlier and earlier.result != result:
        raise ToolError(Code.CONFLICT, "That id was used for another result on this card. Send a new one.")
    if earlier:
        return earlier
    when_given = context
    if given_at is not None:
        when_given = replace(context, now=min(max(given_at, item.made_at), context.now))
    review = new_review(when_given, item, result, session_day_for_an_answer(when_given))
    review.answer_id = answer_id
    # DeepTutor may already have a miss that was then taken back. `replaces` makes the publisher send this correction.
    previous = newest_review_of(context.ledger, item)
    if previous and previous.is_void:
        review.replaces = previous.id
    store_review(context, item, review)
    return review


def take_back(context: StudyContext, item: Item, answer_id: str) -> None:
    """Void the answer with this id, and no other. Nothing happens if it is void already, or never arrived."""
    review = review_with_answer_id(context.ledger, item, answer_id)
    if review and not review.is_void:
        void_review(context.ledger, item, review)
