import asyncio
import inspect
import logging
import re
from typing import Annotated, Any
from urllib.parse import unquote, urlencode, urlsplit

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, Stripped, about
from deeptutor_mcp.catalog.json_text import compact
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.tools.params import SearchText
from deeptutor_mcp.tools.sources import SOURCES
from deeptutor_mcp.tools.sources.source import Finds, Hit, Item, Source
from deeptutor_mcp.tools.terms import Query
from deeptutor_mcp.tools.text import squeezed

logger = logging.getLogger(__name__)

searching = Toolset("search")

MAX_RESULTS = 20
MAX_TITLE_CHARS = 150
FETCH_CHARS = 20_000
LEAD_IN_CHARS = 1000
# These two tools have no cursor, so they keep within the result budget themselves.
ROOM_CHARS = 28_000

# The shapes that ChatGPT's deep research needs.
_CITED = {name: {"type": "string"} for name in ("id", "title", "url")}
_LISTED = {"type": "object", "properties": _CITED, "required": list(_CITED)}
_ID = re.compile(r"([a-z]+):([^@]+)(?:@([0-9]{1,9}))?")


@searching.read("Search everything", bare={"results": {"type": "array", "items": _LISTED}})
async def search(call: Call, query: SearchText) -> JsonObject:
    """Search the learner's documents, notes, questions, readings, books, paths and conversations at once. Read a
    result with fetch. incomplete names what was not fully searched."""
    allowed = [source for source in SOURCES if call.may_use(source.tool)]
    if not allowed:
        raise ToolError(Code.FORBIDDEN, "This connection has no toolset to search in. The owner can add some.")
    parsed = Query(query)
    everything = await asyncio.gather(*(search_in(source, call, parsed) for source in allowed))
    if all(finds.failure and not finds.hits for finds in everything) and (failure := everything[0].failure):
        raise failure
    hits = best_hits(everything)
    results = [listing_of(call, hit) for hit in hits[:MAX_RESULTS]]
    incomplete = [{"source": finds.kind, "reason": " ".join(finds.gaps)[:600]} for finds in everything if finds.gaps]
    while len(compact([results, incomplete])) > ROOM_CHARS:
        results.pop()
    return {"results": results, "total_matches": len(hits), "incomplete": incomplete}


@searching.read("Fetch a search result", bare=_CITED | {"text": {"type": "string"}, "metadata": {"type": "object"}})
async def fetch(
    call: Call, id: Annotated[str, Field(max_length=4000), NotBlank, Stripped, about("From search")]
) -> JsonObject:
    """Read a search result in full. A long text comes in parts: fetch metadata.next_id for more."""
    source, key, offset = _parse_id(id)
    if not call.may_use(source.tool):
        raise ToolError(Code.FORBIDDEN, f"This connection may not read a {source.kind}. The owner can change that.")
    item = await source.fetch(call, *key)
    if offset is None:
        offset = _start_of(item.start)
    length = FETCH_CHARS
    while True:
        end = offset + length
        metadata = {"source": source.kind, **item.metadata, "offset": offset, "total_chars": len(item.text)}
        if offset:
            metadata["first_id"] = f"{_id_of(source.kind, item)}@0"
        if end < len(item.text):
            metadata["next_id"] = f"{_id_of(source.kind, item)}@{end}"
        result = {"id": id, "title": _title_of(item), "text": item.text[offset:end], "url": _url_of(call, item)}
        if len(compact([result, metadata])) <= ROOM_CHARS or length == 1:
            return result | {"metadata": metadata}
        length //= 2


async def search_in(source: Source, call: Call, query: Query, excerpt_chars: int = 300) -> Finds:
    finds = Finds(source.kind, query, excerpt_chars)
    try:
        async with asyncio.timeout(call.seconds_left):
            await source.search(call, finds)
    except TimeoutError:
        finds.note_gap("It ran out of time.")
    except ToolError as error:
        finds.failure = error
        finds.note_gap(error.message)
    except Exception:
        logger.exception("Searching the source %s crashed.", source.kind)
        finds.note_gap("The service hit an unexpected error.")
    return finds


def best_hits(everything: list[Finds]) -> list[Hit]:
    """Each further hit from one source counts a little less, so that no source crowds the others out."""
    weighed = [
        (hit.score * 0.97**place, hit)
        for finds in everything
        for place, hit in enumerate(sorted(finds.hits, key=lambda hit: -hit.score))
    ]
    return [hit for _, hit in sorted(weighed, key=lambda pair: -pair[0])]


def listing_of(call: Call, hit: Hit) -> dict[str, Any]:
    start = _start_of(hit.item.start)
    return {
        "id": _id_of(hit.kind, hit.item) + (f"@{start}" if start else ""),
        "title": _title_of(hit.item),
        "url": _url_of(call, hit.item),
        "text": hit.item.text,
    }


def _start_of(match: int) -> int:
    return 0 if match < FETCH_CHARS // 2 else match - LEAD_IN_CHARS


def _id_of(kind: str, item: Item) -> str:
    return ":".join([kind, *(re.sub("[%:@]", lambda char: f"%{ord(char[0]):X}", part) for part in item.key)])


def _parse_id(text: str) -> tuple[Source, list[str], int | None]:
    match = _ID.fullmatch(text)
    for source in SOURCES:
        if match and match[1] == source.kind:
            key = [unquote(part) for part in match[2].split(":")]
            try:
                inspect.signature(source.fetch).bind(None, *key)
            except TypeError:
                break
            return source, key, int(match[3]) if match[3] else None
    raise invalid("id", "This is not an id from search. Pass one on unchanged.")


def _title_of(item: Item) -> str:
    return squeezed(item.title[: 2 * MAX_TITLE_CHARS])[:MAX_TITLE_CHARS] or "Untitled"


def _url_of(call: Call, item: Item) -> str:
    url = urlsplit(call.backend.settings.web_app_url + item.link)
    workspace = urlencode({"dt_workspace": call.caller.workspace}) if call.caller.workspace else ""
    return url._replace(query="&".join(filter(None, (url.query, workspace)))).geturl()
