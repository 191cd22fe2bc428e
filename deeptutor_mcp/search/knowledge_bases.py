"""Reads a knowledge base ("base"): its files, their text, and the passages nearest in meaning to a query.

The passages come from the retrieval worker, a child process that runs DeepTutor's own retrieval code.
"""

import asyncio
import logging
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.rights import outside_workspace
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.readings import copy_in, whole_text
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.material.formats import decoded
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.upstream.api import RESERVED_IDS, FilePath, none_on
from deeptutor_mcp.upstream.workers.supervisor import NoWorkerError, Supervisor

logger = logging.getLogger(__name__)

PREVIEW_CHARS = 200_000

_PLAIN_TEXT_SUFFIXES = (".md", ".markdown", ".txt")
_DOCUMENT_SUFFIXES = (".pdf", ".docx", ".xlsx", ".pptx", ".epub")
_CONNECTED_TYPES = ("obsidian", "linked", "subagent", "lightrag_server", "ima", "weknora", "marginnote4", "kiwix")
_TRUNCATION_NOTE = re.compile(r"\.\.\. \(truncated, ([0-9]+) chars total\)")

ENGINE = "llamaindex"
# How many hits to ask for when some of the first ones were in deleted files.
DEEP_TOP_K = 200
# How long the worker may take over a base whose index is loaded.
WARM_SECONDS = 20

_NOT_INDEXED = "This knowledge base has no usable index yet (status: {}); the learner can index it in DeepTutor."


@dataclass(frozen=True)
class FileText:
    text: str
    # The whole file's length, if `text` is only its start.
    whole_chars: int | None = None

    @property
    def truncation_fields(self) -> dict[str, Any]:
        """The fields that tell a caller that the text is cut short. Empty if it is whole."""
        if self.whole_chars is None:
            return {}
        return {
            "truncated": True,
            "notice": f"Only the first {len(self.text)} of this file's {self.whole_chars} characters can be read here: "
            "DeepTutor extracts no more. search_vector_knowledge covers all of it.",
        }


async def check_reach(call: Call, kb_name: str) -> None:
    """Raise if a caller that is tied to one workspace names another's base, as in workspace:<id>:kb:<name>."""
    if call.caller.workspace and ":" in kb_name:
        listed = await call.api.get("/api/knowledge-bases")
        if not any(kb_name in (base["id"], base["name"]) for base in listed):
            raise outside_workspace("kb_name", "Take kb_name from list_knowledge_bases.")


async def base_of(call: Call, kb_name: str) -> Any:
    """DeepTutor's details of the knowledge base."""
    await check_reach(call, kb_name)
    if kb_name.casefold() in RESERVED_IDS["/api/knowledge-bases/{}"]:
        # A base may be called "health", which is also a route. Its id is not.
        listed = await call.api.get("/api/knowledge-bases")
        kb_name = next((base["id"] for base in listed if base["name"] == kb_name), kb_name)
    return await call.api.get("/api/knowledge-bases/{}", kb_name)


async def files_of(call: Call, kb_name: str) -> list[dict[str, Any]]:
    await check_reach(call, kb_name)
    listed = await call.api.get("/api/knowledge-bases/{}/files", kb_name)
    return [file for file in listed["files"] if file["type"] == "file"]


def why_unreadable(base: dict[str, Any]) -> str | None:
    """Why we cannot read the base, if it is connected to an outside source. DeepTutor lists such a base as empty."""
    kind = (base.get("metadata") or {}).get("type")
    if kind in _CONNECTED_TYPES:
        return f"{base['name']} is a connected base ({kind}), a kind that only DeepTutor's own tutor can read."
    return None


def is_hidden(name: str) -> bool:
    return "/." in f"/{name}"


async def text_of(call: Call, kb_name: str, filename: str) -> FileText:
    """A knowledge file's text, or as much of it as DeepTutor gives."""
    await check_reach(call, kb_name)
    path = FilePath(filename)
    # The preview starts a process in DeepTutor and takes up to seconds, so plain text skips it.
    is_plain = filename.lower().endswith(_PLAIN_TEXT_SUFFIXES)
    if is_plain:
        whole = await _raw_text(call, kb_name, path)
        if whole:
            return whole
    preview = await call.api.get_text("/api/knowledge-bases/{}/file-preview-text/{}", kb_name, path)
    cut = _TRUNCATION_NOTE.fullmatch(preview, PREVIEW_CHARS)
    if cut is None:
        return FileText(preview.removeprefix("\ufeff"))
    id_prefix_and_title = copy_in(kb_name, filename)
    if id_prefix_and_title:
        # A document that was added from a chat is also in the reading library, which has all of its text.
        for material in await call.api.get("/api/reading/materials"):
            if material["material_id"].startswith(id_prefix_and_title[0]):
                return FileText(await whole_text(call.api, material["material_id"]))
    if not is_plain and not filename.lower().endswith(_DOCUMENT_SUFFIXES):
        whole = await _raw_text(call, kb_name, path)
        if whole:
            return whole
    return FileText(preview[:PREVIEW_CHARS], int(cut[1]))


async def _raw_text(call: Call, kb_name: str, path: FilePath) -> FileText | None:
    """The file's own bytes as text. None if it is too large, or is not text."""
    data = await none_on(call.api.get_bytes("/api/knowledge-bases/{}/files/{}", kb_name, path), Code.REPLY_TOO_LARGE)
    content = None if data is None else await asyncio.to_thread(decoded, data)
    return content and FileText(content.text)


async def retrieve(call: Call, kb_name: str, query: str, top_k: int, seconds: float) -> dict[str, Any]:
    """The `top_k` passages nearest to the query, without those from files that have been deleted."""
    # The worker checks no rights, so it is told only of a base that DeepTutor has shown to this account.
    files, base = await together(files_of(call, kb_name), base_of(call, kb_name))
    retriever = _retriever_for(call, base)
    request = _location_of(base, call.caller.workspace) | {"query": query}
    index = (request["folder"], request["name"])
    names = {file["name"] for file in files}
    try:
        async with asyncio.timeout(min(seconds, call.seconds_left)):
            for depth in (top_k, DEEP_TOP_K):
                hits = _hits_in(await retriever.ask(request | {"top_k": depth}, WARM_SECONDS, index), base)
                with_files = [(_file_of(hit["path"], base["name"], names), hit) for hit in hits]
                existing = [(file, hit) for file, hit in with_files if file][:top_k]
                if len(existing) == min(top_k, len(hits)):
                    break
    except NoWorkerError as error:
        raise _unavailable(str(error)) from None
    except TimeoutError:
        raise ToolError(
            Code.RETRIEVAL_STARTING, "Search by meaning is still starting. Call again in a few seconds."
        ) from None
    passages = [
        {"file": file, **{name: hit[name] for name in ("title", "page", "chunk_id", "score", "text")}, "rank": rank}
        for rank, (file, hit) in enumerate(existing, 1)
    ]
    notices = []
    if hits and not existing:
        notices.append("Every match was in a file that has since been deleted.")
    if not all(hit["is_whole"] for _, hit in existing):
        notices.append(
            "This DeepTutor version gives only the start of each passage. To read on, find its words with "
            "search and fetch the result."
        )
    if "memory" in retriever.report["missing_hooks"]:
        notices.append("This DeepTutor version may note the query in its administrator's memory.")
    found: dict[str, Any] = {"provider": ENGINE, "passages": passages}
    if notices:
        found["notice"] = " ".join(notices)
    return found


def _retriever_for(call: Call, base: dict[str, Any]) -> Supervisor:
    """The retrieval worker. It raises if there is none, or if this base cannot be searched by meaning."""
    why = why_unreadable(base)
    if why:
        raise ToolError(Code.RETRIEVAL_UNAVAILABLE, why)
    statistics = base.get("statistics") or {}
    engine = statistics.get("rag_provider") or ENGINE
    if engine != ENGINE:
        raise _unavailable(
            f"This knowledge base uses the engine {engine}, and this service can search only {ENGINE} by meaning."
        )
    if not statistics.get("rag_initialized"):
        raise _unavailable(_NOT_INDEXED.format(base.get("status")))
    if call.runtime.retriever is None:
        raise _unavailable("Search by meaning is not set up. The owner can set DEEPTUTOR_PYTHON and DEEPTUTOR_HOME.")
    return call.runtime.retriever


def _location_of(base: dict[str, Any], workspace: str | None) -> dict[str, Any]:
    """Where the worker finds the base. The name is not enough, as each account and workspace can use the same one."""
    folder = PurePosixPath((base.get("path") or "").replace("\\", "/")).parent
    if folder.name == "knowledge_bases":
        shared = base["source"] == "admin" and ".deeptutor" not in folder.parts
        return {"name": base["name"], "folder": str(folder), "in_shared_root": shared}
    # DeepTutor hides the path of a base that the administrator has granted, and a linked base lies anywhere.
    if base.get("assigned") or (base["id"].startswith("admin:") and not workspace):
        return {"name": base["name"], "folder": "", "in_shared_root": True}
    raise _unavailable("This knowledge base is linked from outside DeepTutor's folders.")


def _hits_in(answer: dict[str, Any], base: dict[str, Any]) -> list[dict[str, Any]]:
    """The hits in the worker's answer. It raises if the worker reports a problem."""
    match answer.get("problem"):
        case None:
            return list(answer["hits"])
        case "no_index":
            raise _unavailable(_NOT_INDEXED.format("it needs re-indexing"))
        case "no_folder":
            raise _unavailable(
                "This service cannot see the knowledge base's folder. The owner should check DEEPTUTOR_HOME."
            )
    # The detail can quote the embedding provider's reply.
    logger.warning("Retrieval from %r failed: %r", base["name"], answer["detail"])
    raise _unavailable(
        f"Search by meaning failed. The owner should run `{MANAGE} doctor`, and check the embedding model."
    )


def _file_of(path: str, base_name: str, names: set[str]) -> str | None:
    """The name of a hit's file, or None if it was deleted: DeepTutor leaves its passages in the index."""
    path = path.replace("\\", "/")
    # The base may have been renamed or moved since it was indexed.
    for root in (f"/{base_name}/raw/", "/raw/"):
        if root in path:
            name = path.partition(root)[2]
            return name if name in names else None
    return next((name for name in sorted(names) if name.rpartition("/")[2] == path.rpartition("/")[2]), None)


def _unavailable(cause: str) -> ToolError:
    return ToolError(Code.RETRIEVAL_UNAVAILABLE, f"{cause} Use search instead, which matches words.")
