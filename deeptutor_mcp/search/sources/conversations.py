"""Searches and reads conversations: DeepTutor's own, imported ones, and the transcripts of study sessions."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.publish.transcripts import is_ours
from deeptutor_mcp.search.sources.indexed import Container, search_containers
from deeptutor_mcp.search.sources.source import Audience, Search, SearchItem, link, not_ours
from deeptutor_mcp.upstream.api import paged_through

# The limit applies once to DeepTutor's own conversations, and once to imported ones.
MAX_LISTED = 10_000

_TRANSCRIPT_ID = re.compile(r"imported_\w+_study-")


async def search_in(search: Search) -> None:
    call = search.call
    lists = await together(
        paged_through(lambda **page: call.api.get("/api/sessions", **page), "sessions", MAX_LISTED),
        paged_through(lambda **page: call.api.get("/api/imports/chat-history", **page), "sessions", MAX_LISTED),
    )
    if any(len(each["sessions"]) >= MAX_LISTED for each in lists):
        search.add_gap(f"Only the latest {MAX_LISTED} conversations were searched.")
    containers = [
        Container(
            id=row["id"],
            stamp=[row["updated_at"], row["message_count"], row["title"], row["preferences"].get("selected_branches")],
            read=partial(_items, call, row["id"]),
            is_shown=search.audience is Audience.WHOLE or _TRANSCRIPT_ID.match(row["id"]) is not None,
        )
        for each in lists
        for row in each["sessions"]
    ]
    await search_containers(search, containers, search.audience)


async def fetch(call: Call, audience: Audience, session_id: str) -> SearchItem:
    if audience is Audience.WHOLE or _TRANSCRIPT_ID.match(session_id):
        for item in await _items(call, session_id):
            if item.audience & audience:
                return item
    raise not_ours("conversation")


async def _items(call: Call, session_id: str) -> list[SearchItem]:
    """The conversation as one item, or as two if it is a study transcript that was continued in DeepTutor.

    The second item has only the messages that we saved, for callers who may read nothing else.
    """
    session = await call.api.get("/api/sessions/{}", session_id)
    messages = _chosen_branch(session)
    whole = SearchItem(
        (session_id,), session["title"], _text(messages), link("/chat/{}", session_id), {"session_id": session_id}
    )
    ours = [each for each in messages if is_ours(each)] if _TRANSCRIPT_ID.match(session_id) else []
    if not ours:
        return [whole]
    if len(ours) == len(messages):
        return [replace(whole, audience=Audience.BOTH)]
    return [whole, replace(whole, text=_text(ours), audience=Audience.STUDY)]


def _text(messages: list[dict[str, Any]]) -> str:
    return "\n\n".join(
        f"{each['role']}: {each['content']}" for each in messages if each["role"] in ("user", "assistant")
    )


def _chosen_branch(session: dict[str, Any]) -> list[dict[str, Any]]:
    """The messages that DeepTutor shows.

    Editing a message begins a branch. At each fork the branch that the learner chose is followed, or else the latest.
    "null" stands for the parent of the first message, as in DeepTutor's `selected_branches`.
    """
    children: dict[str, list[dict[str, Any]]] = {}
    known = {each["id"] for each in session["messages"]}
    for message in session["messages"]:
        parent = message.get("parent_message_id")
        parent_id = str(parent) if parent in known else "null"
        children.setdefault(parent_id, []).append(message)
    chosen = session["preferences"].get("selected_branches") or {}
    branch = []
    parent_id = "null"
    while parent_id in children:
        siblings = children.pop(parent_id)
        branch.append(next((each for each in siblings if each["id"] == chosen.get(parent_id)), siblings[-1]))
        parent_id = str(branch[-1]["id"])
    return branch
