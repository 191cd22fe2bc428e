"""Takes into the ledger what was done in DeepTutor's app: reviews, resolving, deletions, and its own questions.

An item is a card, mistake or question in the ledger. Its entry is a `row` of DeepTutor's Question Bank, and its `copy`
(an `EntryCopy`) is what the ledger last knew of that entry. A look is one check of DeepTutor for changes.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from deeptutor_mcp.publish.entry_format import (
    Practice,
    Row,
    bank_question_in,
    hidden_in,
    is_study_entry,
    item_id_of,
    practice_of,
    question_key_of,
    study_item_in,
)
from deeptutor_mcp.study.ledger import items
from deeptutor_mcp.study.ledger.changes import has_change, mark_changed
from deeptutor_mcp.study.ledger.copies import ENTRY_COPIES, CopyState, EntryCopy, delivery_of, entry_copy_of
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.learner import calendar_of
from deeptutor_mcp.study.ledger.records import scheduler_settings_of
from deeptutor_mcp.study.ledger.reviews import insert_review
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.study.model import BankQuestion, Item, Mistake, Result, Review

# At most this many misses, and as many successes, are taken from one entry in one look.
MAX_UNSEEN_REVIEWS = 50


@dataclass
class Seen:
    """What the rows of one look have shown so far."""

    # The positions of the items whose entries DeepTutor has.
    positions: set[int] = field(default_factory=set)
    # By material, the item ids in study entries that the ledger has no item for.
    unknown_ids: dict[str, set[str]] = field(default_factory=dict)
    new_reviews: int = 0


def take_rows(ledger: Transaction, rows: Iterable[Row], seen: Seen, *, restores_words: bool = False) -> None:
    """Take in what was done to these entries. With `restores_words`, also resend ours whose text has changed."""
    for row in rows:
        item = items.item_by_id(ledger, item_id_of(row)) if is_study_entry(row) else question_for(ledger, row)
        if item is None:
            seen.unknown_ids.setdefault(row["material_id"], set()).add(item_id_of(row))
            continue
        seen.positions.add(item.position)
        # An item that waits to be sent is read by its delivery, which can tell our own reviews from the app's.
        if item.deleted_at is not None or has_change(ledger, "item", item.position):
            continue
        copy = copy_for(item, entry_copy_of(ledger, item.position), row)
        seen.new_reviews += max(0, practice_of(row).review_count - copy.reviews)
        take_changes_to_entry(ledger, copy, row)
        if restores_words and is_study_entry(row) and _words_of(study_item_in(row)) != _words_of(item):
            _send_again_unless_adopted(ledger, item)


def take_missing_entry(ledger: Transaction, state: CopyState, copy: EntryCopy) -> None:
    """Handle an entry that DeepTutor lacks: bin its item if the learner deleted the entry, or else send it again."""
    item = items.item_at(ledger, copy.item_position)
    if isinstance(item, BankQuestion):
        items.erase_item(ledger, item)
        return
    if item is None or has_change(ledger, "item", item.position):
        return
    ENTRY_COPIES.save(ledger, replace(copy, entry_id=None))
    delivery = delivery_of(ledger, "item", item.position)
    now = time.time()
    if state.is_shared(now):
        # The other installation may have deleted the entry, and it has no say in this ledger.
        _send_again_unless_adopted(ledger, item)
    elif delivery is None or delivery.stamp is None:
        # DeepTutor was never confirmed to have the entry, so its absence proves no deletion.
        mark_changed(ledger, "item", item.position, item.id, item.subject_id)
    elif item.deleted_at is None:
        items.delete_item(ledger, item, now)


def copy_for(item: Item, known: EntryCopy | None, row: Row) -> EntryCopy:
    """Return `known` if it still fits the row, or else a new copy with the counts that the row itself has.

    `known` no longer fits if it is of another entry, or if a restore of DeepTutor has taken reviews away.
    """
    if known and known.entry_id == row["id"] and known.reviews <= practice_of(row).review_count:
        return replace(known)
    hidden = hidden_in(row) if is_study_entry(row) else None
    practice = practice_of(row)
    return EntryCopy(
        item.position,
        row["id"],
        reviews=hidden.reviews if hidden else practice.review_count,
        lapses=hidden.lapses if hidden else practice.lapses,
        is_resolved=bool(row["resolved"]),
        last_review_id=known.last_review_id if known else 0,
    )


def take_changes_to_entry(ledger: Transaction, copy: EntryCopy, row: Row) -> None:
    """Take into the ledger what has changed in the row since `copy`, and save `copy` as the row now is."""
    item = items.item_at(ledger, copy.item_position)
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
    if copy != entry_copy_of(ledger, item.position):
        ENTRY_COPIES.save(ledger, copy)


def take_reviews(ledger: Transaction, copy: EntryCopy, practice: Practice) -> None:
    """Add to the item's history the reviews that `practice` counts and `copy` does not."""
    item = items.item_at(ledger, copy.item_position) if practice.review_count > copy.reviews else None
    if item:
        subject = subject_by_id(ledger, item.subject_id)
        for result in _results_since(copy, practice):
            review = Review(item.id, result, practice.last_review_at, str(calendar_of(ledger)), "deeptutor")
            review.settings = scheduler_settings_of(ledger, subject) if subject else None
            insert_review(ledger, item, review, time.time())


def question_for(ledger: Transaction, row: Row) -> Item:
    """The ledger's item for one of DeepTutor's own questions, which is added if it is new."""
    holder = items.item_with_entry(ledger, row["id"])
    copy = entry_copy_of(ledger, holder.position) if holder else None
    if holder and copy:
        if copy.question_key == question_key_of(row):
            return holder
        # A restored DeepTutor has given the holder's entry id to this question.
        if isinstance(holder, BankQuestion):
            items.erase_item(ledger, holder)
        else:
            ENTRY_COPIES.save(ledger, replace(copy, entry_id=None))
            mark_changed(ledger, "item", holder.position, holder.id, holder.subject_id)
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


def _words_of(item: Item) -> tuple[object, ...]:
    return item.subject_id, item.front, item.back, item.explanation, item.tags, item.is_suspended


def _send_again_unless_adopted(ledger: Transaction, item: Item) -> None:
    """Have the item sent again, unless its entry is adopted, which means that another ledger wrote it."""
    delivery = delivery_of(ledger, "item", item.position)
    if not (delivery and delivery.is_adopted):
        mark_changed(ledger, "item", item.position, item.id, item.subject_id)
