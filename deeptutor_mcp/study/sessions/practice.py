"""What was practised in a session day."""

from collections import Counter
from dataclasses import dataclass

from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import item_by_id, items_of_session_days, reviews_in_session_days
from deeptutor_mcp.study.model import Mistake, SessionDay

# A record in DeepTutor names so many of the latest results, each by so much of its question.
MAX_NAMED = 40
NAME_CHARS = 80


@dataclass(frozen=True)
class Practised:
    question: str
    # A card's result, or "mistake".
    result: str
    # None if the item is gone, or the result is known only from DeepTutor's copy.
    item_id: str | None = None
    at: float = 0


def practised_in(ledger: Transaction, session_day: SessionDay, *, with_mistakes: bool) -> list[Practised]:
    """Every result of the session day that has not been corrected, in order."""
    found = []
    for review in reviews_in_session_days(ledger, [session_day.id]):
        item = item_by_id(ledger, review.item_id)
        if item and not review.is_void:
            found.append(Practised(item.front, str(review.result), None if item.deleted_at else item.id, review.at))
    if with_mistakes and not session_day.is_imported:
        mistakes = items_of_session_days(ledger, [session_day.id], Mistake)
        found += [Practised(each.front, "mistake", each.id, each.made_at) for each in mistakes]
    reported = [Practised(*each) for each in session_day.reported if with_mistakes or each[1] != "mistake"]
    return reported + sorted(found, key=lambda each: each.at)


def counts_of(session_day: SessionDay, practised: list[Practised]) -> dict[str, int]:
    """How often each result came. An imported session day has counts for more results than it names."""
    return session_day.reported_counts or dict(Counter(each.result for each in practised))


def latest_named(practised: list[Practised], most: int = MAX_NAMED) -> list[tuple[str, str]]:
    return [(each.question[:NAME_CHARS], each.result) for each in practised[-most:]]
