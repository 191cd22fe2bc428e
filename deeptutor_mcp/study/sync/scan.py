"""Reads the whole Question Bank, and tells what was deleted there from what DeepTutor has lost."""

import itertools
import time
from collections.abc import Sequence
from functools import partial

from deeptutor_mcp.study.ledger.copies import CATEGORY_COPIES, ENTRY_COPIES
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import ITEMS
from deeptutor_mcp.study.ledger.learners import Learner, change_learner
from deeptutor_mcp.study.ledger.outbox import item_target, operations_on
from deeptutor_mcp.study.model import Item
from deeptutor_mcp.study.sync import signs
from deeptutor_mcp.study.sync.categories import list_categories
from deeptutor_mcp.study.sync.entry_format import Row, key_of_row
from deeptutor_mcp.study.sync.mirror import Mirror
from deeptutor_mcp.study.sync.pull_entries import EntryReader, changed_rows
from deeptutor_mcp.study.sync.resending import resend_everything
from deeptutor_mcp.upstream.api import PAGE, if_found

# If more than this many entries are gone, and none is left, nobody deleted them one by one.
FEW = 10


async def scan(mirror: Mirror, learner: Learner) -> bool:
    """Whether anything had changed. A first scan that was cut off goes on where it stopped."""
    began = time.monotonic()
    counts = {} if learner.has_small_bank else await signs.counts_in_deeptutor(mirror.api)
    known = await mirror.read(_keys_by_entry)
    start = 0 if learner.is_pulled or learner.has_small_bank else max(0, len(known) - PAGE)
    seen: set[str] = set()
    totals, has_changed = set(), False
    for offset in itertools.count(start, PAGE):
        # The lock is given up between pages, for deliveries.
        async with mirror.locked():
            page = await mirror.api.get("/api/question-notebook/entries", sort="oldest", limit=PAGE, offset=offset)
            has_changed |= await _take_page(mirror, page)
        seen.update(map(key_of_row, page["items"]))
        totals.add(page["total"])
        if offset + PAGE >= page["total"] or not page["items"]:
            break
    counts = {"entries": page["total"]} | counts
    unknown = (await mirror.read(lambda book: signs.beyond_the_ledger(book, {"entries": page["total"]})))["entries"]
    # Rows that shifted between two pages may have been passed over.
    if not learner.is_pulled and unknown > 0 and (start or len(totals) > 1):
        await mirror.write(lambda book: change_learner(book, bank_size=0))
        return await scan(mirror, await mirror.learner())
    missing = {entry_id: key for entry_id, key in known.items() if key not in seen}
    # DeepTutor does not list the entries of a chat in its recycle bin, so some may be missing for good.
    if missing and not start and (has_changed or unknown != learner.signs.get("entries")):
        has_changed |= await _settle_missing(mirror, missing, is_any_left=len(missing) < len(known))
    if not learner.has_small_bank or unknown != learner.signs.get("entries"):
        ending = {"scanned_at": time.time(), "scan_seconds": time.monotonic() - began}
        await mirror.write(lambda book: change_learner(book, signs=signs.beyond_the_ledger(book, counts), **ending))
    return has_changed


async def take_entry(mirror: Mirror, entry_id: int | str) -> Row | None:
    """Read one entry into the ledger. Hold the lock for this."""
    row: Row | None = await if_found(mirror.api.get("/api/question-notebook/entries/{}", entry_id))
    if row:
        await _take_rows(mirror, [row])
    return row


def take_deletion(book: Book, item: Item) -> None:
    """One that waits to be sent is made again instead."""
    if item.kind == "question":
        ITEMS.delete(book, "id = :id", id=item.id)
        return
    ENTRY_COPIES.delete(book, "item_id = :id", id=item.id)
    waiting = operations_on(book, item_target(item.key))
    if not any(each.kind == "item" and not each.details.get("is_upgrade") for each in waiting):
        item.deleted_at = item.deleted_at or time.time()
        ITEMS.save(book, item)


async def _take_page(mirror: Mirror, page: Row) -> bool:
    if (await mirror.learner()).bank_size != page["total"]:
        await mirror.write(lambda book: change_learner(book, bank_size=page["total"]))
    return await _take_rows(mirror, page["items"])


async def _take_rows(mirror: Mirror, rows: Sequence[Row]) -> bool:
    def take(book: Book) -> bool:
        reader = EntryReader(book)
        news = [reader.take(row) for row in changed]
        return any(news)

    changed = await mirror.read(lambda book: changed_rows(book, rows))
    return bool(changed) and await mirror.write(take)


async def _settle_missing(mirror: Mirror, missing: dict[int, str], *, is_any_left: bool) -> bool:
    """`missing` has the key that each entry had. Whether any is really gone."""
    if not is_any_left and (len(missing) > FEW or not await _has_our_categories(mirror)):
        await mirror.write(resend_everything)
    has_changed = False
    for entry_id, key in missing.items():
        async with mirror.locked():
            row = await if_found(mirror.api.get("/api/question-notebook/entries/{}", entry_id))
            if row is None or key_of_row(row) != key:
                await mirror.write(partial(_take_deletion_of, entry_id=entry_id, key=key))
                has_changed = True
    return has_changed


def _take_deletion_of(book: Book, entry_id: int, key: str) -> None:
    """Delete the item here too, unless it was sent again meanwhile and has another id."""
    item = ITEMS.first(book, "key = :key", key=key)
    if item and ENTRY_COPIES.first(book, "item_id = :item AND entry_id = :id", item=item.id, id=entry_id):
        take_deletion(book, item)


async def _has_our_categories(mirror: Mirror) -> bool:
    listed = {(each.id, each.name) for each in await list_categories(mirror.api)}
    return any((each.category_id, each.name) in listed for each in await mirror.read(CATEGORY_COPIES.where))


def _keys_by_entry(book: Book) -> dict[int, str]:
    query = "SELECT entry_id, key FROM entry_copies JOIN items ON id = item_id WHERE entry_copies.learner = :learner"
    return dict(book.run(query).fetchall())
