"""Which sites' pages may call the service, and the CORS headers that let a browser show them the answer."""

from collections.abc import Collection, Iterable

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from deeptutor_mcp.auth import vendors
from deeptutor_mcp.auth.oauth.provider import CONSENT_PATH
from deeptutor_mcp.settings.values import LOOPBACK_HOSTS, host_of


class Origins:
    def __init__(self, own_hosts: Iterable[str], others: Iterable[str] = ()) -> None:
        self._own_hosts = LOOPBACK_HOSTS.union(own_hosts)
        self._others = {*vendors.ORIGINS, *others}

    def accepts(self, origin: str, path: str = "") -> bool:
        """Whether a page of that origin may call the path. Only our own pages may post the consent form."""
        scheme, _, authority = origin.partition("://")
        is_own = scheme in ("http", "https") and host_of(authority) in self._own_hosts
        return is_own or (origin in self._others and path != CONSENT_PATH)


class Cors(CORSMiddleware):
    """CORS for /mcp and `paths`. Never with credentials: no cookie opens any of them."""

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
        is_open = scope["type"] == "http" and (scope["path"] in self._paths or scope["path"].startswith("/mcp/"))
        # Any other origin goes on to the guard, which says why it is refused.
        if is_open and self.is_allowed_origin(Headers(scope=scope).get("origin", "")):
            await super().__call__(scope, receive, send)
        else:
            await self.app(scope, receive, send)
