"""What the pages behind secret links share: whose a link is, and a page for each way in which it can fail."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.caller import OWNER, Caller, owner_caller
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.web.guard import refusal_response
from deeptutor_mcp.web.languages import language_of, words_in
from deeptutor_mcp.web.pages import page

_LINKED_PAGES = ("progress", "upload", "download")


def caller_named(name: str | None, directory: Directory, settings: Settings) -> Caller:
    """The client behind a link. It raises a 404 if that client is gone or has expired."""
    if name == OWNER:
        return owner_caller(settings)
    client = directory.client(name) if name else None
    if client and not client.has_expired:
        return client.as_caller(settings)
    raise HTTPException(404)


def linked_page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """Render a page that has no form, and whose secret address goes into no Referer header."""
    response = page(template, status, words=words_in(language_of(request)), **values)
    response.headers["Content-Security-Policy"] += "; form-action 'none'; img-src 'self'; media-src 'self'"
    response.headers.update({"Referrer-Policy": "no-referrer", "Vary": "Accept-Language"})
    return response


def failure_page(request: Request, error: ToolError) -> Response:
    topic = "unreachable" if error.is_outage else "broken"
    return linked_page(request, "notice.html", 503, topic=topic, code=error.code.value)


async def handle_page_refusal(request: Request, error: Exception) -> Response:
    """Answer an HTTP error: with a page if a learner has opened a link, and otherwise with JSON."""
    assert isinstance(error, HTTPException)
    first_segment = request.scope["path"].split("/")[1] if request.scope["path"].startswith("/") else ""
    if first_segment not in _LINKED_PAGES or error.status_code == 405:
        return refusal_response(error)
    if error.status_code != 404:
        topic = "busy"
    elif first_segment == "progress":
        topic = "ended"
    else:
        topic = "expired"
    response = linked_page(request, "notice.html", error.status_code, topic=topic, code=None)
    response.headers.update(error.headers or {})
    return response
