"""Checks what DeepTutor's own tutor needs: its models and its workspaces."""

from collections.abc import AsyncIterator

from deeptutor_mcp.doctor.findings import DoctorCheck, Finding
from deeptutor_mcp.errors import ToolError, shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.models import active_models

MODELS = DoctorCheck("models")
WORKSPACES = DoctorCheck("workspaces")

NO_CHAT = MODELS.note(
    "DeepTutor has no chat model, so its own tutor and memory updates do not work. Study in your chat app does.",
    f"Run `{MANAGE} model`.",
)
NO_EMBEDDING = MODELS.note(
    "DeepTutor has no embedding model, so it cannot index documents, and search finds only their words.",
    f"Run `{MANAGE} model --local`.",
)


async def check_models(api: Api) -> AsyncIterator[Finding]:
    try:
        models = await active_models(api)
    except (ToolError, LookupError, TypeError):
        models = None
    if models is None:
        yield MODELS.skip("DeepTutor's settings cannot be read as this user")
        return
    if not models["llm"]:
        yield NO_CHAT
    if not models["embedding"]:
        yield NO_EMBEDDING
    if all(models.values()):
        yield MODELS.ok(f"Chat: {models['llm']}. Embedding: {models['embedding']}. Neither was called.")
    if not models["embedding"]:
        return
    stale = await _bases_to_index_again(api)
    if stale:
        yield MODELS.note(
            f"Search by meaning does not work in {', '.join(map(shown, stale[:5]))}, as after a change of model.",
            f"Run `{MANAGE} model` again, which indexes them anew.",
        )


async def _bases_to_index_again(api: Api) -> list[str]:
    try:
        return [row["name"] for row in await api.get("/api/knowledge-bases") if row["statistics"].get("needs_reindex")]
    except (ToolError, LookupError, TypeError):
        return []


async def check_workspaces(api: Api, whose: str) -> Finding:
    try:
        rows = (await api.get("/api/settings/workspace/registrations"))["workspaces"]
        invalid = [row for row in rows if row["status"] != "ready" and not row["archived"]]
    except (ToolError, LookupError, TypeError):
        return WORKSPACES.skip(f"{whose} workspaces cannot be listed")
    if not invalid:
        return WORKSPACES.ok(f"All of {whose} are usable.")
    names = ", ".join(shown(row["display_name"]) for row in invalid[:5])
    return WORKSPACES.fail(
        f"DeepTutor's tutor fails in {whose} {names}. {invalid[0].get('error', '')} The first is {invalid[0]['path']}.",
        "Put that folder back, or plug its disk in. To move DeepTutor's data, use `backup` and `restore`, which "
        "correct its paths.",
    )
