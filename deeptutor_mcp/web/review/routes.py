"""Serves the review page, and runs its calls. Only a POST can change anything, so a messenger's preview is harmless."""

import time
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from deeptutor_mcp.auth.limits import InFlight
from deeptutor_mcp.auth.review_links import ReviewAccess
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.tools import CATALOG
from deeptutor_mcp.web.guard import refusal_response
from deeptutor_mcp.web.media import media_response
from deeptutor_mcp.web.pages import PRIVATE_HEADERS
from deeptutor_mcp.web.remembered_links import RememberedLinks
from deeptutor_mcp.web.review.document import file_bytes, manifest_for, review_document

CALLS_AT_ONCE = 32


class _ToolCall(BaseModel):
    name: str
    arguments: dict[str, Any]


class ReviewPage:
    def __init__(self, settings: Settings, runner: Runner) -> None:
        self._runner = runner
        self._access = ReviewAccess(settings, CATALOG.allows)
        self._remembered = RememberedLinks(settings)
        self._in_flight = InFlight(CALLS_AT_ONCE)

    def routes(self) -> list[Route]:
        compressed = [Middleware(GZipMiddleware, compresslevel=6)]
        return [
            Route("/review/", _page_without_a_link, middleware=compressed),
            Route("/review/worker.js", _service_worker),
            Route("/review/icon.png", _icon),
            Route("/review/{secret}", self._get, middleware=compressed),
            Route("/review/{secret}", self._post, methods=("POST",), middleware=compressed),
        ]

    async def _get(self, request: Request) -> Response:
        secret = request.path_params["secret"]
        query = request.query_params
        if not query.keys() & {"media", "manifest"}:
            # An ended link gets the page too, because only the page can tell of the answers that wait on the phone.
            return _page(200 if self._access.holder_of(secret) else 404)
        caller = self._access.caller_for(secret)
        if "media" in query:
            return await media_response(self._runner, caller, query["media"])
        return JSONResponse(manifest_for(secret), headers=PRIVATE_HEADERS, media_type="application/manifest+json")

    async def _post(self, request: Request) -> Response:
        try:
            response = await self._run_tool(request)
        except HTTPException as error:
            response = refusal_response(error)
        except ToolError as error:
            response = JSONResponse({"ok": False, "error": {"code": error.code, "message": error.message}}, 422)
        response.headers.update(PRIVATE_HEADERS)
        return response

    async def _run_tool(self, request: Request) -> Response:
        """Run the tool that the body names. The runner refuses whatever a review link may not do."""
        caller = self._access.caller_for(request.path_params["secret"])
        with self._in_flight.place_for(caller.name):
            try:
                call = _ToolCall.model_validate_json(await request.body())
                tool = CATALOG.tools[call.name]
            except (ValidationError, KeyError):
                raise HTTPException(400, "The body must be JSON with a tool's name and its arguments.") from None
            result = await self._runner.run_whole(caller, tool, call.arguments)
        reply = {
            "result": result,
            # The phone files its waiting answers under this id, which stays the same when a link is replaced.
            "learner": digest_of(self._runner.call_for(caller).scope)[:16],
            "now": time.time(),
            "progress_path": self._remembered.path_to("progress", caller, request),
        }
        response = JSONResponse(reply)
        self._remembered.remember("review", caller, request, response)
        return response


def _page(status: int) -> Response:
    document = review_document()
    # By X-Review-Page the service worker tells this page from a proxy's or a captive portal's.
    headers = {"Content-Security-Policy": document.content_security_policy, "X-Review-Page": "1"}
    return HTMLResponse(document.html, status, PRIVATE_HEADERS | headers)


async def _page_without_a_link(_: Request) -> Response:
    """The copy that the service worker stores when it is installed."""
    return _page(200)


async def _service_worker(_: Request) -> Response:
    return Response(file_bytes("worker.js"), headers=PRIVATE_HEADERS, media_type="text/javascript")


async def _icon(_: Request) -> Response:
    return Response(file_bytes("icon.png"), headers={"Cache-Control": "max-age=86400"}, media_type="image/png")
