"""Takes into the ledger what was done in DeepTutor's app: reviews, resolving, and its own questions.

An item is a card, mistake or question in the ledger. Its entry is a `row` of DeepTutor's Question Bank, and its `copy`
(an `EntryCopy`) is what the ledger last knew of that entry.
"""

import time
from dataclasses import replace

from deeptutor_mcp.publish.entry_format import (
    Practice,
    Row,
    bank_question_in,
    hidden_in,
    is_study_entry,
    item_id_of,
    practice_of,
    question_key_of,
    subject_id_of,
)
from deeptutor_mcp.study.ledger import copies, items
from deeptutor_mcp.study.ledger.changes import mark_changed
from deeptutor_mcp.study.ledger.copies import ENTRY_COPIES, EntryCopy
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.learner import calendar_of
from deeptutor_mcp.study.ledger.records import scheduler_settings_of
from deeptutor_mcp.study.ledger.reviews import insert_review
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.study.model import BankQuestion, Item, Mistake, Result, Review

# At most this many misses, and as many successes, are taken from one entry at a time.
MAX_UNSEEN_REVIEWS = 50


def unknown_entries_among(ledger: Transaction, rows: list[Row]) -> list[Row]:
    """The study entries that an import would add: the ledger never had them, and has not erased their subject."""
    lacking = [row for row in rows if is_study_entry(row) and items.item_by_id(ledger, item_id_of(row)) is None]
    erased_ids = copies.erased_item_ids(ledger) if lacking else set()
    never_had = [row for row in lacking if item_id_of(row) not in erased_ids]
    return [row for row in never_had if not _is_subject_erased(ledger, subject_id_of(row))]


def _is_subject_erased(ledger: Transaction, subject_id: str) -> bool:
    return subject_by_id(ledger, subject_id) is None and copies.was_erased(ledger, "subject", subject_id)


def copy_for(item: Item, known: EntryCopy | None, row: Row) -> EntryCopy:
    """Return `known` if it still fits the row, or else a new copy with the counts that the row itself has.

    `known` no longer fits if it is of another entry, or if a restore of DeepTutor has taken reviews away.
    """
    practice = practice_of(row)
    if known and known.entry_id == row["id"] and known.reviews <= practice.review_count:
        return replace(known)
    copy = EntryCopy(item.position, row["id"], reviews=practice.review_count, lapses=practice.lapses)
    copy.is_resolved = bool(row["resolved"])
    copy.last_review_id = known.last_review_id if known else 0
    hidden = hidden_in(row) if is_study_entry(row) else None
    if hidden:
        copy.reviews = hidden.reviews
        copy.lapses = hidden.lapses
    return copy


def take_changes_to_entry(ledger: Transaction, copy: EntryCopy, row: Row) -> None:
    """Take into the ledger what has changed in the row since `copy`, and save `copy` as the row now is."""
    item = items.ITEMS.get(ledger, copy.item_position)
    if item is None:
        return
    is_resolved = bool(row["resolved"])
    if isinstance(item, BankQuestion):
        _update_question(ledger, item, row)
        copy.question_key = question_key_of(row)
    else:
        copy.material_id = row["material_id"]
    if isinstance(item, Mistake) and is_resolved != copy.is_resolved:
        items.save_item(ledger, replace(item, is_marked_resolved=is_resolved))
    practice = practice_of(row)
    take_reviews(ledger, copy, practice)
    copy.reviews = practice.review_count
    copy.lapses = practice.lapses
    copy.is_resolved = is_resolved
    copy.conversation_id = row["session_id"] or ""
    if copy != ENTRY_COPIES.get(ledger, item.position):
        ENTRY_COPIES.save(ledger, copy)


def take_reviews(ledger: Transaction, copy: EntryCopy, practice: Practice) -> None:
    """Add to the item's history the reviews that `practice` counts and `copy` does not."""
    item = items.ITEMS.get(ledger, copy.item_position) if practice.review_count > copy.reviews else None
    if item:
        subject = subject_by_id(ledger, item.subject_id)
        for result in _results_since(copy, practice):
            review = Review(item.id, result, practice.last_review_at, str(calendar_of(ledger)), "deeptutor")
            review.settings = scheduler_settings_of(ledger, subject) if subject else None
            insert_review(ledger, item, review, time.time())


def question_for(ledger: Transaction, row: Row) -> Item:
    """The ledger's item for one of DeepTutor's own questions, which is added if it is new."""
    holder = items.item_with_entry(ledger, row["id"])
    copy = ENTRY_COPIES.get(ledger, holder.position) if holder else None
    if holder and copy:
        if copy.question_key == question_key_of(row):
            return holder
        # A restored DeepTutor has given the holder's entry id to this question.
        if isinstance(holder, BankQuestion):
            items.erase_item(ledger, holder)
        else:
            copies.save_entry_as_gone(ledger, holder.position)
            send_item_again(ledger, holder)
    # A question's id is its entry id, with a prefix if an earlier release used that number for a card.
    number = str(row["id"])
    question = bank_question_in(row, f"q-{number}" if items.is_former_id(ledger, number) else number)
    question.day = calendar_of(ledger).day_of(question.made_at)
    items.save_item(ledger, question)
    ENTRY_COPIES.save(ledger, EntryCopy(question.position, row["id"], question_key_of(row)))
    return question


def _update_question(ledger: Transaction, stored: BankQuestion, row: Row) -> None:
    """Take over the question's words and due date, which DeepTutor owns. Its reviews are the ledger's."""
    current = bank_question_in(row, stored.id)
    current = replace(current, day=stored.day, schedule=stored.schedule, used_at=stored.used_at)
    current.position = stored.position
    if current != stored:
        items.save_item(ledger, current)


def _results_since(copy: EntryCopy, practice: Practice) -> list[Result]:
    """Guess the results of the reviews since `copy`, in order. DeepTutor shows only counts and the last rating."""
    last = _last_result(copy, practice)
    earlier = practice.review_count - copy.reviews - 1
    earlier_misses = min(earlier, max(0, practice.lapses - copy.lapses - (last == "missed")))
    misses: list[Result] = ["missed"] * min(earlier_misses, MAX_UNSEEN_REVIEWS)
    successes: list[Result] = ["free"] * min(earlier - earlier_misses, MAX_UNSEEN_REVIEWS)
    return [*misses, *successes, last] if practice.streak else [*successes, *misses, last]


def _last_result(copy: EntryCopy, practice: Practice) -> Result:
    """The last review's result. Counts decide it, since `last_rating` is stale if DeepTutor's clock stepped back."""
    if practice.streak:
        return "easy" if practice.last_rating == "easy" else "free"
    return "missed" if practice.lapses > copy.lapses and practice.last_rating != "hard" else "hard"


def send_item_again(ledger: Transaction, item: Item) -> None:
    mark_changed(ledger, "item", item.position, item.id, item.subject_id)
