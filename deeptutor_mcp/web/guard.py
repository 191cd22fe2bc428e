"""What stands in front of every route: the checks of Host, Origin and the body, CORS, and the access log's filter."""

import asyncio
from collections.abc import Collection, Iterable
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deeptutor_mcp.auth.oauth.provider import CONSENT_PATH
from deeptutor_mcp.settings.values import LOOPBACK_HOSTS, host_of

CHAT_APP_ORIGINS = ("https://chatgpt.com", "https://claude.ai", "https://poke.com")
MAX_BODY_BYTES = 2 * 1024 * 1024
BODY_SECONDS = 30
# The upload page sets limits of its own, and refuses with a page.
UPLOAD_PATH = "/upload/"

_ROUTER_ADVICE = {404: "There is nothing here. The MCP endpoint is /mcp.", 405: "This method is not served here."}

HIDDEN_PATH = "/-hidden-"


class Origins:
    """Which sites' pages may call the service."""

    def __init__(self, own_hosts: Iterable[str], others: Iterable[str]) -> None:
        self.own_hosts = LOOPBACK_HOSTS.union(own_hosts)
        self._others = {*CHAT_APP_ORIGINS, *others}

    def accepts(self, origin: str, path: str = "") -> bool:
        """Whether a page of that origin may call the path. Only our own pages may post the consent form."""
        scheme, _, authority = origin.partition("://")
        is_own = scheme in ("http", "https") and host_of(authority) in self.own_hosts
        return is_own or (origin in self._others and path != CONSENT_PATH)


class Cors(CORSMiddleware):
    """CORS for `paths` and for everything under /mcp/. Credentials are not allowed, as none of these uses a cookie."""

    def __init__(self, app: ASGIApp, origins: Origins, paths: Collection[str]) -> None:
        super().__init__(
            app,
            allow_methods=("GET", "POST", "DELETE"),
            allow_headers=("*",),
            allow_private_network=True,
            expose_headers=("WWW-Authenticate", "Retry-After"),
        )
        self._origins = origins
        self._paths = paths

    def is_allowed_origin(self, origin: str) -> bool:
        return self._origins.accepts(origin)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_cors = scope["type"] == "http" and (scope["path"] in self._paths or scope["path"].startswith("/mcp/"))
        # Any other origin goes on to the guard, which says why it is refused.
        if has_cors and self.is_allowed_origin(Headers(scope=scope).get("origin", "")):
            await super().__call__(scope, receive, send)
        else:
            await self.app(scope, receive, send)


class Guard:
    """Refuses a request with an unknown Host or Origin, or with a body that is too large or too slow."""

    def __init__(self, app: ASGIApp, origins: Origins) -> None:
        self._app = app
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        try:
            self._check(Headers(scope=scope), scope["path"])
        except HTTPException as error:
            await refusal_response(error)(scope, receive, send)
            return
        if not scope["path"].startswith(UPLOAD_PATH):
            receive = _bounded(receive)
        await self._app(scope, receive, send)

    def _check(self, headers: Headers, path: str) -> None:
        hosts = headers.getlist("host")
        if len(hosts) != 1 or host_of(hosts[0]) not in self._origins.own_hosts:
            raise HTTPException(421, "This host name is not served. The owner can add it to DEEPTUTOR_MCP_PUBLIC_HOST.")
        if not all(self._origins.accepts(origin, path) for origin in headers.getlist("origin")):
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


class HideSecretsFromAccessLog:
    """Keeps secrets in a URL out of the ASGI server's access log, however that server was started.

    The server logs from the original scope, so the app gets a copy, and the original loses its query and path. A key
    can be in any mistyped path, so only `public_paths` are logged as they are.
    """

    def __init__(self, app: ASGIApp, public_paths: Collection[str]) -> None:
        self._app = app
        self._public_paths = public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for_app = dict(scope)
        if scope["type"] != "lifespan":
            path = scope["path"] if scope["path"] in self._public_paths else HIDDEN_PATH
            scope.update(path=path, raw_path=path.encode(), query_string=b"")
        await self._app(for_app, receive, send)
