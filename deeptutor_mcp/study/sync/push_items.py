"""Brings the copies of cards and mistakes into line with the ledger, and sends their reviews."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.courses.linking import LinkClues, conversation_in, linked_to
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.copies import CATEGORY_COPIES, ENTRY_COPIES, EntryCopy, copy_of, note_course
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import ITEMS, REVIEWS, item_by_id
from deeptutor_mcp.study.ledger.learners import learner_of
from deeptutor_mcp.study.ledger.outbox import Operation
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.study.model import Item, Review, Subject
from deeptutor_mcp.study.sync import categories
from deeptutor_mcp.study.sync.categories import OurCategory
from deeptutor_mcp.study.sync.earlier_entries import without_marker
from deeptutor_mcp.study.sync.entry_format import ORIGIN, RATINGS, Row, entry_for, key_of_row, practice_of
from deeptutor_mcp.study.sync.mirror import Mirror
from deeptutor_mcp.study.sync.pull_entries import EntryReader, changed_rows
from deeptutor_mcp.study.sync.signs import note_own_review
from deeptutor_mcp.upstream.api import Api, if_found

_IN_WORDS = {"free": "Used freely", "easy": "Easy", "with_help": "Needed help", "missed": "Missed"}
# No entry has it, so DeepTutor answers a review that names it only if it has had that review before.
_NO_VERSION = 2**31


@dataclass(frozen=True)
class _Stored:
    item: Item
    copy: EntryCopy | None
    subject: Subject | None
    author: str


class ItemWriter:
    """One batch. It looks each course up once, and files all of its entries together."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._api = mirror, mirror.api
        self._to_file: dict[OurCategory, list[int]] = defaultdict(list)
        self._conversations: dict[tuple[str, str], str] = {}
        self._written: list[tuple[int, Row]] = []
        self._has_emptied_a_label = False

    async def push(self, operation: Operation) -> None:
        stored = await self._stored(operation.details["item"])
        if stored is None:
            return
        row = await self._row_of(stored, may_exist=stored.item.number is not None or operation.attempts > 0)
        if stored.item.deleted_at is not None:
            await self._delete(stored.item, row)
            return
        if row and (stored := await self._after_taking(row, stored)) is None:
            return
        is_upgrade = bool(operation.details.get("is_upgrade"))
        if row and (judgment := without_marker(row["ai_judgment"])) != row["ai_judgment"]:
            await self._api.patch("/api/question-notebook/entries/{}", row["id"], body={"ai_judgment": judgment})
        if stored.subject and (row or not is_upgrade):
            self._has_emptied_a_label |= operation.attempts > 0
            await self._write(stored, row, is_rewording_only=is_upgrade)

    async def push_review(self, operation: Operation) -> None:
        review = await self._mirror.read(lambda book: REVIEWS.first(book, "id = :id", id=operation.details["review"]))
        stored = review and await self._stored(review.item_id)
        if not (review and stored) or stored.item.deleted_at is not None:
            return
        if (row := await self._row_of(stored, may_exist=True)) is None:
            if stored.subject is None:
                return
            row = await self._write(stored, None)
            await self._note_written()
        body = _body_of(review, stored, operation.client)
        has_unseen = practice_of(row)["review_count"] > (stored.copy.reviews if stored.copy else 0)
        was_sent = has_unseen and await self._was_sent(stored.item, row, body)
        if (stored := await self._after_taking(row, stored, are_reviews_settled=True)) is None:
            return
        is_sent = not was_sent and _is_for_deeptutor(review, row, is_correction=operation.details["is_correction"])
        if stored.subject:
            await self._write(stored, row, coming=review if is_sent else None, is_linked=True)
            await self._note_written()
        if not is_sent:
            return
        body["version"] = practice_of(row)["version"]
        if await if_found(self._send(stored.item, row, body)) is None and stored.subject:
            # DeepTutor takes no review while the conversation that an entry is tied to is in its recycle bin.
            await self._write(stored, row | {"session_id": ""}, coming=review, is_linked=True)
            await self._send(stored.item, row, body)

    async def erase(self, operation: Operation) -> None:
        await self._delete(None, await _row_with_key(self._api, operation.details["key"]))

    async def finish(self) -> None:
        await self._note_written()
        for wanted, entry_ids in self._to_file.items():
            await categories.file_entries(self._mirror, wanted, entry_ids)
        if self._has_emptied_a_label:
            await categories.delete_empty_categories(self._mirror, "label ")

    async def _stored(self, item_id: int) -> _Stored | None:
        return await self._mirror.read(partial(_stored, item_id=item_id))

    async def _row_of(self, stored: _Stored, *, may_exist: bool) -> Row | None:
        if stored.copy:
            row: Row | None = await if_found(self._api.get("/api/question-notebook/entries/{}", stored.copy.entry_id))
            if row and key_of_row(row) == stored.item.key:
                return row
        # The reply to its first upsert may have been lost.
        is_sought = stored.subject and (may_exist or stored.item.deleted_at is not None)
        found = await _row_with_key(self._api, stored.item.key) if is_sought else None
        return found and await if_found(self._api.get("/api/question-notebook/entries/{}", found["id"]))

    async def _after_taking(self, row: Row, stored: _Stored, *, are_reviews_settled: bool = False) -> _Stored | None:
        """An upsert replaces the whole entry, so whatever was done to it there must reach the ledger first."""

        def take(book: Book) -> _Stored | None:
            EntryReader(book).take(row, are_reviews_settled=are_reviews_settled)
            return _stored(book, stored.item.id)

        is_news = stored.subject is None or await self._mirror.read(lambda book: bool(changed_rows(book, [row])))
        return await self._mirror.write(take) if is_news else stored

    async def _write(
        self,
        stored: _Stored,
        row: Row | None,
        *,
        coming: Review | None = None,
        is_linked: bool = False,
        is_rewording_only: bool = False,
    ) -> Row:
        """`coming` is a review that is sent next. With `is_linked`, its course is not looked up."""
        item, subject, copy = stored.item, stored.subject, stored.copy if row else None
        assert subject
        body = entry_for(
            item,
            subject.name,
            version=(stored.copy.version if stored.copy else 0) + 1,
            author=stored.author,
            reviews=(copy.reviews if copy else 0) + bool(coming),
            lapses=(copy.lapses if copy else 0) + bool(coming and coming.result == "missed"),
        )
        conversation = row["session_id"] if row and row["material_id"] == body["material_id"] else ""
        if item.kind == "mistake" and not (conversation or is_linked or is_rewording_only):
            conversation = await self._conversation_for(item, subject)
        filed = await self._unfile(item, subject, row) if row else set()
        saved: Row = await self._api.post(
            "/api/question-notebook/entries/upsert", body=body | {"session_id": conversation}
        )
        if item.is_marked_resolved and not row:
            await self._api.patch("/api/question-notebook/entries/{}", saved["id"], body={"resolved": True})
        # The reply leaves out categories and reviews.
        saved |= {name: row and row[name] for name in ("categories", "practice")}
        self._written.append((item.id, saved))
        for wanted in () if is_rewording_only else categories.categories_for(item, subject):
            if wanted.purpose not in filed:
                self._to_file[wanted].append(saved["id"])
        return saved

    async def _note_written(self) -> None:
        def note(book: Book) -> None:
            reader = EntryReader(book)
            for item_id, row in written:
                if item := item_by_id(book, item_id):
                    reader.take_own_write(item, row)

        written, self._written = self._written, []
        if written:
            await self._mirror.write(note)

    async def _unfile(self, item: Item, subject: Subject, row: Row) -> set[str]:
        """Take it out of our categories that it no longer belongs in. Returns the purposes of those that it is in."""
        ids = {each["id"] for each in row["categories"] or ()}
        ours = [each for each in await self._mirror.read(CATEGORY_COPIES.where) if each.category_id in ids]
        wanted = {each.purpose for each in categories.categories_for(item, subject)}
        wanted.add(categories.deck_purpose(subject.id, "focus"))
        kept = {each.category_id for each in ours if each.purpose in wanted}
        for category_id in {each.category_id for each in ours} - kept:
            await categories.file_under(self._api, category_id, [row["id"]], link=False)
            self._has_emptied_a_label |= item.kind == "mistake"
        return {each.purpose for each in ours}

    async def _delete(self, item: Item | None, row: Row | None) -> None:
        if row:
            await if_found(self._api.delete("/api/question-notebook/entries/{}", row["id"]))
        if item:
            await self._mirror.write(lambda book: ENTRY_COPIES.delete(book, "item_id = :id", id=item.id))
        self._has_emptied_a_label |= row is None or row["material_id"].endswith("mistakes")

    async def _conversation_for(self, mistake: Item, subject: Subject) -> str:
        """The conversation to tie a mistake to, if any: DeepTutor counts it for a course only through one."""
        key = (subject.id, mistake.path_id)
        if key not in self._conversations:
            linked = await linked_to(self._api, await self._mirror.read(lambda book: LinkClues.of(book, subject)))
            path_id = mistake.path_id or next(iter(linked.path_ids), None)
            course = linked.course or next((each for each in linked.courses if path_id in each.resource_ids), None)
            self._conversations[key] = conversation = await conversation_in(self._api, course) if course else ""
            if course:
                await self._mirror.write(lambda book: note_course(book, conversation, course.id))
        return self._conversations[key]

    async def _was_sent(self, item: Item, row: Row, body: Row) -> bool:
        try:
            await self._send(item, row, body | {"version": _NO_VERSION})
        except ToolError as error:
            if error.code not in (Code.CONFLICT, Code.NOT_FOUND):
                raise
            return False
        return True

    async def _send(self, item: Item, row: Row, body: Row) -> Row:
        outcome: Row = await self._api.post("/api/question-notebook/practice/questions/{}/review", row["id"], body=body)
        await self._mirror.write(partial(_note_sent, item_id=item.id, outcome=outcome))
        return outcome


async def push_items(mirror: Mirror, operations: Sequence[Operation]) -> None:
    writer = ItemWriter(mirror)
    steps = {"item": writer.push, "review": writer.push_review, "erase_item": writer.erase}
    for operation in operations:
        await steps[operation.kind](operation)
    await writer.finish()


def _stored(book: Book, item_id: int) -> _Stored | None:
    if (item := item_by_id(book, item_id)) is None:
        return None
    return _Stored(item, copy_of(book, item_id), subject_by_id(book, item.subject_id), learner_of(book).author)


async def _row_with_key(api: Api, key: str) -> Row | None:
    """The entry with this key, as a row without its categories and reviews."""
    row: Row | None = await api.get(
        "/api/question-notebook/entries/lookup/by-question", **ORIGIN, question_id=key, missing_ok=True
    )
    return row


def _body_of(review: Review, stored: _Stored, client: str) -> Row:
    assert review.result
    return {
        # DeepTutor takes an id only once.
        "request_id": f"study-{digest(stored.author, review.id, review.at)}",
        "rating": RATINGS[review.result],
        "answer": f"{_IN_WORDS[review.result]}, as {client} reported.",
        "self_report": True,
    }


def _is_for_deeptutor(review: Review, row: Row, *, is_correction: bool) -> bool:
    """Its schedule ignores the time that has passed, so an early success would stretch the interval too far."""
    practice = practice_of(row)
    is_due = (practice["due_at"] or 0) <= time.time()
    lifts_a_miss = practice["last_rating"] == "again" and (is_correction or review.result == "with_help")
    return not review.is_void and (review.result == "missed" or is_due or lifts_a_miss)


def _note_sent(book: Book, item_id: int, outcome: Row) -> None:
    item, copy = item_by_id(book, item_id), copy_of(book, item_id)
    if not (item and copy) or outcome["review_count"] <= copy.reviews:
        return
    is_resolved = copy.is_resolved and outcome["rating"] != "again"
    counted = replace(copy, reviews=outcome["review_count"], lapses=outcome["lapses"], is_resolved=is_resolved)
    ENTRY_COPIES.save(book, counted)
    note_own_review(book, outcome["last_review_at"])
    if item.kind == "question":
        ITEMS.save(book, replace(item, given_due_at=outcome["due_at"]))
