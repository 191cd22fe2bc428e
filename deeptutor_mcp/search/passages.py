"""Retrieves passages from one knowledge base, for a caller whose account DeepTutor lets read it."""

import asyncio
import logging
from pathlib import PurePosixPath
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.search.knowledge_files import base_of, files_of, why_unreadable
from deeptutor_mcp.upstream.retrieval.supervisor import Retriever, unavailable

logger = logging.getLogger(__name__)

ENGINE = "llamaindex"
# How many hits to ask for when some of the first ones were in deleted files.
DEEP_TOP_K = 200

_NOT_INDEXED = "This knowledge base has no usable index yet (status: {}); the learner can index it in DeepTutor."


async def retrieve(call: Call, kb_name: str, query: str, top_k: int, seconds: float) -> dict[str, Any]:
    """The `top_k` passages nearest to the query, without those from files that have been deleted."""
    # The worker checks no rights, so it is told only of a base that DeepTutor has shown to this account.
    files, base = await together(files_of(call, kb_name), base_of(call, kb_name))
    retriever = _retriever_for(call, base)
    request = _location_of(base, call.caller.workspace) | {"query": query}
    names = {file["name"] for file in files}
    try:
        async with asyncio.timeout(min(seconds, call.seconds_left)):
            for depth in (top_k, DEEP_TOP_K):
                hits = _hits_in(await retriever.ask(request | {"top_k": depth}), base)
                with_files = [(_file_of(hit["path"], base["name"], names), hit) for hit in hits]
                live = [(file, hit) for file, hit in with_files if file][:top_k]
                if len(live) == min(top_k, len(hits)):
                    break
    except TimeoutError:
        raise ToolError(
            Code.RETRIEVAL_STARTING, "Retrieval is still starting, and goes on meanwhile. Ask again in a few seconds."
        ) from None
    passages = [
        {"file": file, **{name: hit[name] for name in ("title", "page", "chunk_id", "score", "text")}, "rank": rank}
        for rank, (file, hit) in enumerate(live, 1)
    ]
    notices = []
    if hits and not live:
        notices.append("Every match was in a file that has since been deleted.")
    if not all(hit["is_whole"] for _, hit in live):
        notices.append("This DeepTutor version gives only the start of a passage; read on with search_knowledge_file.")
    if "memory" in retriever.missing_hooks:
        notices.append("This DeepTutor version may note the query in its administrator's memory.")
    found: dict[str, Any] = {"provider": ENGINE, "passages": passages}
    if notices:
        found["notice"] = " ".join(notices)
    return found


def _retriever_for(call: Call, base: dict[str, Any]) -> Retriever:
    """The retrieval worker. It raises if there is none, or if this base cannot be searched by meaning."""
    why = why_unreadable(base)
    if why:
        raise ToolError(Code.RETRIEVAL_UNAVAILABLE, why)
    statistics = base.get("statistics") or {}
    engine = statistics.get("rag_provider") or ENGINE
    if engine != ENGINE:
        raise unavailable(f"This knowledge base uses the engine {engine}; only {ENGINE} retrieves without a model.")
    if not statistics.get("rag_initialized"):
        raise unavailable(_NOT_INDEXED.format(base.get("status")))
    if call.runtime.retriever is None:
        raise unavailable("No retrieval worker is configured; the owner can set DEEPTUTOR_PYTHON and DEEPTUTOR_HOME.")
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
    raise unavailable("This knowledge base is linked from outside DeepTutor's folders.")


def _hits_in(answer: dict[str, Any], base: dict[str, Any]) -> list[dict[str, Any]]:
    match answer.get("problem"):
        case None:
            return list(answer["hits"])
        case "no_index":
            raise unavailable(_NOT_INDEXED.format("it needs re-indexing"))
        case "no_folder":
            raise unavailable("The worker cannot see this base's folder; the owner should check DEEPTUTOR_HOME.")
    # The detail can quote the embedding provider's reply.
    logger.warning("Retrieval from %r failed: %r", base["name"], answer["detail"])
    raise unavailable("DeepTutor's retriever failed. The owner should run the doctor, and check the embedding model.")


def _file_of(path: str, base_name: str, names: set[str]) -> str | None:
    """The name of a hit's file, or None if it was deleted: DeepTutor leaves its passages in the index."""
    path = path.replace("\\", "/")
    # The base may have been renamed or moved since it was indexed.
    for root in (f"/{base_name}/raw/", "/raw/"):
        if root in path:
            name = path.partition(root)[2]
            return name if name in names else None
    return next((name for name in sorted(names) if name.rpartition("/")[2] == path.rpartition("/")[2]), None)
