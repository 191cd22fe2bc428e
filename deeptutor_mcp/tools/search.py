import asyncio
from typing import Annotated

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, Stripped, about
from deeptutor_mcp.catalog.json_text import compact
from deeptutor_mcp.catalog.tool import AS_AN_IMAGE, JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.material.documents.jobs import IMAGE_TYPE
from deeptutor_mcp.search.page_images import page_image
from deeptutor_mcp.search.ranking import (
    FETCH_CHARS,
    best_hits,
    id_of,
    listing_of,
    parse_id,
    search_in,
    start_of,
    title_of,
    url_of,
)
from deeptutor_mcp.search.sources import SOURCES
from deeptutor_mcp.search.sources.source import audience_of
from deeptutor_mcp.text.query import Query
from deeptutor_mcp.tools.support.params import SearchText

searching = Toolset("search")

MAX_RESULTS = 20
# These two tools have no cursor, so they keep within the result budget themselves.
ROOM_CHARS = 28_000

# The shapes that ChatGPT's deep research needs.
_CITED = {name: {"type": "string"} for name in ("id", "title", "url")}
_LISTED = {"type": "object", "properties": _CITED, "required": list(_CITED)}


@searching.read("Search everything", bare={"results": {"type": "array", "items": _LISTED}})
async def search(call: Call, query: SearchText) -> JsonObject:
    """Search all of the learner's material, notes, questions and chats. Read a result with fetch. incomplete names what
    was missed."""
    allowed = [source for source in SOURCES if audience_of(call, source)]
    if not allowed:
        raise ToolError(Code.FORBIDDEN, "This connection has no toolset to search in. The owner can add some.")
    parsed = Query(query)
    everything = await asyncio.gather(*(search_in(source, call, parsed) for source in allowed))
    if all(each.failure and not each.hits for each in everything) and (failure := everything[0].failure):
        raise failure
    hits = best_hits(everything)
    results = [listing_of(call, hit) for hit in hits[:MAX_RESULTS]]
    incomplete = [{"source": each.kind, "reason": " ".join(each.gaps)[:600]} for each in everything if each.gaps]
    while len(compact([results, incomplete])) > ROOM_CHARS:
        results.pop()
    total = len(hits) + sum(each.others for each in everything)
    return {"results": results, "total_matches": total, "incomplete": incomplete}


@searching.read("Fetch a search result", bare=_CITED | {"text": {"type": "string"}, "metadata": {"type": "object"}})
async def fetch(
    call: Call,
    id: Annotated[str, Field(max_length=4000), NotBlank, Stripped, about("From search")],
    image: bool = False,
) -> JsonObject:
    """Read a search result in full. A long text comes in parts: fetch metadata.next_id for more. For a PDF's formulas
    and figures, set image to see the page too."""
    source, key, offset = parse_id(id)
    if not audience_of(call, source):
        raise ToolError(Code.FORBIDDEN, f"This connection may not read a {source.kind}. The owner can change that.")
    item = await source.fetch(call, *key)
    if offset is None:
        offset = start_of(item.start)
    length, picture = FETCH_CHARS, {AS_AN_IMAGE: (IMAGE_TYPE, await page_image(call, item))} if image else {}
    while True:
        end = offset + length
        metadata = {"source": source.kind, **item.metadata, "offset": offset, "total_chars": len(item.text)}
        if offset:
            metadata["first_id"] = f"{id_of(source.kind, item)}@0"
        if end < len(item.text):
            metadata["next_id"] = f"{id_of(source.kind, item)}@{end}"
        result = {"id": id, "title": title_of(item), "text": item.text[offset:end], "url": url_of(call, item)}
        if len(compact([result, metadata])) <= ROOM_CHARS or length == 1:
            return result | {"metadata": metadata} | picture
        length //= 2
