"""Notices what the learner did in DeepTutor's app. No route lists changes, so counts say when to look, and where.

A look is one check for changes. A material is DeepTutor's group of Question Bank entries: a subject's cards are one,
and its mistakes another. The stamp is a number that we keep in DeepTutor, to notice when it was restored from a backup.
An entry that was seen under a stamp is confirmed: if it goes missing without a restore, it was deleted.
"""

import math
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.publish import stamp
from deeptutor_mcp.publish.app_changes import (
    copy_for,
    question_for,
    send_item_again,
    take_changes_to_entry,
    unknown_entries_among,
)
from deeptutor_mcp.publish.categories import Category, list_categories
from deeptutor_mcp.publish.destination import Destination
from deeptutor_mcp.publish.entry_format import (
    Row,
    entry_by_id,
    entry_pages,
    is_study_entry,
    is_study_material,
    item_id_of,
    practice_of,
    study_item_in,
)
from deeptutor_mcp.publish.transcripts import list_conversations
from deeptutor_mcp.study.ledger import copies, items
from deeptutor_mcp.study.ledger.changes import has_change
from deeptutor_mcp.study.ledger.copies import COPY_STATE, CopyState, EntryCopy, EntryCounts
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.model import BankQuestion, Item
from deeptutor_mcp.upstream.api import Api, if_offered

# In place of a material's id, this stands for all of DeepTutor's own questions.
OWN_QUESTIONS = ""
# The sources that our entries never have. Listing these first spares reading through a large deck.
_OTHER_SOURCES = ("deep_question", "mastery_path", "immersive_reading", "book", "partner_chat")
# DeepTutor counts reviews over a week or a quarter. The first look takes the quarter, in case we were off for long.
WEEK = 7
QUARTER = 90
REREAD_COURSES_SECONDS = 60


@dataclass(frozen=True)
class Counts:
    """Three cheap answers from DeepTutor. If none has changed, the app has nothing new for the ledger."""

    categories: list[Category]
    totals: Row
    # For each day, how many questions, mistakes and reviews it had.
    days: list[Row]

    @property
    def reviews_by_day(self) -> dict[str, int]:
        return {day["date"]: day["reviews"] for day in self.days}


class Watcher:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._last_counts: Counts | None = None
        self._courses_read_at = -math.inf

    async def look(self, *, is_for_a_call: bool) -> None:
        """Take in what has changed. `is_for_a_call` means that a tool call is waiting for the result."""
        destination = self._destination
        state = await destination.read(copies.copy_state)
        await stamp.require_the_same_deeptutor(destination, state)
        counts = await _counts_in(destination.api, WEEK if self._last_counts else QUARTER)
        await stamp.check_stamps(destination, state, counts.categories)
        has_changed = state.must_read_all or counts != self._last_counts
        if has_changed:
            await _Look(destination, state, counts).run()
            self._last_counts = Counts(counts.categories, counts.totals, counts.days[-WEEK:])
        if has_changed or is_for_a_call:
            await self._look_up_courses(is_for_a_call=is_for_a_call)

    async def _look_up_courses(self, *, is_for_a_call: bool) -> None:
        """Save the course of each conversation that entries are tied to. The learner can move one to another course."""
        known = await self._destination.read(copies.courses_by_conversation)
        is_stale = is_for_a_call and time.monotonic() - self._courses_read_at > REREAD_COURSES_SECONDS
        if not (None in known.values() or (known and is_stale)):
            return
        self._courses_read_at = time.monotonic()
        conversations = await if_offered(list_conversations(self._destination.api)) or []
        courses = {each["id"]: each["preferences"].get("course_id") or "" for each in conversations}
        current = {conversation_id: courses.get(conversation_id, "") for conversation_id in known}
        if current != known:
            await self._destination.write(copies.save_conversation_courses, current)


class _Look:
    """Reads every material whose counts have changed, and then other materials until all new reviews are found."""

    def __init__(self, destination: Destination, state: CopyState, counts: Counts) -> None:
        self._destination = destination
        self._api = destination.api
        self._state = state
        self._counts = counts
        self._in_deeptutor: dict[str, EntryCounts] = {}
        # What the entries have shown so far. An item is known by its position.
        self._found_items: set[int] = set()
        self._missing: list[EntryCopy] = []
        self._with_unknown_entries: set[str] = set()
        self._new_reviews = 0

    async def run(self) -> None:
        if self._state.must_read_all:
            await self._set_a_stamp_to_confirm_under()
        self._in_deeptutor = await self._counts_by_material()
        in_ledger = await self._destination.read(copies.entry_counts_by_material)
        # The smallest come first, since the search for reviews ends as soon as it has found them all.
        materials = sorted({*self._in_deeptutor, *in_ledger}, key=self._size_of)
        surplus = _surplus(self._in_deeptutor, in_ledger)
        changed = [each for each in materials if surplus.get(each) != self._state.surplus.get(each)]
        if self._state.must_read_all:
            changed = list(materials)
        if OWN_QUESTIONS not in changed and await self._has_a_new_question():
            changed.append(OWN_QUESTIONS)
        for material_id in changed:
            await self._read_whole(material_id)
        for material_id in materials:
            if material_id not in changed and self._unseen_reviews() > 0:
                await self._seek_reviews_in(material_id)
        if self._missing or self._state.must_read_all:
            # An entry's absence proves a deletion only if DeepTutor was not restored while it was being read.
            await stamp.check_stamps(self._destination, self._state, await list_categories(self._api))
        await self._destination.write(self._save, changed)

    async def _set_a_stamp_to_confirm_under(self) -> None:
        """Give DeepTutor a new stamp, so that the entries which this look finds can count as confirmed."""

        def save(ledger: Transaction) -> CopyState:
            state = copies.copy_state(ledger)
            state.stamp = state.next_stamp
            return COPY_STATE.save(ledger, state)

        # A learner who has only read gets no stamp in DeepTutor.
        if await self._destination.ledger.read(copies.DELIVERIES.first):
            state = await self._destination.write(stamp.choose_next_stamp)
            await stamp.set_next_stamp(self._api, state, self._counts.categories)
            self._state = await self._destination.write(save)

    async def _counts_by_material(self) -> dict[str, EntryCounts]:
        counts = {
            row["material_id"]: EntryCounts(row["entry_count"], row["unresolved_count"])
            for row in await self._api.get("/api/question-notebook/materials")
            if is_study_material(row["material_id"])
        }
        total = self._counts.totals["total"] - sum(each.total for each in counts.values())
        unresolved = self._counts.totals["unresolved"] - sum(each.unresolved for each in counts.values())
        return counts | {OWN_QUESTIONS: EntryCounts(total, unresolved)}

    def _size_of(self, material_id: str) -> int:
        return self._in_deeptutor.get(material_id, EntryCounts()).total

    async def _has_a_new_question(self) -> bool:
        """Whether the newest entry is a question that the ledger lacks. Counts miss one added and another deleted."""
        if not self._in_deeptutor[OWN_QUESTIONS].total:
            return False
        newest = (await self._api.get("/api/question-notebook/entries", limit=1))["items"]
        if not newest or is_study_entry(newest[0]):
            return False
        return await self._destination.read(items.item_with_entry, newest[0]["id"]) is None

    async def _read_whole(self, material_id: str) -> None:
        """Take in every entry of the material, and note the ledger's entries that DeepTutor no longer has."""
        async for rows in self._pages_of(material_id):
            await self._destination.write(self._take, rows)
        for copy in await self._destination.read(copies.copies_in_material, material_id):
            if copy.item_position in self._found_items or copy.entry_id is None:
                continue
            # A listing leaves out the entries of a chat in the recycle bin, and rows can shift between its pages.
            row = await entry_by_id(self._api, copy.entry_id)
            if row:
                await self._destination.write(self._take, [row])
            if copy.item_position not in self._found_items:
                self._missing.append(copy)

    async def _seek_reviews_in(self, material_id: str) -> None:
        async for rows in self._pages_of(material_id):
            await self._destination.write(self._take, rows)
            if self._unseen_reviews() <= 0:
                return

    def _unseen_reviews(self) -> int:
        """At most how many reviews are still to be found. Deleting an entry lowers the count, and can hide some."""
        known = self._state.reviews_by_day
        more = sum(max(0, count - known.get(day, 0)) for day, count in self._counts.reviews_by_day.items())
        return more + sum(copy.reviews for copy in self._missing) - self._new_reviews

    def _take(self, ledger: Transaction, rows: list[Row]) -> None:
        """Take in what was done to these entries. A look that reads all also has our reworded entries sent again."""
        without_an_item = []
        for row in rows:
            item = items.item_by_id(ledger, item_id_of(row)) if is_study_entry(row) else question_for(ledger, row)
            if item is None:
                without_an_item.append(row)
                continue
            self._found_items.add(item.position)
            # An item that waits to be sent is read by its delivery, which can tell our own reviews from the app's.
            if item.deleted_at is not None or has_change(ledger, "item", item.position):
                continue
            copy = copy_for(item, copies.ENTRY_COPIES.get(ledger, item.position), row)
            self._new_reviews += max(0, practice_of(row).review_count - copy.reviews)
            take_changes_to_entry(ledger, copy, row)
            if self._state.must_read_all and is_study_entry(row) and _words_of(study_item_in(row)) != _words_of(item):
                _send_again_unless_adopted(ledger, item)
        self._with_unknown_entries.update(row["material_id"] for row in unknown_entries_among(ledger, without_an_item))

    async def _pages_of(self, material_id: str) -> AsyncIterator[list[Row]]:
        """Yield the material's entries in pages. Ours come oldest first, as DeepTutor's queue asks those first."""
        total = self._size_of(material_id)
        if material_id != OWN_QUESTIONS:
            if total:
                async for rows in entry_pages(self._api, source="import", material_id=material_id, sort="oldest"):
                    yield rows
            return
        found: set[int] = set()
        for source in (*_OTHER_SOURCES, None):
            if len(found) >= total:
                return
            async for rows in entry_pages(self._api, source=source, sort="recent"):
                questions = [row for row in reversed(rows) if not (is_study_entry(row) or row["id"] in found)]
                found.update(row["id"] for row in questions)
                yield questions
                if len(found) >= total:
                    return

    def _save(self, ledger: Transaction, read_whole: list[str]) -> None:
        state = copies.copy_state(ledger)
        if state.author != self._state.author:
            # The ledger was lost or replaced during this look.
            return
        for copy in self._missing:
            _take_missing_entry(ledger, state, copy.item_position)
        if state.must_read_all:
            copies.confirm_entries(ledger, self._found_items, state.stamp)
        state.unknown_entries = state.unknown_entries.difference(read_whole) | self._with_unknown_entries
        state.must_read_all = False
        state.surplus = _surplus(self._in_deeptutor, copies.entry_counts_by_material(ledger))
        reviews_by_day = sorted((state.reviews_by_day | self._counts.reviews_by_day).items())
        state.reviews_by_day = dict([(day, count) for day, count in reviews_by_day if count][-2 * QUARTER :])
        if state != self._state:
            COPY_STATE.save(ledger, state)


def _take_missing_entry(ledger: Transaction, state: CopyState, position: int) -> None:
    """Handle an entry that DeepTutor lacks: bin its item if the learner deleted the entry, or else send it again."""
    item = items.ITEMS.get(ledger, position)
    if isinstance(item, BankQuestion):
        items.erase_item(ledger, item)
        return
    if item is None or has_change(ledger, "item", position):
        return
    copies.save_entry_as_gone(ledger, position)
    delivery = copies.DELIVERIES.get(ledger, "item", position)
    if state.is_shared(time.time()):
        # The other installation may have deleted the entry, and it has no say in this ledger.
        _send_again_unless_adopted(ledger, item)
    elif delivery is None or delivery.stamp is None:
        # DeepTutor was never confirmed to have the entry, so its absence proves no deletion.
        send_item_again(ledger, item)
    elif item.deleted_at is None:
        items.delete_item(ledger, item, time.time())


def _send_again_unless_adopted(ledger: Transaction, item: Item) -> None:
    """Have the item sent again, unless its entry is adopted, which means that another ledger wrote it."""
    if not copies.is_adopted(ledger, "item", item.position):
        send_item_again(ledger, item)


def _words_of(item: Item) -> tuple[object, ...]:
    return item.subject_id, item.front, item.back, item.explanation, item.tags, item.is_suspended


async def _counts_in(api: Api, days: int) -> Counts:
    categories, totals, analytics = await together(
        list_categories(api),
        api.get("/api/question-notebook/stats"),
        api.get("/api/question-notebook/practice/analytics", days=days, timezone="UTC"),
    )
    return Counts(categories, totals, analytics["daily"])


def _surplus(in_deeptutor: dict[str, EntryCounts], in_ledger: dict[str, EntryCounts]) -> dict[str, EntryCounts]:
    """DeepTutor's counts minus the ledger's, for each material where they differ. A delivery changes both alike."""
    surplus = {}
    for material_id in {*in_deeptutor, *in_ledger}:
        theirs = in_deeptutor.get(material_id, EntryCounts())
        ours = in_ledger.get(material_id, EntryCounts())
        if theirs != ours:
            surplus[material_id] = EntryCounts(theirs.total - ours.total, theirs.unresolved - ours.unresolved)
    return surplus
