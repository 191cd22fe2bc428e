"""Searches one source, ranks hits, and turns an item into an id, a title and a link."""

import asyncio
import inspect
import logging
import re
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import ToolError, invalid
from deeptutor_mcp.search.sources import SOURCES
from deeptutor_mcp.search.sources.source import Hit, Item, Source, SourceResults
from deeptutor_mcp.state.addresses import last_address
from deeptutor_mcp.study.courses.readings import copy_in
from deeptutor_mcp.text.query import Query
from deeptutor_mcp.text.spacing import one_line

logger = logging.getLogger(__name__)

MAX_TITLE_CHARS = 150
FETCH_CHARS = 20_000
LEAD_IN_CHARS = 1000
# So many in a row make two excerpts one passage.
SHARED_CHARS = 60

_ID = re.compile(r"([a-z]+):([^@]+)(?:@([0-9]{1,9}))?")


async def search_in(source: Source, call: Call, query: Query, excerpt_chars: int = 300) -> SourceResults:
    results = SourceResults(source.kind, query, excerpt_chars)
    try:
        async with asyncio.timeout(call.seconds_left):
            await source.search(call, results)
    except TimeoutError:
        results.note_gap("It ran out of time.")
    except ToolError as error:
        results.failure = error
        results.note_gap(error.message)
    except Exception:
        logger.exception("Searching the source %s crashed.", source.kind)
        results.note_gap("The service hit an unexpected error.")
    return results


def best_hits(everything: list[SourceResults]) -> list[Hit]:
    """All hits, best first. Each further one from a source counts a little less, so that none crowds others out."""
    weighed = [
        (hit.score * 0.97**place, hit)
        for results in everything
        for place, hit in enumerate(sorted(results.hits, key=lambda hit: -hit.score))
    ]
    return _each_passage_once([hit for _, hit in sorted(weighed, key=lambda pair: -pair[0])])


def _each_passage_once(hits: list[Hit]) -> list[Hit]:
    """A document from a chat is both a reading and a file in a base. The reading has pages, so it stands for both."""
    readings, kept = [hit for hit in hits if hit.kind == "reading"], dict[object, Hit]()
    for hit in hits:
        same = next((each for each in readings if _is_in(each, hit)), hit) if hit.kind == "knowledge" else hit
        page = same.item.metadata.get("page") if same.kind == "knowledge" else None
        kept.setdefault((same.kind, *((*same.item.key[:2], page) if page else same.item.key)), same)
    return list(kept.values())


def _is_in(reading: Hit, hit: Hit) -> bool:
    """Whether a hit in a base is the reading's: its whole file, its page, or words of its excerpt."""
    copy, page = copy_in(*hit.item.key[:2]), hit.item.metadata.get("page")
    if not (copy and reading.item.key[0].startswith(copy[0])):
        return False
    if len(hit.item.key) == 2 or page:
        return not page or str(page) == reading.item.key[1]
    # With no page, as from DeepTutor 1.6.11, a passage may span several short ones.
    shorter, longer = sorted((hit.item.text, reading.item.text), key=len)
    return any(
        shorter[start : start + SHARED_CHARS] in longer
        for start in range(0, max(1, len(shorter) - SHARED_CHARS), SHARED_CHARS)
    )


def listing_of(call: Call, hit: Hit) -> dict[str, Any]:
    start = start_of(hit.item.start)
    listing: dict[str, Any] = {
        "id": id_of(hit.kind, hit.item) + (f"@{start}" if start else ""),
        "title": title_of(hit.item),
        "url": url_of(call, hit.item),
        "text": hit.item.text,
    }
    if (page := str(hit.item.metadata.get("page"))).isdecimal():
        listing["page"] = int(page)
    # Retrieval returns its nearest passages even for what the material never mentions.
    if not hit.share:
        listing["match"] = "by meaning only, so it may be unrelated"
    return listing


def start_of(match: int) -> int:
    return 0 if match < FETCH_CHARS // 2 else match - LEAD_IN_CHARS


def id_of(kind: str, item: Item) -> str:
    return ":".join([kind, *(re.sub("[%:@]", lambda char: f"%{ord(char[0]):X}", part) for part in item.key)])


def parse_id(text: str) -> tuple[Source, list[str], int | None]:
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


def title_of(item: Item) -> str:
    return one_line(item.title[: 2 * MAX_TITLE_CHARS])[:MAX_TITLE_CHARS] or "Untitled"


def url_of(call: Call, item: Item) -> str:
    settings = call.runtime.settings
    served_here = call.runtime.instance and not settings.web_url and last_address(settings.state_dir, "app")
    url = urlsplit((served_here or settings.web_app_url) + item.link)
    workspace = urlencode({"dt_workspace": call.caller.workspace}) if call.caller.workspace else ""
    return url._replace(query="&".join(filter(None, (url.query, workspace)))).geturl()
