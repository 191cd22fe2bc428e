"""What a source of search results is, and one search of it.

A gap is a reason why part of a source was not searched.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.text.query import Query, TextMatch
from deeptutor_mcp.text.spacing import one_line

Row = TypeVar("Row")

# How many notebooks, files or the like one search reads directly from one source.
MAX_READS = 300
READS_AT_ONCE = 3
LARGE_TEXT_CHARS = 200_000
# A caller that has this tool, but not a source's own tool, is shown only the source's study items: what study tools
# have saved, and what is attached to a course.
STUDY_TOOL = "get_study_history"


class Audience(IntFlag):
    """Who is shown an item."""

    NOBODY = 0
    # Callers who may read the whole source.
    WHOLE = 1
    # Callers who may read only study items.
    STUDY = 2
    BOTH = 3


@dataclass(frozen=True)
class SearchItem:
    # What `Source.fetch` needs to find the item again.
    key: tuple[str, ...]
    title: str
    text: str
    # The item's path in DeepTutor's web app.
    link: str
    metadata: dict[str, Any] = field(default_factory=dict)
    # Where a fetch begins in the whole text. For a piece from the index, that is where the piece begins.
    start: int = 0
    # The text to search and quote in place of `text`. It lacks the fixed wording that we add to what we store.
    words: str | None = None
    audience: Audience = Audience.WHOLE


@dataclass(frozen=True)
class Hit:
    kind: str
    # The item's `text` is an excerpt, and its `start` is the match's offset in the whole text.
    item: SearchItem
    score: float
    # The share of the query's words that the hit has. 0 for a passage that was found by its meaning alone.
    share: float = 1


class Source(NamedTuple):
    kind: str
    # A caller who may use this tool may read the whole source.
    tool: str
    search: Callable[["Search"], Awaitable[None]]
    # Takes the call, the caller's audience, and the parts of an item's key.
    fetch: Callable[..., Awaitable[SearchItem]]
    has_study_items: bool = False

    def audience_of(self, call: Call) -> Audience:
        """How much of this source the caller may read."""
        if call.may_use(self.tool):
            return Audience.WHOLE
        return Audience.STUDY if self.has_study_items and call.may_use(STUDY_TOOL) else Audience.NOBODY


class Search:
    """One search of one source. Its hits so far count even if it fails or runs out of time."""

    def __init__(self, call: Call, source: Source, query: Query, excerpt_chars: int) -> None:
        self.call = call
        self.kind = source.kind
        self.audience = source.audience_of(call)
        self.query = query
        self._excerpt_chars = excerpt_chars
        self.hits: list[Hit] = []
        self.gaps: list[str] = []
        self.failure: ToolError | None = None
        # How many further matches were counted, but not read and added to `hits`.
        self.unread_matches = 0
        self._reads_left = MAX_READS

    async def consider(self, item: SearchItem) -> None:
        """Add the item as a hit if it matches the query."""
        if item.words is not None:
            item = replace(item, text=item.words)
        if len(item.text) > LARGE_TEXT_CHARS:
            match = await asyncio.to_thread(self.query.match, item.text, item.title)
        else:
            match = self.query.match(item.text, item.title)
        if match:
            self.hits.append(self.hit_for(item, match))

    def hit_for(self, item: SearchItem, match: TextMatch) -> Hit:
        """The item as a hit, with an excerpt around the match."""
        start = max(0, match.offset - self._excerpt_chars // 3)
        excerpt = one_line(item.text[start : start + self._excerpt_chars])
        return Hit(self.kind, replace(item, text=excerpt, start=item.start + match.offset), match.score, match.share)

    def add_gap(self, reason: str) -> None:
        if reason not in self.gaps:
            self.gaps.append(reason)

    async def read_each(self, rows: Sequence[Row], read: Callable[[Row], Awaitable[None]]) -> None:
        """Call `read` on the rows, a few at a time and up to MAX_READS in all. A failure is noted as a gap."""
        if len(rows) > self._reads_left:
            self.add_gap(f"Only {MAX_READS} items were searched.")
        waiting = iter(rows[: self._reads_left])
        self._reads_left = max(0, self._reads_left - len(rows))

        async def work() -> None:
            for row in waiting:
                try:
                    await read(row)
                except ToolError as error:
                    self.add_gap(f"Some items could not be read ({error.code}).")

        async with asyncio.TaskGroup() as group:
            for _ in range(READS_AT_ONCE):
                group.create_task(work())


def not_ours(kind: str) -> ToolError:
    return ToolError(
        Code.FORBIDDEN,
        f"This connection may read a {kind} only if a study tool saved it or it is attached to a course.",
    )


def link(template: str, *ids: object) -> str:
    """A path in DeepTutor's web app, with the ids quoted."""
    return template.format(*(quote(str(each), safe="") for each in ids))


def labelled(**parts: object) -> str:
    """The parts that are not empty, each as a paragraph that begins with its name."""
    return "\n\n".join(f"{name.replace('_', ' ').capitalize()}: {text}" for name, text in parts.items() if text)
