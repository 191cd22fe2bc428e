"""Searches and reads the records in notebooks."""

from dataclasses import replace
from functools import partial
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.publish.notebook_format import RECORD_SIGNATURE, list_notebooks, record_in
from deeptutor_mcp.search.sources.indexed import Container, search_containers
from deeptutor_mcp.search.sources.source import Audience, Search, SearchItem, labelled, link, not_ours
from deeptutor_mcp.upstream.verbatim import as_written


async def search_in(search: Search) -> None:
    call = search.call

    async def read(notebook_id: str) -> list[SearchItem]:
        items = await _records(call, notebook_id)
        return [each for each in items if each.metadata.get("study_record") not in ("bookkeeping", "activity")]

    containers = [
        Container(
            id=each.id,
            stamp=[each.updated_at, each.record_count, each.name],
            read=partial(read, each.id),
            is_shown=search.audience is Audience.WHOLE or bool(each.subject_id),
        )
        for each in await list_notebooks(call.api)
    ]
    await search_containers(search, containers, search.audience)


async def fetch(call: Call, audience: Audience, notebook_id: str, record_id: str) -> SearchItem:
    for item in await _records(call, notebook_id):
        if item.key[1] == record_id:
            if not item.audience & audience:
                raise not_ours("note")
            return item
    raise ToolError(Code.NOT_FOUND, "This item no longer exists.")


async def _records(call: Call, notebook_id: str) -> list[SearchItem]:
    notebook = await call.api.get("/api/notebooks/{}", notebook_id)
    return [_item(notebook_id, notebook["name"], record) for record in reversed(notebook["records"])]


def _item(notebook_id: str, notebook_name: str, record: dict[str, Any]) -> SearchItem:
    heading = labelled(asked=record["user_query"], summary=as_written(record.get("summary") or ""))
    text = f"{heading}\n\n{record['output']}".strip()
    item = SearchItem(
        (notebook_id, record["id"]),
        f"{record['title']} ({notebook_name})",
        text,
        link("/notebooks/{}#{}", notebook_id, record["id"]),
        {"notebook_id": notebook_id, "record_id": record["id"]},
    )
    # None unless a study tool saved this record.
    ours = record_in(record)
    if ours is None:
        return item
    metadata = item.metadata | {"study_record": ours.data.kind}
    return replace(item, metadata=metadata, words=_without_signature(text), audience=Audience.BOTH)


def _without_signature(text: str) -> str:
    before, _, last = text.rpartition("\n")
    return before.rstrip() if RECORD_SIGNATURE.fullmatch(last) else text
