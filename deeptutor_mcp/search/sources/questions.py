"""Searches and reads the Question Bank.

DeepTutor's listing does not show whether a question has changed, so our index can be out of date. It only proposes
matches, and each is read from DeepTutor before it is shown.
"""

import asyncio
import itertools
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.publish.entry_format import is_study_entry, study_item_in
from deeptutor_mcp.search.sources.indexed import (
    BEING_BUILT,
    NO_INDEX,
    catch_up_in_time,
    hits_in_index,
    index_of,
    pieces_of,
)
from deeptutor_mcp.search.sources.source import Audience, Search, SearchItem, labelled, link
from deeptutor_mcp.state.database import StorageError
from deeptutor_mcp.study.model import Mistake
from deeptutor_mcp.upstream.api import PAGE, if_found
from deeptutor_mcp.upstream.verbatim import as_written

KIND = "question"
# How many questions are read for one search term. A search shows no more than this.
PER_TERM = 20
# After this long all questions are read again, in case one was reworded elsewhere.
TRUST_SECONDS = 24 * 3600
# A question's version in the index. `mark_reworded` empties the version.
_UP_TO_DATE = "read"
# The id of one extra row in the index, whose version is the time at which all questions were last read.
_LAST_FULL_READ = "all"

Row = dict[str, Any]


async def search_in(search: Search) -> None:
    """Add the matching questions to the search's hits. Both our index and DeepTutor's own search propose matches."""
    call = search.call
    # To find what was reworded since indexing, DeepTutor is also asked for the whole query and its longest term.
    whole_query, *terms = search.query.substrings
    substrings = [whole_query]
    if terms:
        substrings.append(max(terms, key=len))
    try:
        has_finished = await catch_up_in_time(search, partial(_catch_up, call))
        if not has_finished:
            search.add_gap(BEING_BUILT)
        proposed_ids = [hit.item.key[0] for hit in await hits_in_index(search, is_current=lambda _: True)]
    except StorageError:
        await asyncio.to_thread(index_of(call).discard)
        search.add_gap(NO_INDEX)
        substrings = [whole_query, *terms]
        proposed_ids = []
    listings = await together(*(_page(call, search=each, limit=PER_TERM) for each in substrings))
    rows_by_id = {str(row["id"]): row for listing in listings for row in listing["items"]}
    # Only the index's best proposals are fetched. The others are just counted.
    ids_to_fetch = [each for each in proposed_ids[:PER_TERM] if each not in rows_by_id]
    fetched = await together(*(_entry(call, each) for each in ids_to_fetch))
    rows_by_id.update(zip(ids_to_fetch, fetched, strict=True))
    for row in filter(None, rows_by_id.values()):
        await search.consider(_item(row))
    search.unread_matches = sum(each not in rows_by_id for each in proposed_ids)


async def fetch(call: Call, _: Audience, entry_id: str) -> SearchItem:
    return _item(await call.api.get("/api/question-notebook/entries/{}", entry_id))


async def mark_reworded(call: Call, entry_id: int | str) -> None:
    """Have the next search read a question again."""
    with suppress(StorageError):
        await asyncio.to_thread(index_of(call).outdate, KIND, str(entry_id))


async def _catch_up(call: Call) -> bool:
    """Bring the index up to date. Return True, by which a search tells that this has finished in time.

    Usually only new and reworded questions are read. All are read if the last full read is old, or if our count differs
    from DeepTutor's, which means that some were deleted.
    """
    stored = await asyncio.to_thread(index_of(call).versions, KIND)
    is_trusted = abs(time.time() - float(stored.pop(_LAST_FULL_READ, 0))) < TRUST_SECONDS
    known = set(stored)
    if is_trusted:
        offset = 0
        # The newest questions come first. Usually few are new, so the first page is a short one.
        for limit in itertools.chain([PER_TERM], itertools.repeat(PAGE)):
            listing = await _page(call, limit=limit, offset=offset)
            new = [row for row in listing["items"] if str(row["id"]) not in known]
            await _save(call, new)
            known |= {str(row["id"]) for row in new}
            if len(new) < limit:
                break
            offset += limit
        if len(known) == listing["total"]:
            reworded_ids = [each for each, version in stored.items() if not version]
            reworded = await together(*(_entry(call, each) for each in reworded_ids))
            await _save(call, list(filter(None, reworded)))
            return True
    seen: set[str] = set()
    for offset in itertools.count(0, PAGE):
        rows = (await _page(call, limit=PAGE, offset=offset, sort="oldest"))["items"]
        await _save(call, rows)
        seen |= {str(row["id"]) for row in rows}
        if len(rows) < PAGE:
            break
    await asyncio.to_thread(index_of(call).save, KIND, [(_LAST_FULL_READ, str(time.time()), [])], gone=known - seen)
    return True


async def _save(call: Call, rows: Collection[Row]) -> None:
    """Store the questions' text in the index. Each question is a "container", the unit that the index replaces."""
    if rows:
        containers = [(str(row["id"]), _UP_TO_DATE, pieces_of([_item(row)])) for row in rows]
        await asyncio.to_thread(index_of(call).save, KIND, containers)


async def _page(call: Call, **query: object) -> Any:
    return await call.api.get("/api/question-notebook/entries", **query)


async def _entry(call: Call, entry_id: str) -> Any:
    return await if_found(call.api.get("/api/question-notebook/entries/{}", entry_id))


def _item(entry: Row) -> SearchItem:
    """The entry as a search item. A card or mistake of ours is matched without the fixed wording that we add."""
    question = as_written(entry["question"])

    def text_with(explanation: str) -> str:
        details = labelled(
            options="; ".join(f"{letter}. {text}" for letter, text in entry["options"].items()),
            learner_answered=entry["user_answer"],
            correct_answer=entry["correct_answer"],
            explanation=explanation,
        )
        return f"{question}\n\n{details}".strip()

    return SearchItem(
        key=(str(entry["id"]),),
        title=question,
        text=text_with(entry["explanation"]),
        link=link("/learning/practice?question={}", entry["id"]),
        metadata={"entry_id": str(entry["id"]), "result": entry["result"]},
        words=text_with(_own_words(entry)) if is_study_entry(entry) else None,
    )


def _own_words(row: Row) -> str:
    """The explanation, misconception and tags of a card or mistake, without the fixed wording that we add."""
    item = study_item_in(row)
    label = item.misconception if isinstance(item, Mistake) else ""
    return " ".join(filter(None, (item.explanation, label, *item.tags)))
