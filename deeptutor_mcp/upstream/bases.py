"""What state a knowledge base is in, and how to have it indexed again."""

import json
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.upstream.api import Api, if_offered

Row = dict[str, Any]
# An embedding model, named by its `profile_id` and `model_id`.
Selection = dict[str, str]

_BAD_ENDS = ("partial", "failed", "cancelled", "interrupted")


@dataclass(frozen=True)
class Health:
    is_busy: bool
    # This text changes while DeepTutor makes progress. On the oldest DeepTutor nothing else tells work from a hang.
    sign_of_progress: str
    is_surely_working: bool
    # Why the last indexing failed. Empty if it ended well.
    fault: str
    has_an_index: bool
    model: Selection | None


async def active_embedding(api: Api) -> Selection | None:
    """The embedding model in use. Unlike the settings, any user may read this."""
    options = await if_offered(api.get("/api/knowledge-bases/rag-pipelines/model-options", kinds="embedding"))
    if not options:
        return None
    active: Selection = options["embedding"]["active"]
    for option in options["embedding"]["options"]:
        if option["model"] and active.items() <= option.items():
            return active
    return None


async def health_of(api: Api, base: Row) -> Health:
    """The state of a knowledge base's index. `base` is the base's row in DeepTutor's listing."""
    reply = await if_offered(api.get("/api/knowledge-bases/{}/indexing-run", base["name"])) or {}
    run_state = (reply.get("run") or {}).get("state")
    statistics = base.get("statistics") or {}
    metadata = base.get("metadata") or {}
    progress = base.get("progress") or {}
    has_an_index = (
        bool(statistics.get("rag_initialized"))
        and metadata.get("embedding_status", "ready") in ("ready", "legacy")
        and not statistics.get("needs_reindex")
    )
    fault = ""
    if run_state in _BAD_ENDS or base["status"] == "error" or not has_an_index:
        reported = progress.get("error") or (base["status"] == "error" and progress.get("message"))
        fault = str(reported or f"Its last indexing ended as: {run_state or base['status']}.")
    is_listed_as_busy = base["status"] in ("initializing", "processing") and run_state != "interrupted"
    return Health(
        is_busy=run_state == "running" or is_listed_as_busy,
        sign_of_progress=json.dumps(progress, sort_keys=True)[:500],
        is_surely_working=run_state == "running",
        fault=fault,
        has_an_index=has_an_index,
        model=metadata.get("embedding_selection"),
    )


async def index_again(api: Api, name: str, model: Selection) -> None:
    """Have DeepTutor rebuild a base's index. Naming the model makes it rebuild even one that it thinks is whole."""
    await api.post_form("/api/knowledge-bases/{}/reindex", name, form={"embedding_model": json.dumps(model)})
