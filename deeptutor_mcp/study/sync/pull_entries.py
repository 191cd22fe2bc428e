"""Takes rows of the Question Bank into the ledger."""

import time
import zlib
from collections.abc import Iterable
from dataclasses import replace

from deeptutor_mcp.material.decks.cards import identity_of
from deeptutor_mcp.study.days import Calendar
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.ledger.copies import ENTRY_COPIES, EntryCopy, category_for, copy_of
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import ITEMS, add_review, cards_like, give_number
from deeptutor_mcp.study.ledger.learners import learner_of
from deeptutor_mcp.study.ledger.outbox import OPERATIONS, enqueue, item_target, lane_for, operations_on
from deeptutor_mcp.study.model import Item, Result, Review, Schedule, is_unaided
from deeptutor_mcp.study.sync.categories import deck_purpose, note_label_category
from deeptutor_mcp.study.sync.earlier_entries import earlier_item, without_marker
from deeptutor_mcp.study.sync.entry_format import Entry, Row, key_of_row, practice_of, read_entry
from deeptutor_mcp.study.sync.pull_sittings import pulled_subject, sitting_of_item
from deeptutor_mcp.study.sync.resending import resend_everything

# Of the reviews that were made in DeepTutor's app between two pulls.
MAX_UNSEEN_REVIEWS = 50
# What another installation, or a tool that writes the row itself, can change.
_EDITABLE = (
    "subject_id", "front", "back", "note", "options", "tags", "is_suspended", "is_moved_on", "was_answered_wrongly",
    "learner_answer", "misconception", "corrected", "hints_used", "path_id", "point_id", "session",
)  # fmt: skip


def changed_rows(book: Book, rows: Iterable[Row]) -> list[Row]:
    query = "SELECT 1 FROM entry_copies WHERE learner = :learner AND entry_id = :id AND digest = :digest"
    return [row for row in rows if not book.value(query, id=row["id"], digest=digest(row))]


class EntryReader:
    """Works within one transaction."""

    def __init__(self, book: Book) -> None:
        self._book, self._learner, self._now = book, learner_of(book), time.time()
        self._calendar = Calendar.parse(self._learner.calendar)

    def take(self, row: Row, *, are_reviews_settled: bool = False) -> bool:
        """Whether it held any news.

        With `are_reviews_settled`, no review that we sent can be among those that the ledger has not counted.
        """
        book, key = self._book, key_of_row(row)
        waiting = operations_on(book, item_target(key))
        kinds = {operation.kind for operation in waiting}
        if "erase_item" in kinds:
            return False
        entry = self._read(row)
        item = ITEMS.first(book, "key = :key", key=key) or self._undelivered_twin(entry.item)
        before = item and self._state_of(item)
        self._notice_reused_id(row, item)
        if item is None:
            item, copy = self._add(entry, row)
        else:
            copy = self._update(item, entry, row, is_edited_here="item" in kinds, is_waiting=bool(waiting))
        is_review_waiting = any(each.kind == "review" and not each.has_failed for each in waiting)
        if item.kind == "question" and (are_reviews_settled or not is_review_waiting):
            item.given_due_at = entry.item.given_due_at
        if are_reviews_settled or not is_review_waiting:
            self._take_reviews(item, copy, row)
        # A row that was not taken in whole must be read again.
        self._save(item, copy, entry, row, row_digest="" if waiting else digest(row))
        return self._state_of(item) != before

    def take_own_write(self, item: Item, row: Row) -> None:
        """Note how an upsert of ours has left the row."""
        copy = copy_of(self._book, item.id)
        if copy is None or copy.entry_id != row["id"]:
            highest = self._book.value("SELECT max(entry_id) FROM entry_copies WHERE learner = :learner")
            if row["id"] <= (highest or 0):
                # DeepTutor never gives an id twice, so its data has gone back or is new.
                resend_everything(self._book)
            copy = EntryCopy(item.id, row["id"])
        self._save(item, copy, self._read(row), row, row_digest="")

    def _state_of(self, item: Item) -> tuple[object, ...]:
        copy = copy_of(self._book, item.id)
        return replace(item), copy and (copy.is_in_focus, copy.conversation_id)

    def _read(self, row: Row) -> Entry:
        entry = read_entry(row)
        item = entry.item if entry.hidden else earlier_item(row, self._calendar)
        if item.subject_id:
            item.subject_id = pulled_subject(self._book, item.subject_id, row["material_title"], item.made_at).id
        return replace(entry, item=item)

    def _add(self, entry: Entry, row: Row) -> tuple[Item, EntryCopy]:
        item = replace(entry.item, schedule=Schedule())
        item.sitting_id = sitting_of_item(self._book, item)
        ITEMS.save(self._book, item)
        return item, self._first_copy(item, entry, row)

    def _first_copy(self, item: Item, entry: Entry, row: Row) -> EntryCopy:
        practice = practice_of(row)
        copy = EntryCopy(item.id, row["id"], reviews=practice["review_count"], lapses=practice["lapses"])
        self._take_schedule(item, copy, entry)
        has_markers = item.kind != "question" or without_marker(row["ai_judgment"]) != row["ai_judgment"]
        if has_markers and entry.hidden is None:
            enqueue(
                self._book,
                "item",
                item_target(item.key),
                lane_for(self._learner.bank_size),
                item=item.id,
                is_upgrade=True,
            )
        return copy

    def _update(self, item: Item, entry: Entry, row: Row, *, is_edited_here: bool, is_waiting: bool) -> EntryCopy:
        copy, hidden = copy_of(self._book, item.id), entry.hidden
        is_own_write = hidden is not None and hidden.author == self._learner.author
        if item.deleted_at is not None and not is_edited_here:
            item.deleted_at = None
        if copy is None:
            return EntryCopy(item.id, row["id"]) if is_own_write and is_waiting else self._first_copy(item, entry, row)
        version, practice = hidden.version if hidden else 0, practice_of(row)
        if copy.entry_id != row["id"] or (version < copy.version and item.kind != "question"):
            # It comes from an older copy of DeepTutor's data, or was sent again.
            copy.reviews, copy.lapses = practice["review_count"], practice["lapses"]
            if version < copy.version and item.kind != "question":
                resend_everything(self._book)
            return copy
        # A write of ours whose reply was lost is no news.
        if not (is_own_write and is_waiting and version > copy.version):
            for name, seen, there in zip(_EDITABLE, copy.field_hashes, _hashes_of(entry.item), strict=True):
                if there != seen:
                    setattr(item, name, getattr(entry.item, name))
                    item.note_change(name, self._now)
            if version > copy.version:
                self._take_schedule(item, copy, entry)
        if bool(row["resolved"]) != copy.is_resolved:
            item.is_marked_resolved = bool(row["resolved"])
        return copy

    def _take_schedule(self, item: Item, copy: EntryCopy, entry: Entry) -> None:
        """Of reviews that were made elsewhere, only the outcome is known."""
        if entry.hidden:
            copy.reviews, copy.lapses = entry.hidden.reviews, entry.hidden.lapses
        schedule = entry.item.schedule
        if schedule not in (item.schedule, Schedule()):
            review = Review(
                item.id, schedule.last_result, entry.item.used_at, str(self._calendar), "snapshot", schedule
            )
            add_review(self._book, item, review, self._now)

    def _take_reviews(self, item: Item, copy: EntryCopy, row: Row) -> None:
        """DeepTutor shows only the last review, and counts. Any before it are dated with it."""
        practice = practice_of(row)
        if (unseen := practice["review_count"] - copy.reviews) <= 0:
            return
        last = _last_result(practice, copy)
        misses = min(unseen - 1, max(0, practice["lapses"] - copy.lapses - (last == "missed")))
        missed: list[Result] = ["missed"] * min(misses, MAX_UNSEEN_REVIEWS)
        known: list[Result] = ["free"] * min(unseen - 1 - misses, MAX_UNSEEN_REVIEWS)
        for result in (*(missed + known if is_unaided(last) else known + missed), last):
            review = Review(item.id, result, practice["last_review_at"], str(self._calendar), "deeptutor")
            add_review(self._book, item, review, self._now)
        copy.reviews, copy.lapses = practice["review_count"], practice["lapses"]

    def _save(self, item: Item, copy: EntryCopy, entry: Entry, row: Row, row_digest: str) -> None:
        book, categories = self._book, row.get("categories") or ()
        give_number(book, item, row["id"])
        ITEMS.save(book, item)
        focus = category_for(book, deck_purpose(item.subject_id, "focus"))
        copy.entry_id, copy.digest, copy.field_hashes = row["id"], row_digest, _hashes_of(entry.item)
        copy.version, copy.is_resolved = entry.hidden.version if entry.hidden else 0, bool(row["resolved"])
        copy.is_in_focus = any(focus and each["id"] == focus.category_id for each in categories)
        copy.was_worked_on = bool(without_marker(row["ai_judgment"])) or any(
            map(row.get, ("bookmarked", "followup_session_id", "user_answer_images"))
        )
        copy.conversation_id = row["session_id"] or ""
        ENTRY_COPIES.save(book, copy)
        note_label_category(book, entry.item.misconception, categories)

    def _notice_reused_id(self, row: Row, item: Item | None) -> None:
        if ENTRY_COPIES.first(
            self._book, "entry_id = :id AND item_id != :own", id=row["id"], own=item.id if item else 0
        ):
            resend_everything(self._book)

    def _undelivered_twin(self, pulled: Item) -> Item | None:
        """A card that was added before the first pull had come to it. From now on the two are one."""
        if self._learner.is_pulled or pulled.kind != "card":
            return None
        book, identity = self._book, identity_of(pulled.front, pulled.back)
        for card in cards_like(book, pulled.subject_id, pulled.front):
            if card.number is None and card.deleted_at is None and identity_of(card.front, card.back) == identity:
                for operation in operations_on(book, item_target(card.key)):
                    OPERATIONS.save(book, replace(operation, target=item_target(pulled.key)))
                pulled = replace(pulled, sitting_id=sitting_of_item(book, pulled))
                return replace(pulled, id=card.id, local_id=card.local_id, schedule=card.schedule, used_at=card.used_at)
        return None


def _hashes_of(item: Item) -> list[int]:
    return [zlib.crc32(ascii(getattr(item, name)).encode()) for name in _EDITABLE]


def _last_result(practice: Row, copy: EntryCopy) -> Result:
    """The counts come before `last_rating`, which is an older review's if DeepTutor's clock has stepped back."""
    if practice["streak"]:
        return "easy" if practice["last_rating"] == "easy" else "free"
    return "missed" if practice["lapses"] > copy.lapses and practice["last_rating"] != "hard" else "with_help"
