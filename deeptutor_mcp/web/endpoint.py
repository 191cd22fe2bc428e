"""The MCP endpoint: signs the request in, then hands it to the SDK."""

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from deeptutor_mcp.auth.sign_in import SignIn
from deeptutor_mcp.caller import Caller
from deeptutor_mcp.server import Context


def caller_of(context: Context) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.scope["caller"]
    return caller


class McpEndpoint:
    def __init__(self, sign_in: SignIn, sdk: StreamableHTTPSessionManager) -> None:
        self._sign_in = sign_in
        self._sdk = sdk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
        caller = await self._sign_in.with_key(key.strip()) if scheme.lower() == "bearer" else None
        if caller is None:
            advice = "Send a valid key in the header `Authorization: Bearer <key>`. The service's owner has it."
            raise HTTPException(401, advice, {"WWW-Authenticate": 'Bearer realm="deeptutor-mcp"'})
        scope["caller"] = caller
        # The answer is always JSON, and the SDK would refuse clients that do not ask for it by name.
        MutableHeaders(scope=scope)["accept"] = "application/json, text/event-stream"
        await self._sdk.handle_request(scope, receive, send)
