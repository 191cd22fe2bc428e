"""What the pages behind secret links share: whose a link is, and a page for each way in which it can fail."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.caller import OWNER, Caller, owner_caller
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.languages import language_of, words_in
from deeptutor_mcp.web.pages import page
from deeptutor_mcp.web.refusals import handle_refusal

_FAMILIES = ("progress", "upload", "download")


def caller_named(name: str | None, directory: Directory, settings: Settings) -> Caller:
    if name == OWNER:
        return owner_caller(settings)
    if name and (client := directory.client(name)) and not client.has_expired:
        return client.as_caller(settings)
    raise HTTPException(404)


def linked_page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """A page with no form."""
    response = page(template, status, words=words_in(language_of(request)), **values)
    response.headers["Content-Security-Policy"] += "; form-action 'none'; img-src 'self'; media-src 'self'"
    response.headers.update({"Referrer-Policy": "no-referrer", "Vary": "Accept-Language"})
    return response


def failure_page(request: Request, error: ToolError) -> Response:
    topic = "unreachable" if error.is_outage else "broken"
    return linked_page(request, "notice.html", 503, topic=topic, code=error.code.value)


async def handle_page_refusal(request: Request, error: Exception) -> Response:
    """A learner who opens a link gets a page, and a client gets JSON."""
    assert isinstance(error, HTTPException)
    family = request.scope["path"].split("/")[1] if request.scope["path"].startswith("/") else ""
    if family not in _FAMILIES or error.status_code == 405:
        return await handle_refusal(request, error)
    topic = "busy" if error.status_code != 404 else "ended" if family == "progress" else "expired"
    response = linked_page(request, "notice.html", error.status_code, topic=topic, code=None)
    response.headers.update(error.headers or {})
    return response
