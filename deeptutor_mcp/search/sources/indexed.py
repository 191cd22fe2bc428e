"""Searches a source through our own index of its text.

A match is shown only if DeepTutor has just listed its container, unchanged since it was indexed.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.search.sources.source import READS_AT_ONCE, Audience, Hit, Search, SearchItem
from deeptutor_mcp.state.database import StorageError
from deeptutor_mcp.state.search_index import Piece, SearchIndex

# A search waits this long for the index, which then goes on being built.
BUILD_SECONDS = 20
CANDIDATES = 200
# A long text is indexed in overlapping pieces.
PIECE_CHARS = 20_000
OVERLAP_CHARS = 300
SAVED_AT_ONCE = 50

BEING_BUILT = "The search index is still being built, so some items were not searched. Search again in a minute."
NO_INDEX = "The search index cannot be written; the owner should check the state folder."


@dataclass(frozen=True)
class Container:
    """One row of a source's listing, such as a notebook or a file, and how to read the items in it."""

    id: str
    # Any values that change when the container's text does.
    stamp: object
    read: Callable[[], Awaitable[list[SearchItem]]]
    # False if this caller may not see the container. It stays in the index for other callers.
    is_shown: bool = True

    @property
    def version(self) -> str:
        return json.dumps(self.stamp, sort_keys=True)


def index_of(call: Call) -> SearchIndex:
    return SearchIndex.of(call.runtime.settings.state_dir, call.scope)


async def search_containers(search: Search, listed: Sequence[Container], audience: Audience = Audience.WHOLE) -> None:
    """Bring the index up to date with the containers, and add their matches to the search's hits.

    `listed` is all that the source holds, so anything else is dropped from the index. If the index cannot be used,
    the containers are read directly.
    """
    call = search.call
    shown = {each.id: each for each in listed if each.is_shown}
    try:
        failure_code = await catch_up_in_time(search, partial(_catch_up, call, search.kind, listed))
        stored = await asyncio.to_thread(index_of(call).versions, search.kind)
        current = {name for name, each in shown.items() if stored.get(name) == each.version}
        if current != shown.keys():
            search.add_gap(f"Some items could not be read ({failure_code})." if failure_code else BEING_BUILT)
        hits = await hits_in_index(search, current.__contains__, audience)
        search.hits.extend(hits)
    except StorageError:
        await asyncio.to_thread(index_of(call).discard)
        await search.read_each([*shown.values()], partial(_read_directly, search, audience))


async def catch_up_in_time(search: Search, catch_up: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    """Run `catch_up` as a background job, and return its result. If time runs out, return None and let the job go on.

    A job from an earlier search is waited for, but not reused, because it does not know of later changes.
    """
    call = search.call
    key = ("index", call.scope, search.kind)
    jobs = call.runtime.jobs
    with suppress(TimeoutError):
        async with asyncio.timeout(min(BUILD_SECONDS, call.seconds_left * 2 / 3)):
            earlier = jobs.running(key)
            while earlier:
                await asyncio.wait([earlier])
                earlier = jobs.running(key)
            return await asyncio.shield(jobs.start(key, catch_up))
    return None


async def hits_in_index(
    search: Search, is_current: Callable[[str], bool], audience: Audience = Audience.WHOLE
) -> list[Hit]:
    """The index's matches for the query, the best first. A long item is found once, by its best piece."""

    def is_wanted(container: str, about: str) -> bool:
        item_audience = int(about[0])
        return is_current(container) and bool(item_audience & audience)

    def find() -> list[Hit]:
        hits = []
        for _, piece in index_of(search.call).find(search.kind, search.query.stems, CANDIDATES, is_wanted):
            key, link, metadata, offset = json.loads(piece.about[1:])
            match = search.query.match(piece.text, piece.title)
            if match:
                hits.append(
                    search.hit_for(SearchItem(tuple(key), piece.title, piece.text, link, metadata, offset), match)
                )
        best_by_item: dict[tuple[str, ...], Hit] = {}
        for hit in sorted(hits, key=lambda hit: (-hit.score, hit.item.start)):
            best_by_item.setdefault(hit.item.key, hit)
        return list(best_by_item.values())

    return await asyncio.to_thread(find)


async def has_cut_items(call: Call, kind: str) -> bool:
    """Whether the index holds an item of which only the start could be read."""
    with suppress(StorageError):
        return await asyncio.to_thread(index_of(call).has_any, kind, '"truncated": true')
    return False


def pieces_of(items: Sequence[SearchItem]) -> list[Piece]:
    """The items as pieces for the index. A piece's `about` is the audience's digit, and then JSON."""
    pieces = []
    for item in items:
        text = item.text if item.words is None else item.words
        for offset in range(0, max(1, len(text) - OVERLAP_CHARS), PIECE_CHARS):
            about = f"{item.audience.value}{json.dumps([item.key, item.link, item.metadata, offset])}"
            pieces.append(Piece(about, item.title, text[offset : offset + PIECE_CHARS + OVERLAP_CHARS]))
    return pieces


async def _catch_up(call: Call, kind: str, listed: Sequence[Container]) -> Code | None:
    """Index the containers that have changed, and drop those that are gone. Return the first failure's code."""
    index = index_of(call)
    stored = await asyncio.to_thread(index.versions, kind)
    gone = stored.keys() - {each.id for each in listed}
    if gone:
        await asyncio.to_thread(index.save, kind, (), gone)
    elif not stored:
        await asyncio.to_thread(index.discard_old_ones)
    waiting = (each for each in listed if each.is_shown and stored.get(each.id) != each.version)
    failures: list[Code] = []

    async def work() -> None:
        read: list[tuple[str, str, list[Piece]]] = []
        for container in waiting:
            try:
                read.append((container.id, container.version, pieces_of(await container.read())))
            except ToolError as error:
                failures.append(error.code)
                if error.is_outage:
                    break
            if sum(1 + len(pieces) for _, _, pieces in read) >= SAVED_AT_ONCE:
                await asyncio.to_thread(index.save, kind, read)
                read = []
        if read:
            await asyncio.to_thread(index.save, kind, read)

    await together(*(work() for _ in range(READS_AT_ONCE)))
    return next(iter(failures), None)


async def _read_directly(search: Search, audience: Audience, container: Container) -> None:
    for item in await container.read():
        if item.audience & audience:
            await search.consider(item)
