"""Answers retrieval queries under DeepTutor's interpreter. `serving.py` runs it."""

import functools
import importlib
import inspect
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any


class _NoMemory:
    """Takes the place of DeepTutor's memory, where every user's queries would be noted for the administrator."""

    async def emit(self, *_: object, **__: object) -> None:
        pass


def load(config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Patch DeepTutor's retrieval in this process. Return the request handler, and which patches did not fit."""
    # DeepTutor makes an HTTP client for each query, and reading the certificates anew is most of a query's time.
    ssl.create_default_context = functools.cache(ssl.create_default_context)  # type: ignore[assignment]
    service = importlib.import_module("deeptutor.services.rag.service").RAGService
    missing = []
    try:
        memory: Any = importlib.import_module("deeptutor.services.memory")
        # This raises AttributeError if there is no such function to replace.
        inspect.signature(memory.get_memory_store)
        memory.get_memory_store = _NoMemory
    except (ImportError, AttributeError):
        missing.append("memory")
    try:
        pipeline = importlib.import_module("deeptutor.services.rag.pipelines.llamaindex.pipeline").LlamaIndexPipeline
        original = pipeline._nodes_to_result

        def with_whole_text(self: object, query: str, nodes: list[Any], *more: object, **options: object) -> Any:
            result = original(self, query, nodes, *more, **options)
            for source, node in zip(result["sources"], nodes, strict=False):
                source["whole_text"] = node.node.text
            return result

        pipeline._nodes_to_result = with_whole_text
    except (ImportError, AttributeError):
        missing.append("whole_text")
    # From Python 3.14 on, DeepTutor has no keyword index.
    with suppress(ImportError, AttributeError):
        _drop_keyword_hits_without_a_word(importlib.import_module("llama_index.retrievers.bm25").BM25Retriever)
    return functools.partial(_search, service, config), {"missing_hooks": missing}


def _drop_keyword_hits_without_a_word(retriever: Any) -> None:
    """Drop keyword hits that score 0. DeepTutor merges its lists by rank, so they would push out better passages."""
    original = retriever._retrieve
    retriever._retrieve = lambda self, query_bundle: [hit for hit in original(self, query_bundle) if hit.score]


def _folder_of(request: dict[str, Any], config: dict[str, Any]) -> Path | None:
    """The folder that holds the knowledge base. DeepTutor may report another path than this machine has for it."""
    home = Path.cwd()
    reported = request["folder"]
    candidates = []
    if request["in_shared_root"]:
        if config["kb_root"]:
            candidates.append(Path(config["kb_root"]).expanduser())
        candidates.append(home / "data" / "knowledge_bases")
        if reported:
            candidates.append(Path(reported))
    else:
        candidates.append(Path(reported))
        _, found, below = reported.rpartition("/data/user")
        if found:
            candidates.append(home / f"data/user{below}")
    return next((folder for folder in candidates if (folder / request["name"]).is_dir()), None)


async def _search(service: Any, config: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    folder = _folder_of(request, config)
    if folder is None:
        return {"problem": "no_folder"}
    # Other engines, and the rewriting of queries, would call the model.
    engine = service(kb_base_dir=str(folder), provider="llamaindex")
    result = await engine.search(query=request["query"], kb_name=request["name"], top_k=request["top_k"], rewrite=False)
    if result.get("needs_reindex"):
        return {"problem": "no_index"}
    if "sources" not in result or result.get("error_type"):
        return {"problem": "failed", "detail": str(result.get("answer"))[:500]}
    return {"hits": [_hit(source, result.get("content", "")) for source in result["sources"]]}


def _hit(source: dict[str, Any], all_text: str) -> dict[str, Any]:
    """One of DeepTutor's sources as a hit. `all_text` is the joined text of all the sources."""
    # An exercise that DeepTutor looked up by number has its whole text only under its heading in the joined text.
    exercise = all_text.partition(f"【{source.get('title')}】\n")[2].partition("\n\n【")[0]
    whole = source.get("whole_text") or source.get("evidence_text") or exercise
    page = source.get("page") or None
    if isinstance(source.get("page_index"), int):
        page = source["page_index"] + 1
    return {
        "path": source.get("source", ""),
        "title": source.get("title", ""),
        "page": page,
        "chunk_id": source.get("chunk_id"),
        "score": source.get("score") or None,
        "text": whole or source.get("content", ""),
        "is_whole": bool(whole),
    }
