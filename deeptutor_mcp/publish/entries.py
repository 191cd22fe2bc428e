"""Sends cards, mistakes and their reviews from the ledger to DeepTutor's Question Bank.

A `row` is an item's entry as DeepTutor returns it. A `copy` is what the ledger knows of that entry, such as how many of
its reviews the ledger has counted. A `parcel` is one changed item with all that sending it needs.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from deeptutor_mcp.courses.documents import ensure_course_conversation
from deeptutor_mcp.courses.paths import linked_to
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.publish.app_changes import copy_for, take_changes_to_entry, take_reviews
from deeptutor_mcp.publish.batch import Batch, Parcel
from deeptutor_mcp.publish.categories import categories_for
from deeptutor_mcp.publish.entry_format import (
    IN_WORDS,
    NOT_ATTEMPTED,
    ORIGIN,
    RATINGS,
    Practice,
    Row,
    entry_by_id,
    entry_by_key,
    entry_for,
    practice_of,
    question_key_of,
)
from deeptutor_mcp.state.database import StorageError
from deeptutor_mcp.state.search_index import SearchIndex
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.copies import EntryCopy, save_conversation_courses, save_entry_as_gone
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.model import BankQuestion, Item, Mistake, Result, Review, Subject, is_unaided
from deeptutor_mcp.upstream.api import if_found, none_on

# No entry has this version, so DeepTutor accepts a review that names it only if it has had that review before.
_NO_VERSION = 2**31


class EntrySender:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._api = batch.destination.api
        # By subject id and path id, the conversation that ties a mistake to its course.
        self._conversations: dict[tuple[str, str], str] = {}

    async def send(self, parcel: Parcel) -> None:
        item = parcel.item
        row = await self._find_row(parcel)
        if item is None or item.deleted_at is not None:
            await self._delete(parcel, row)
        elif not isinstance(item, BankQuestion):
            await self._send_study_item(parcel, item, row)
        elif row:
            copy = copy_for(item, parcel.copy, row)
            await self._send_reviews(parcel, row, copy)
            self._save_later(copy, row)

    async def _find_row(self, parcel: Parcel) -> Row | None:
        """Fetch the item's entry, if any. An entry found by id must have the item's key, since a restore reuses ids."""
        copy = parcel.copy
        row = await entry_by_id(self._api, copy.entry_id) if copy and copy.entry_id else None
        if isinstance(parcel.item, BankQuestion):
            return row if row and copy and question_key_of(row) == copy.question_key else None
        if row and row["question_id"] == parcel.question_id:
            return row
        if not parcel.may_be_there:
            return None
        found = await entry_by_key(self._api, ORIGIN | {"question_id": parcel.question_id})
        return await entry_by_id(self._api, found["id"]) if found else None

    async def _delete(self, parcel: Parcel, row: Row | None) -> None:
        if row:
            await if_found(self._api.delete("/api/question-notebook/entries/{}", row["id"]))
            practice = practice_of(row)
            if practice.review_count:
                self._batch.state.count_reviews(practice.last_review_at, -practice.review_count)
        self._batch.filing.may_leave_empty_categories |= parcel.may_be_there
        self._batch.to_save.append(partial(save_entry_as_gone, item_position=parcel.change.key))

    async def _send_study_item(self, parcel: Parcel, item: Item, row: Row | None) -> None:
        subject = self._batch.subjects[item.subject_id]
        if row is None:
            conversation = await self._conversation_for(item, subject)
            row = await self._write(parcel, item, EntryCopy(item.position), None, conversation)
        else:
            conversation = await self._conversation_to_keep(parcel, item, subject, row)
        copy = copy_for(item, parcel.copy, row)
        try:
            await self._send_reviews(parcel, row, copy)
        except ToolError as error:
            if error.code is not Code.NOT_FOUND or not conversation:
                raise
            # DeepTutor takes no review while the conversation that an entry is tied to is in its recycle bin.
            conversation = ""
            row = await self._write(parcel, item, copy, row, conversation)
            await self._send_reviews(parcel, row, copy)
        row = await self._write(parcel, item, copy, row, conversation)
        await self._send_resolved_mark(item, row, copy)
        present_ids = [each["id"] for each in row["categories"] or ()]
        self._batch.filing.place(row["id"], categories_for(item, subject), present_ids)
        self._save_later(copy, row)

    async def _write(self, parcel: Parcel, item: Item, copy: EntryCopy, row: Row | None, conversation: str) -> Row:
        """Upsert the entry, unless `row` says the same already. Return the entry as it then is."""
        subject = self._batch.subjects[item.subject_id]
        body = entry_for(item, parcel.question_id, subject.name, copy.reviews, copy.lapses)
        body["session_id"] = conversation
        if row and all(row[name] == value for name, value in body.items()):
            return row
        saved: Row = await self._api.post("/api/question-notebook/entries/upsert", body=body)
        saved["session_id"] = conversation
        if row is None:
            self._batch.first_entry = self._batch.first_entry or saved
        elif _searched_words(row) != _searched_words(body):
            learner = self._batch.destination.learner
            with suppress(StorageError):
                index = SearchIndex.of(learner.state_dir, learner.scope)
                await asyncio.to_thread(index.outdate, "question", str(saved["id"]))
        # The reply leaves out the entry's categories and reviews.
        return saved | {name: row[name] if row else None for name in ("categories", "practice")}

    async def _send_reviews(self, parcel: Parcel, row: Row, copy: EntryCopy) -> None:
        """Offer DeepTutor the unsent reviews, and keep `row` and `copy` up to date with what it takes."""
        for review in parcel.unsent_reviews:
            if review.id > copy.last_review_id and review.result:
                await self._send_review(review, review.result, row, copy)
                copy.last_review_id = review.id

    async def _send_review(self, review: Review, result: Result, row: Row, copy: EntryCopy) -> None:
        """Send one review, unless DeepTutor has it already or should not get it, and count it in `copy`."""
        body = {
            # DeepTutor takes an id only once, and answers a repeat with the first outcome.
            "request_id": f"study-{digest(self._batch.state.review_salt, review.id, review.at)}",
            "rating": RATINGS[result],
            "answer": f"{IN_WORDS[result].capitalize()}, as {review.client or 'a chat'} reported.",
            "self_report": True,
        }
        practice = practice_of(row)
        outcome = None
        if practice.review_count > copy.reviews:
            # A review that the ledger has not counted may be this one, if its reply was lost. Asking records nothing.
            outcome = await none_on(self._post_review(row, body | {"version": _NO_VERSION}), Code.CONFLICT)
        if outcome is None:
            if not _should_send(review, practice):
                return
            outcome = await self._post_review(row, body | {"version": practice.version})
            if outcome["review_count"] <= practice.review_count:
                # An interrupted delivery has sent this review, and has counted it in the entry.
                return
            # Take in the app's reviews from `practice`, which was read before our review hid their last rating.
            self._take_reviews_from_the_app(copy, practice)
            row["practice"] = outcome | {"last_rating": body["rating"]}
            row["resolved"] = row["resolved"] and is_unaided(result)
        copy.reviews += 1
        if not is_unaided(result):
            copy.lapses += 1
            copy.is_resolved = False
        self._batch.state.count_reviews(outcome["last_review_at"], 1)

    def _take_reviews_from_the_app(self, copy: EntryCopy, practice: Practice) -> None:
        if practice.review_count > copy.reviews:
            self._batch.to_save.append(partial(take_reviews, copy=replace(copy), practice=practice))
            self._batch.state.count_reviews(practice.last_review_at, practice.review_count - copy.reviews)
            copy.reviews = practice.review_count
            copy.lapses = practice.lapses

    async def _post_review(self, row: Row, body: Row) -> Row:
        outcome: Row = await self._api.post("/api/question-notebook/practice/questions/{}/review", row["id"], body=body)
        return outcome

    async def _send_resolved_mark(self, item: Item, row: Row, copy: EntryCopy) -> None:
        """Send whether a mistake is resolved, unless the learner has changed that in DeepTutor meanwhile."""
        is_as_last_seen = bool(row["resolved"]) == copy.is_resolved
        if isinstance(item, Mistake) and is_as_last_seen and item.is_marked_resolved != copy.is_resolved:
            body = {"resolved": item.is_marked_resolved}
            await self._api.patch("/api/question-notebook/entries/{}", row["id"], body=body)
            row["resolved"] = item.is_marked_resolved
            copy.is_resolved = item.is_marked_resolved

    def _save_later(self, copy: EntryCopy, row: Row) -> None:
        self._take_reviews_from_the_app(copy, practice_of(row))
        self._batch.to_save.append(partial(take_changes_to_entry, copy=copy, row=row))

    async def _conversation_to_keep(self, parcel: Parcel, item: Item, subject: Subject, row: Row) -> str:
        """The conversation for an entry that exists: its present one, unless it has none or has changed its subject."""
        has_moved = not row["material_id"].startswith(f"study-{subject.id}-")
        # A review is frequent, so it never causes a search for a course.
        if not has_moved and (row["session_id"] or parcel.unsent_reviews):
            return str(row["session_id"] or "")
        return await self._conversation_for(item, subject)

    async def _conversation_for(self, item: Item, subject: Subject) -> str:
        """The conversation to tie a mistake to, or "". DeepTutor links an entry to a course only through one."""
        if not isinstance(item, Mistake):
            return ""
        key = (subject.id, item.path_id)
        if key not in self._conversations:
            clues = await self._batch.destination.read(link_clues, subject)
            linked = await linked_to(self._api, clues)
            path_id = item.path_id or next(iter(linked.path_ids), None)
            course = linked.course or next((each for each in linked.courses if path_id in each.resource_ids), None)
            self._conversations[key] = await ensure_course_conversation(self._api, course) if course else ""
            if course:
                self._batch.to_save.append(
                    partial(save_conversation_courses, by_conversation={self._conversations[key]: course.id})
                )
        return self._conversations[key]


def _searched_words(entry: Row) -> tuple[str, str, str]:
    return entry["question"], entry["correct_answer"], entry["explanation"].removesuffix(NOT_ATTEMPTED).rstrip()


def _should_send(review: Review, practice: Practice) -> bool:
    """Whether the review is a lapse, was due, or corrects a lapse.

    Other successes are kept back, because DeepTutor ignores elapsed time and would stretch its schedule for them.
    """
    if review.is_void:
        return False
    is_lapse = not is_unaided(review.result)
    is_due = (practice.due_at or 0) <= time.time()
    corrects_a_lapse = practice.last_rating == "again" and review.replaces is not None
    return is_lapse or is_due or corrects_a_lapse
