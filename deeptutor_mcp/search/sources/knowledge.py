"""Searches and reads the files of knowledge bases, by their words and by meaning."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.readings import BASE_SUFFIX, copy_in
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.search.knowledge_bases import files_of, is_hidden, retrieve, text_of, why_unreadable
from deeptutor_mcp.search.sources.indexed import Container, has_cut_items, search_containers
from deeptutor_mcp.search.sources.source import Audience, Hit, Search, SearchItem, link
from deeptutor_mcp.text.query import TextMatch, spaced_pattern
from deeptutor_mcp.text.spacing import one_line

PASSAGES_PER_BASE = 5
OPENING_CHARS = 80
# Retrieval always returns something, and its scores say nothing of relevance. Unless a passage also has the query's
# words, it ranks below every literal match.
MEANING_SCORE = 0.4


async def search_in(search: Search) -> None:
    call = search.call
    bases = await call.api.get("/api/knowledge-bases")
    names = [base["name"] for base in bases]
    files: list[Container] = []
    to_retrieve: list[str] = []

    async def read(kb_name: str, filename: str) -> list[SearchItem]:
        return [await fetch(call, search.audience, kb_name, filename)]

    async def list_base(base: dict[str, Any]) -> None:
        """Add the base's files to `files`, and its name to `to_retrieve` if it can be searched by meaning."""
        name = base["name"] if names.count(base["name"]) == 1 else base["id"]
        why = why_unreadable(base)
        if why:
            search.add_gap(why)
            return
        listed = [file for file in await files_of(call, name) if not is_hidden(file["name"])]
        files.extend(
            Container(f"{name}/{file['name']}", [file["size"], file["modified"]], partial(read, name, file["name"]))
            for file in sorted(listed, key=lambda file: file["size"])
        )
        if listed and call.runtime.retriever and (base.get("statistics") or {}).get("rag_initialized"):
            to_retrieve.append(name)

    await search.read_each(bases, list_base)
    try:
        await together(
            search_containers(search, files), search.read_each(to_retrieve, partial(_search_by_meaning, search))
        )
    finally:
        # A whole file is no hit of its own if a retrieved passage from it has the query's words.
        passages = [hit for hit in search.hits if is_passage(hit) and hit.score > MEANING_SCORE]
        files_with_passage = {hit.item.key[:2] for hit in passages}
        search.hits = [hit for hit in search.hits if hit.item.key not in files_with_passage]
    unready = [each for each in bases if each["name"] not in to_retrieve and _is_ours_and_unindexed(each)]
    if unready:
        search.add_gap(f"{unready[0]['name']} is not indexed just now, so it was matched only by its words.")
    if not to_retrieve and await has_cut_items(call, "knowledge"):
        search.add_gap(
            "In files that are not plain text, such as PDFs, only the first 200,000 characters were searched."
        )


async def fetch(call: Call, _: Audience, kb_name: str, filename: str, opening: str = "") -> SearchItem:
    """Read a file. `opening` is the first words of a retrieved passage, by which it is found in the file."""
    file = await text_of(call, kb_name, filename)
    item = _item((kb_name, filename), file.text, file.truncation_fields)
    if not opening:
        return item
    found = re.search(spaced_pattern(opening), file.text)
    if found:
        return replace(item, start=found.start())
    # The passage lies beyond the preview, or was extracted differently for the index.
    for passage in (await retrieve(call, kb_name, opening, 10, call.seconds_left))["passages"]:
        if passage["file"] == filename and _opening_of(passage) == opening:
            return _item((kb_name, filename, opening), passage["text"], {"page": passage["page"]})
    return item


async def _search_by_meaning(search: Search, kb_name: str) -> None:
    """Add the base's nearest passages as hits. One that also has the query's words scores higher."""
    call = search.call
    try:
        found = await retrieve(call, kb_name, search.query.text, PASSAGES_PER_BASE, call.seconds_left / 2)
    except ToolError as error:
        search.add_gap(f"{kb_name} was searched by its words only, because search by meaning failed ({error.code}).")
        return
    for passage in found["passages"]:
        literal = search.query.match(passage["text"], passage["file"]) or TextMatch(0, 0, share=0)
        item = _item((kb_name, passage["file"], _opening_of(passage)), passage["text"], {"page": passage["page"]})
        match = TextMatch(literal.score + MEANING_SCORE / passage["rank"], literal.offset, literal.share)
        search.hits.append(search.hit_for(item, match))


def is_passage(hit: Hit) -> bool:
    """Whether the hit was retrieved by meaning. Its key then has a third part, after the base and the file."""
    return hit.kind == "knowledge" and len(hit.item.key) == 3


def _is_ours_and_unindexed(base: dict[str, Any]) -> bool:
    """Whether the base is one that we made for a subject's documents, and has no index yet."""
    return base["name"].endswith(BASE_SUFFIX) and not (base.get("statistics") or {}).get("rag_initialized")


def _opening_of(passage: dict[str, Any]) -> str:
    return one_line(passage["text"])[:OPENING_CHARS].strip()


def _item(key: tuple[str, ...], text: str, details: dict[str, Any]) -> SearchItem:
    kb_name, filename = key[:2]
    page = f", page {details['page']}" if details.get("page") else ""
    # A file that we copied from the reading library is shown under the reading's title.
    id_and_title = copy_in(kb_name, filename)
    title = f"{id_and_title[1]}{page}" if id_and_title else f"{filename}{page} ({kb_name})"
    metadata = {"kb_name": kb_name, "filename": filename} | details
    return SearchItem(key, title, text, link("/knowledge-bases/{}#{}", kb_name, filename), metadata)
