import re
from dataclasses import replace
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.search.knowledge_files import files_of, is_hidden, text_of
from deeptutor_mcp.search.passages import retrieve
from deeptutor_mcp.search.sources.source import Item, SourceResults, link
from deeptutor_mcp.text.query import Match, spaced_pattern
from deeptutor_mcp.text.spacing import one_line

PASSAGES_PER_BASE = 5
OPENING_CHARS = 80
# Retrieval always returns something, and its scores say nothing of relevance. Unless a passage also has the query's
# words, it ranks below every literal match.
MEANING_SCORE = 0.4


class Knowledge:
    kind = "knowledge"
    tool = "search_vector_knowledge"

    async def search(self, call: Call, results: SourceResults) -> None:
        unretrieved: list[tuple[str, dict[str, Any]]] = []

        async def search_base(name: str) -> None:
            if not await _search_by_meaning(call, results, name):
                unretrieved.extend((name, file) for file in await files_of(call, name) if not is_hidden(file["name"]))

        async def read(place: tuple[str, dict[str, Any]]) -> None:
            item = await self.fetch(call, place[0], place[1]["name"])
            if item.metadata.get("truncated"):
                results.note_gap("Long files other than text were searched only in their first 200,000 characters.")
            await results.consider(item)

        bases = await call.api.get("/api/knowledge-bases")
        names = [base["name"] for base in bases]
        await results.read_each(
            [each["name"] if names.count(each["name"]) == 1 else each["id"] for each in bases], search_base
        )
        await results.read_each(sorted(unretrieved, key=lambda place: place[1]["size"]), read)

    async def fetch(self, call: Call, kb_name: str, filename: str, opening: str = "") -> Item:
        """`opening` is how a retrieved passage begins: the index does not know where in its file it lies."""
        file = await text_of(call, kb_name, filename)
        item = _item((kb_name, filename), file.text, file.shortfall)
        if not opening:
            return item
        if found := re.search(spaced_pattern(opening), file.text):
            return replace(item, start=found.start())
        # The passage lies beyond the preview, or was extracted differently for the index.
        for passage in (await retrieve(call, kb_name, opening, 10, call.seconds_left))["passages"]:
            if passage["file"] == filename and _opening_of(passage) == opening:
                return _item((kb_name, filename, opening), passage["text"], {"page": passage["page"]})
        return item


async def _search_by_meaning(call: Call, results: SourceResults, kb_name: str) -> bool:
    if call.backend.retriever is None:
        return False
    try:
        # Half the time, so that the other half is left for literal matching.
        found = await retrieve(call, kb_name, results.query.text, PASSAGES_PER_BASE, call.seconds_left / 2)
    except ToolError as error:
        results.note_gap(f"{kb_name} was matched literally, not by meaning ({error.code}).")
        return False
    for passage in found["passages"]:
        literal = results.query.match(passage["text"], passage["file"]) or Match(0, 0)
        item = _item((kb_name, passage["file"], _opening_of(passage)), passage["text"], {"page": passage["page"]})
        results.add(item, Match(literal.score + MEANING_SCORE / passage["rank"], literal.offset))
    return True


def _opening_of(passage: dict[str, Any]) -> str:
    return one_line(passage["text"])[:OPENING_CHARS].strip()


def _item(key: tuple[str, ...], text: str, details: dict[str, Any]) -> Item:
    kb_name, filename = key[:2]
    title = f"{filename}, page {details['page']}" if details.get("page") else filename
    metadata = {"kb_name": kb_name, "filename": filename} | details
    return Item(key, f"{title} ({kb_name})", text, link("/knowledge-bases/{}#{}", kb_name, filename), metadata)
