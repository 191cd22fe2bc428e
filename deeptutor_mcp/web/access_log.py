"""Keeps secrets in a URL out of the ASGI server's access log, however that server was started."""

from collections.abc import Collection

from starlette.types import ASGIApp, Receive, Scope, Send

HIDDEN_PATH = "/-hidden-"


class HideSecretsFromAccessLog:
    """Gives the app a copy of the scope, and blanks the path and query in the original, from which the server logs.

    A key can be in any mistyped path or query, so only the paths that are known to hold none are left as they are.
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
