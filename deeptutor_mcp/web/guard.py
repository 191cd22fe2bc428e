"""What stands in front of every route: the checks of Host, Origin and the body, CORS, and the access log's filter."""

import asyncio
from collections.abc import Collection
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deeptutor_mcp.auth.oauth.provider import CONSENT_PATH
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import LOOPBACK_HOSTS, host_of

CHAT_APP_ORIGINS = ("https://chatgpt.com", "https://claude.ai", "https://poke.com")
MAX_BODY_BYTES = 2 * 1024 * 1024
BODY_SECONDS = 30
# The upload page sets limits of its own, and refuses with a page.
UPLOAD_PATH = "/upload/"

_ROUTER_ADVICE = {404: "There is nothing here. The MCP endpoint is /mcp.", 405: "This method is not served here."}

HIDDEN_PATH = "/-hidden-"


class Guard:
    """Refuses a request with an unknown Host or Origin, or with a body that is too large or too slow.

    Pages of an accepted origin get CORS for `cors_paths` and for everything under /mcp/. The access log shows only
    `public_paths`, because a key can be in any mistyped path.
    """

    def __init__(
        self, app: ASGIApp, settings: Settings, cors_paths: Collection[str], public_paths: Collection[str]
    ) -> None:
        self._app = app
        self._own_hosts = LOOPBACK_HOSTS.union(settings.accepted_hosts)
        self._other_origins = {*CHAT_APP_ORIGINS, *settings.allowed_origins}
        self._cors_paths = cors_paths
        self._public_paths = public_paths
        # Only requests from an accepted origin come here. Credentials are not allowed, as no such path uses a cookie.
        self._serve_with_cors = CORSMiddleware(
            self._serve,
            allow_origin_regex=".+",
            allow_methods=("GET", "POST", "DELETE"),
            allow_headers=("*",),
            allow_private_network=True,
            expose_headers=("WWW-Authenticate", "Retry-After"),
        )

    async def __call__(self, logged: Scope, receive: Receive, send: Send) -> None:
        # However the ASGI server was started, it logs from its own scope. So the app gets a copy, and the server's
        # scope loses whatever may be a secret.
        scope = dict(logged)
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        path = scope["path"]
        logged_path = path if path in self._public_paths else HIDDEN_PATH
        logged.update(path=logged_path, raw_path=logged_path.encode(), query_string=b"")
        has_cors = path in self._cors_paths or path.startswith("/mcp/")
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
        elif has_cors and self._accepts(Headers(scope=scope).get("origin", ""), path):
            await self._serve_with_cors(scope, receive, send)
        else:
            await self._serve(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._check(Headers(scope=scope), scope["path"])
        except HTTPException as error:
            await refusal_response(error)(scope, receive, send)
            return
        if not scope["path"].startswith(UPLOAD_PATH):
            receive = _bounded(receive)
        await self._app(scope, receive, send)

    def _accepts(self, origin: str, path: str) -> bool:
        """Whether a page of that origin may call the path. Only our own pages may post the consent form."""
        scheme, _, authority = origin.partition("://")
        is_own = scheme in ("http", "https") and host_of(authority) in self._own_hosts
        return is_own or (origin in self._other_origins and path != CONSENT_PATH)

    def _check(self, headers: Headers, path: str) -> None:
        hosts = headers.getlist("host")
        if len(hosts) != 1 or host_of(hosts[0]) not in self._own_hosts:
            raise HTTPException(421, "This host name is not served. The owner can add it to DEEPTUTOR_MCP_PUBLIC_HOST.")
        if not all(self._accepts(origin, path) for origin in headers.getlist("origin")):
            raise HTTPException(
                403,
                "Pages of this site may not call here. The owner can add it to DEEPTUTOR_MCP_ALLOWED_ORIGINS, which "
                "opens everything but the consent form.",
            )
        # The HTTP server has already refused a length that is no number.
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES and not path.startswith(UPLOAD_PATH):
            raise _too_large()


def _too_large() -> HTTPException:
    return HTTPException(413, "The request is larger than 2 MiB. Send less in one call.")


def _bounded(receive: Receive) -> Receive:
    """Wrap `receive` to limit a body's size and time. A chunked body declares no length, and may never end."""
    received = 0
    complete = False
    deadline = asyncio.get_running_loop().time() + BODY_SECONDS

    async def bounded_receive() -> Message:
        nonlocal received, complete
        if complete:
            return await receive()
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            advice = f"The request took over {BODY_SECONDS} seconds to arrive. Send it again."
            raise HTTPException(408, advice, {"Connection": "close"}) from None
        received += len(message.get("body", b""))
        complete = not message.get("more_body", False)
        if received > MAX_BODY_BYTES:
            raise _too_large()
        return message

    return bounded_receive


def refusal_response(error: HTTPException) -> Response:
    """An HTTP error as JSON, in the same shape as a tool's error."""
    status = HTTPStatus(error.status_code)
    message = _ROUTER_ADVICE.get(status, error.detail) if error.detail == status.phrase else error.detail
    # Python renamed 413 in 3.13.
    code = "CONTENT_TOO_LARGE" if status == 413 else status.name
    return JSONResponse({"ok": False, "error": {"code": code, "message": message}}, status, error.headers)
