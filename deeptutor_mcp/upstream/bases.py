"""What state a knowledge base is in, and how to have it indexed again."""

import json
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.upstream.api import Api, if_offered

Row = dict[str, Any]
# A profile's id and a model's.
Selection = dict[str, str]

_BAD_ENDS = ("partial", "failed", "cancelled", "interrupted")


@dataclass(frozen=True)
class Health:
    is_busy: bool
    # It changes while DeepTutor gets on. On the oldest DeepTutor, only this tells work from a status that is stuck.
    sign_of_progress: str
    is_surely_working: bool
    # Empty if its last run ended well.
    fault: str
    has_an_index: bool
    model: Selection | None


async def active_embedding(api: Api) -> Selection | None:
    """The embedding model in use. Unlike the settings, any user may read this."""
    options = await if_offered(api.get("/api/knowledge-bases/rag-pipelines/model-options", kinds="embedding"))
    active: Selection = options["embedding"]["active"] if options else {}
    usable = (each for each in options["embedding"]["options"] if each["model"]) if options else ()
    return active if any(active.items() <= each.items() for each in usable) else None


async def health_of(api: Api, base: Row) -> Health:
    """`base` is its row in the listing."""
    run = (await if_offered(api.get("/api/knowledge-bases/{}/indexing-run", base["name"])) or {}).get("run") or {}
    statistics, about, progress = (base.get(name) or {} for name in ("statistics", "metadata", "progress"))
    is_working = run.get("state") == "running"
    is_bound = about.get("embedding_status", "ready") in ("ready", "legacy") and not statistics.get("needs_reindex")
    has_an_index = bool(statistics.get("rag_initialized")) and is_bound
    fault = ""
    if run.get("state") in _BAD_ENDS or base["status"] == "error" or not has_an_index:
        said = progress.get("error") or (base["status"] == "error" and progress.get("message"))
        fault = str(said or f"Its last indexing ended as: {run.get('state') or base['status']}.")
    is_busy = is_working or (base["status"] in ("initializing", "processing") and run.get("state") != "interrupted")
    sign = json.dumps(progress, sort_keys=True)[:500]
    return Health(is_busy, sign, is_working, fault, has_an_index, about.get("embedding_selection"))


async def index_again(api: Api, name: str, model: Selection) -> None:
    """Naming the model makes DeepTutor rebuild even an index that it thinks is whole."""
    await api.post_form("/api/knowledge-bases/{}/reindex", name, form={"embedding_model": json.dumps(model)})
