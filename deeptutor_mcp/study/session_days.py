"""Which session day a result or a mistake belongs to, and what each session day has logged.

A session day is one chat's work in one subject on one day. A "finish" is a call of `finish_session`, whose report
often lists results that the chat has logged already.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import DAY_SECONDS, is_same_day
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import item_by_id, items_of_session_days
from deeptutor_mcp.study.ledger.reviews import reviews_in_session_days
from deeptutor_mcp.study.ledger.session_days import put_last, session_days_between, session_days_closed_by
from deeptutor_mcp.study.model import Mistake, SessionDay

CardOrPoint = TypeVar("CardOrPoint")

# How long after a session has logged a result or a mistake its finish may list that again.
LATE_FINISH_SECONDS = 7 * DAY_SECONDS
# The limits of a session's record in DeepTutor: how many results it lists, and the length of each question.
MAX_NAMED = 40
NAME_CHARS = 80


def todays_session_days(context: StudyContext) -> list[SessionDay]:
    """Today's session days in the subject, by any client."""
    # Work of the last few hours counts as today's even under another date, so the dates on either side are read too.
    day = timedelta(days=1)
    around = session_days_between(context.ledger, context.subject.id, context.today - day, context.today + day)
    return [each for each in around if is_same_day((each.day, each.at), context.moment)]


def current_session_day(context: StudyContext, *, is_practice: bool) -> SessionDay:
    """Find or create this chat's unfinished session day for today, and store it as the subject's latest."""
    session_day = SessionDay(context.subject.id, context.session, context.client, context.today, context.now)
    for each in todays_session_days(context):
        is_over = each.is_finished or each.closed_by or each.is_imported
        if each.client == context.client and each.session == context.session and not is_over:
            session_day = each
            break
    session_day.has_practice |= is_practice
    put_last(context.ledger, session_day, context.now, only=["has_practice"])
    return session_day


def covered_by_finish(ledger: Transaction, finished: SessionDay) -> list[SessionDay]:
    """The session days whose results a finish may list again: the recent ones that it closed, and then its own."""
    closed = session_days_closed_by(ledger, finished)
    recent = [each for each in closed if abs(finished.at - each.at) < LATE_FINISH_SECONDS]
    return [*recent, finished]


def which_are_new(
    sent: Sequence[tuple[CardOrPoint, str]], logged: Mapping[CardOrPoint, Sequence[str | None]]
) -> list[bool]:
    """For each (card or point, result) that a finish has sent, whether it still has to be recorded.

    `logged` has the results that the chat has recorded already, in order. A sent result is not new if:
    - it repeats the one sent before it for that card;
    - it matches a logged result, each of which is matched once and in order;
    - a later result of that card matches a logged one. Recording it now would put the two in the wrong order.
    """
    unmatched = dict(logged)
    previous: dict[CardOrPoint, str] = {}
    repeat_places = set()
    last_matched_place: dict[CardOrPoint, int] = {}
    for place, (card, result) in enumerate(sent):
        candidates = unmatched.get(card, ())
        if result == previous.get(card):
            repeat_places.add(place)
        elif result in candidates:
            unmatched[card] = candidates[candidates.index(result) + 1 :]
            last_matched_place[card] = place
        previous[card] = result
    return [
        place not in repeat_places and place > last_matched_place.get(card, -1) for place, (card, _) in enumerate(sent)
    ]


@dataclass(frozen=True)
class Practised:
    question: str
    # A card's result, or "mistake".
    result: str
    # None if the item is deleted, or the result was imported from the session's record in DeepTutor.
    item_id: str | None = None
    at: float = 0


def practised_in(ledger: Transaction, session_day: SessionDay, *, with_mistakes: bool) -> list[Practised]:
    """The session day's results in order, without those that a correction has voided."""
    found = []
    for review in reviews_in_session_days(ledger, [session_day.id]):
        item = item_by_id(ledger, review.item_id)
        if item and not review.is_void:
            found.append(Practised(item.front, str(review.result), None if item.deleted_at else item.id, review.at))
    if with_mistakes and not session_day.is_imported:
        mistakes = items_of_session_days(ledger, [session_day.id], Mistake)
        found += [Practised(each.front, "mistake", each.id, each.made_at) for each in mistakes]
    # Results that were imported from DeepTutor's record of the session have no times, and come first.
    imported = [
        Practised(question, result) for question, result in session_day.reported if with_mistakes or result != "mistake"
    ]
    return imported + sorted(found, key=lambda each: each.at)


def counts_of(session_day: SessionDay, practised: list[Practised]) -> dict[str, int]:
    """How often each result came. An imported session day has counts for more results than it names."""
    return session_day.reported_counts or dict(Counter(each.result for each in practised))


def latest_named(practised: list[Practised], most: int = MAX_NAMED) -> list[tuple[str, str]]:
    """The last few results, each as a shortened question and its result."""
    return [(each.question[:NAME_CHARS], each.result) for each in practised[-most:]]
