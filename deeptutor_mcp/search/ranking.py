"""Searches the sources (notes, readings and so on), ranks the hits, and gives each item an id, a title and a link.

A gap is a reason why part of a source was not searched.
"""

import asyncio
import inspect
import logging
import re
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.courses.readings import copy_in
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.search.sources import SOURCES
from deeptutor_mcp.search.sources.knowledge import is_passage
from deeptutor_mcp.search.sources.source import Hit, Search, SearchItem, Source
from deeptutor_mcp.settings.values import is_on_loopback
from deeptutor_mcp.state.addresses import last_address
from deeptutor_mcp.state.learners import OWNERS_USER
from deeptutor_mcp.text.query import Query
from deeptutor_mcp.text.spacing import one_line

logger = logging.getLogger(__name__)

MAX_RESULTS = 20
# The most JSON that `search` and `fetch` return. Unlike other tools' results, theirs are not split into pages.
ROOM_CHARS = 28_000
MAX_TITLE_CHARS = 150
FETCH_CHARS = 20_000
LEAD_IN_CHARS = 1000
# Two excerpts that share this many characters in a row are from one passage.
SHARED_CHARS = 60

_ID = re.compile(r"([a-z]+):([^@]+)(?:@([0-9]{1,9}))?")


async def search_everything(call: Call, query: Query) -> dict[str, Any]:
    """The best hits in all the sources that the caller may read, and what could not be searched."""
    allowed = [source for source in SOURCES if source.audience_of(call)]
    if not allowed:
        raise ToolError(Code.FORBIDDEN, "This connection has no toolset to search in. The owner can add some.")
    everything = await asyncio.gather(*(search_in(source, call, query) for source in allowed))
    if everything[0].failure and all(each.failure and not each.hits for each in everything):
        raise everything[0].failure
    hits = best_hits(everything)
    results = [listing_of(call, hit) for hit in hits[:MAX_RESULTS]]
    incomplete = [{"source": each.kind, "reason": " ".join(each.gaps)[:600]} for each in everything if each.gaps]
    while len(compact([results, incomplete])) > ROOM_CHARS:
        results.pop()
    total = len(hits) + sum(each.unread_matches for each in everything)
    return {"results": results, "total_matches": total, "incomplete": incomplete}


async def search_in(source: Source, call: Call, query: Query, excerpt_chars: int = 300) -> Search:
    """Search one source. A failure or a timeout is noted as a gap, and the hits so far are kept."""
    search = Search(call, source, query, excerpt_chars)
    try:
        async with asyncio.timeout(call.seconds_left):
            await call.runtime.presence.unless_hung(source.search(search))
    except TimeoutError:
        search.add_gap("The search ran out of time here, so some items were not searched.")
    except ToolError as error:
        search.failure = error
        search.add_gap(error.message)
    except Exception:
        logger.exception("Searching the source %s crashed.", source.kind)
        search.add_gap("The service hit an unexpected error.")
    return search


def best_hits(everything: list[Search]) -> list[Hit]:
    """All hits, best first. A source's second hit counts 3% less, and so on, so that no source crowds others out."""
    weighed = [
        (hit.score * 0.97**place, hit)
        for search in everything
        for place, hit in enumerate(sorted(search.hits, key=lambda hit: -hit.score))
    ]
    return _each_passage_once([hit for _, hit in sorted(weighed, key=lambda pair: -pair[0])])


def _each_passage_once(hits: list[Hit]) -> list[Hit]:
    """Drop repeated passages.

    A document added from a chat is both a reading and a file in a knowledge base. The reading's hit is the one kept.
    """
    readings = [hit for hit in hits if hit.kind == "reading"]
    kept: dict[object, Hit] = {}
    for hit in hits:
        if hit.kind == "knowledge":
            hit = next((reading for reading in readings if _is_same_passage(reading, hit)), hit)
        page = hit.item.metadata.get("page")
        if hit.kind == "knowledge" and page:
            kept.setdefault((hit.kind, *hit.item.key[:2], page), hit)
        else:
            kept.setdefault((hit.kind, *hit.item.key), hit)
    return list(kept.values())


def _is_same_passage(reading: Hit, hit: Hit) -> bool:
    """Whether a hit in a knowledge base shows the same passage of the same document as a hit in a reading.

    The first hit's key begins with (base, file). The reading's is (reading id, page).
    """
    id_prefix_and_title = copy_in(*hit.item.key[:2])
    if not (id_prefix_and_title and reading.item.key[0].startswith(id_prefix_and_title[0])):
        return False
    page = hit.item.metadata.get("page")
    if page:
        return str(page) == reading.item.key[1]
    if not is_passage(hit):
        return True
    # DeepTutor 1.6.11 names no page, and a passage may span several short pages. So the texts are compared.
    shorter, longer = sorted((hit.item.text, reading.item.text), key=len)
    return any(
        shorter[start : start + SHARED_CHARS] in longer
        for start in range(0, max(1, len(shorter) - SHARED_CHARS), SHARED_CHARS)
    )


def listing_of(call: Call, hit: Hit) -> dict[str, Any]:
    start = start_of(hit.item.start)
    listing: dict[str, Any] = {
        "id": id_of(hit.kind, hit.item),
        "title": title_of(hit.item),
        "url": url_of(call, hit.item),
        "text": hit.item.text,
    }
    if start:
        listing["id"] += f"@{start}"
    page = str(hit.item.metadata.get("page"))
    if page.isdecimal():
        listing["page"] = int(page)
    # Retrieval returns its nearest passages even for what the material never mentions.
    if not hit.share:
        listing["match"] = "by meaning only, so it may be unrelated"
    return listing


def start_of(match: int) -> int:
    """Where a fetch should begin, so that it includes a match at that offset and a little before it."""
    return 0 if match < FETCH_CHARS // 2 else match - LEAD_IN_CHARS


def id_of(kind: str, item: SearchItem) -> str:
    """The id that `fetch` takes: the kind and the key's parts, escaped and joined by colons."""
    return ":".join([kind, *(re.sub("[%:@]", lambda char: f"%{ord(char[0]):X}", part) for part in item.key)])


def parse_id(text: str) -> tuple[Source, list[str], int | None]:
    """The source, the item's key and any offset in an id from `search`."""
    match = _ID.fullmatch(text)
    for source in SOURCES:
        if match and match[1] == source.kind:
            key = [unquote(part) for part in match[2].split(":")]
            try:
                # This checks that the key has as many parts as the source's `fetch` takes.
                inspect.signature(source.fetch).bind(None, None, *key)
            except TypeError:
                break
            offset = int(match[3]) if match[3] else None
            return source, key, offset
    raise invalid("id", "This is not an id that search gave. Send the id of a search result exactly as it was given.")


def title_of(item: SearchItem) -> str:
    return one_line(item.title[: 2 * MAX_TITLE_CHARS])[:MAX_TITLE_CHARS] or "Untitled"


def url_of(call: Call, item: SearchItem) -> str:
    """The item's address in DeepTutor's web app. It is empty for a learner if only this machine can open it."""
    settings = call.runtime.settings
    origin = None
    if call.runtime.instance and not settings.web_url:
        origin = last_address(settings.state_dir, "app")
    origin = origin or settings.web_app_url
    if call.learner.user != OWNERS_USER and is_on_loopback(origin):
        return ""
    url = urlsplit(origin + item.link)
    workspace = urlencode({"dt_workspace": call.caller.workspace}) if call.caller.workspace else ""
    return url._replace(query="&".join(filter(None, (url.query, workspace)))).geturl()
