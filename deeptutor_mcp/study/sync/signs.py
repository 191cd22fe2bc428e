"""Cheap signs that something was done in a large Question Bank. No route of DeepTutor's lists what has changed."""

import time
from datetime import UTC, datetime

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.ledger.copies import ENTRY_COPIES
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.learners import change_learner, learner_of
from deeptutor_mcp.upstream.api import Api

Signs = dict[str, int]


async def counts_in_deeptutor(api: Api) -> Signs:
    """Its entries, its resolved entries, and its reviews on each recent day."""
    entries, resolved, analytics = await together(
        api.get("/api/question-notebook/entries", limit=1),
        api.get("/api/question-notebook/entries", limit=1, resolved=True),
        api.get("/api/question-notebook/practice/analytics", days=90, timezone="UTC"),
    )
    reviews = {day["date"]: day["reviews"] for day in analytics["daily"] if day["reviews"]}
    return {"entries": entries["total"], "resolved": resolved["total"]} | reviews


def beyond_the_ledger(book: Book, counts: Signs) -> Signs:
    """The counts less the entries that the ledger knows, so that our own writes change nothing."""
    known = {"entries": ENTRY_COPIES.count(book), "resolved": ENTRY_COPIES.count(book, "is_resolved")}
    return {name: count - known.get(name, 0) for name, count in counts.items()}


def show_a_change(book: Book, counts: Signs) -> bool:
    expected = learner_of(book).signs
    return any(expected.get(name) != count for name, count in beyond_the_ledger(book, counts).items())


def note_own_review(book: Book, at: float | None) -> None:
    signs, day = learner_of(book).signs, str(datetime.fromtimestamp(at or time.time(), UTC).date())
    change_learner(book, signs=signs | {day: signs.get(day, 0) + 1})
