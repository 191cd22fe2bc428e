from typing import Annotated, Any, Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.memory.document import MEMORY_KEYS
from deeptutor_mcp.tools.support.params import Id, Limit, Offset
from deeptutor_mcp.upstream.api import Api, if_offered, paged_through

history = Toolset("history")

_MEMORY_KEYS = ". ".join(f"{layer}: {', '.join(keys)}" for layer, keys in MEMORY_KEYS.items())


@history.read("List conversations")
async def list_deeptutor_sessions(
    call: Call, limit: Limit = 20, offset: Offset = 0, all_workspaces: bool = False
) -> JsonObject:
    """List the learner's conversations, imported ones too, newest first."""
    own, imported = await together(
        # The two lists are merged by time, so each is read from its start.
        paged_through(
            lambda **page: call.api.get("/api/sessions", all_workspaces=all_workspaces, **page),
            "sessions",
            offset + limit,
        ),
        _imported(call, offset + limit, all_workspaces),
    )
    rows = sorted(own["sessions"] + imported, key=lambda row: -row["updated_at"])
    paging = {"limit": limit, "offset": offset} if "offset" in own else {}
    return own | paging | {"sessions": rows[offset : offset + limit]}


@history.read("Get a conversation", takes_workspace=True)
async def get_deeptutor_session(
    call: Call, session_id: Annotated[Id, about("From list_deeptutor_sessions")]
) -> JsonObject:
    """Read one conversation's messages."""
    return await call.api.get("/api/sessions/{}", session_id)


@history.read("Read DeepTutor's memory", spans_workspaces=True)
async def get_deeptutor_memory_doc(
    call: Call, layer: Literal["L2", "L3"], key: Annotated[Id, about(_MEMORY_KEYS)]
) -> JsonObject:
    """Read what DeepTutor remembers about the learner. Layer L2 has a document for each kind of activity, and L3 has
    summaries of them all."""
    try:
        return await call.api.get("/api/memory/doc/{}/{}", layer, key)
    except ToolError as error:
        if error.code is not Code.NOT_FOUND or error.field:
            raise
        raise ToolError(error.code, f"{layer} has no document {shown(key)}. {_MEMORY_KEYS}.", "key") from None


async def _imported(call: Call, count: int, all_workspaces: bool) -> list[dict[str, Any]]:
    """The latest `count` imported conversations of this workspace, or of each. A learner preset gets none."""

    async def rows_in(api: Api, **origin: str) -> list[dict[str, Any]]:
        listing = await if_offered(
            paged_through(lambda **page: api.get("/api/imports/chat-history", **page), "sessions", count)
        )
        return [row | origin for row in listing["sessions"]] if listing else []

    registrations = all_workspaces and await if_offered(call.api.get("/api/settings/workspace/registrations"))
    if not registrations:
        return await rows_in(call.api)
    ready = [row for row in registrations["workspaces"] if row["kind"] == "workspace" and row["status"] == "ready"]
    # The default workspace has an empty id and name.
    names = {"": ""} | {row["workspace_id"]: row["display_name"] for row in ready}
    lists = await together(
        *(
            rows_in(Api(call.api.login, workspace), content_workspace_id=workspace, content_workspace_name=name)
            for workspace, name in names.items()
        )
    )
    return [row for rows in lists for row in rows]
