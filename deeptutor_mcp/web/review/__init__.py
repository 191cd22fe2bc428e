"""The review page: today's cards on a phone, behind a secret link.

Only a POST can change anything, so a messenger's preview of the link is harmless.
"""

import base64
import hashlib
import time
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from deeptutor_mcp.auth.limits import InFlight, RateLimit
from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.tools import CATALOG
from deeptutor_mcp.web.guard import refusal_response
from deeptutor_mcp.web.links import PageLinks
from deeptutor_mcp.web.media import media_response
from deeptutor_mcp.web.pages import PRIVATE_HEADERS
from deeptutor_mcp.widgets.documents import script_of, shared_style

CALLS_AT_ONCE = 32
# A phone that comes back online sends up to 200 cards' answers, and fetches the next cards' media.
REQUESTS_PER_MINUTE = 1200


class _PostedCall(BaseModel):
    name: str
    arguments: dict[str, Any]


class ReviewPage:
    def __init__(self, settings: Settings, runner: Runner) -> None:
        self._runner = runner
        self._links = PageLinks(settings)
        # An owner who turns the service's rate limit off, with 0, turns this one off too.
        self._requests = RateLimit(settings.rate_limit and REQUESTS_PER_MINUTE, "This link was used too often.")
        self._in_flight = InFlight(CALLS_AT_ONCE)

    def routes(self) -> list[Route]:
        compressed = [Middleware(GZipMiddleware, compresslevel=6)]
        return [
            # The copy that the service worker stores when it is installed.
            Route("/review/", lambda _: _page(), middleware=compressed),
            Route("/review/worker.js", _service_worker),
            Route("/review/icon.png", _icon),
            Route("/review/{secret}", self._get, middleware=compressed),
            Route("/review/{secret}", self._post, methods=("POST",), middleware=compressed),
        ]

    def _admit(self, secret: str) -> Caller:
        """Count a request, and return the caller behind the link. It raises a 404 if the link has ended, or a 429."""
        caller = self._links.holder_of("review", secret)
        if caller is None:
            raise HTTPException(404)
        self._requests.count(caller.name)
        return caller

    async def _get(self, request: Request) -> Response:
        secret = request.path_params["secret"]
        query = request.query_params
        if not query.keys() & {"media", "manifest"}:
            # An ended link gets the page too, because only the page can tell of the answers that wait on the phone.
            return _page(200 if self._links.holder_of("review", secret) else 404)
        caller = self._admit(secret)
        if "media" in query:
            return await media_response(self._runner, caller, query["media"])
        return JSONResponse(_manifest_for(secret), headers=PRIVATE_HEADERS, media_type="application/manifest+json")

    async def _post(self, request: Request) -> Response:
        try:
            response = await self._run_tool(request)
        except HTTPException as error:
            response = refusal_response(error)
        except ToolError as error:
            response = JSONResponse(error.as_json(), 422)
        response.headers.update(PRIVATE_HEADERS)
        return response

    async def _run_tool(self, request: Request) -> Response:
        """Run the tool that the body names. The runner refuses whatever a review link may not do."""
        caller = self._admit(request.path_params["secret"])
        with self._in_flight.place_for(caller.name):
            try:
                call = _PostedCall.model_validate_json(await request.body())
                tool = CATALOG.tools[call.name]
            except (ValidationError, KeyError):
                raise HTTPException(400, "The body must be JSON with a tool's name and its arguments.") from None
            result = await self._runner.run_whole(caller, tool, call.arguments)
        reply = {
            "result": result,
            # The phone files its waiting answers under this id, which stays the same when a link is replaced.
            "learner": digest_of(self._runner.call_for(caller).scope)[:16],
            "now": time.time(),
            "progress_path": self._links.path_to("progress", caller, request),
        }
        response = JSONResponse(reply)
        self._links.remember("review", caller, request, response)
        return response


def _page(status: int = 200) -> Response:
    html, policy = _html_and_policy()
    # By X-Review-Page the service worker tells this page from a proxy's or a captive portal's.
    return HTMLResponse(html, status, PRIVATE_HEADERS | {"Content-Security-Policy": policy, "X-Review-Page": "1"})


def _service_worker(_: Request) -> Response:
    return Response(_file("worker.js"), headers=PRIVATE_HEADERS, media_type="text/javascript")


def _icon(_: Request) -> Response:
    return Response(_file("icon.png"), headers={"Cache-Control": "max-age=86400"}, media_type="image/png")


@cache
def _html_and_policy() -> tuple[str, str]:
    """The page's HTML, which is the same for every learner and holds no data, and its content security policy."""
    style = shared_style() + _file("page.css").decode()
    round_script = script_of("round.js", more_words=_file("words.toml").decode())
    script = "\n".join([round_script, _file("phone.js").decode(), _file("page.js").decode()])
    html = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1, viewport-fit=cover">'
        '<meta name="theme-color" content="#ffffff" media="(prefers-color-scheme: light)">'
        '<meta name="theme-color" content="#1e2228" media="(prefers-color-scheme: dark)">'
        '<link rel="manifest" href="?manifest"><link rel="icon" href="icon.png">'
        '<link rel="apple-touch-icon" href="icon.png"><title>DeepTutor</title>'
        f'<style>{style}</style></head><body><nav></nav><aside></aside><main></main><footer role="status"></footer>'
        f"<script>{script}</script></body></html>"
    )
    policy = (
        f"default-src 'none'; script-src {_hash_of(script)}; style-src {_hash_of(style)}; connect-src 'self'; "
        "img-src 'self' blob:; media-src blob:; manifest-src 'self'; worker-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    )
    return html, policy


def _manifest_for(secret: str) -> dict[str, object]:
    """What a phone needs to put the link on its home screen. The scope lets a pasted new link open in the same app."""
    return {
        "name": "DeepTutor",
        "start_url": f"./{secret}",
        "scope": "./",
        "display": "standalone",
        "background_color": "#ffffff",
        "icons": [{"src": "icon.png", "sizes": "512x512", "type": "image/png", "purpose": "any maskable"}],
    }


@cache
def _file(name: str) -> bytes:
    return (files(__package__) / name).read_bytes()


def _hash_of(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
