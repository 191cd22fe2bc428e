from typing import Annotated, Literal

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.tools.params import Id, Limit, Offset, about

history = Toolset("history")

_MEMORY_KEYS = "L2: chat, notebook, quiz, kb, book, partner, cowriter. L3: recent, profile, scope, preferences"


@history.read("List conversations")
async def list_deeptutor_sessions(
    call: Call, limit: Limit = 20, offset: Offset = 0, all_workspaces: bool = False
) -> JsonObject:
    """List the learner's conversations with DeepTutor's own tutor, newest first."""
    return await call.api.get("/api/sessions", limit=limit, offset=offset, all_workspaces=all_workspaces)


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
    """Read what DeepTutor remembers about the learner: L2 by activity, L3 across all of them."""
    try:
        return await call.api.get("/api/memory/doc/{}/{}", layer, key)
    except ToolError as error:
        if error.code is not Code.NOT_FOUND or error.field:
            raise
        raise ToolError(error.code, f"{layer} has no document {shown(key)}. {_MEMORY_KEYS}.", "key") from None
