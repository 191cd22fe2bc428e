"""Renders HTML pages in two languages: escaped, with no script, no outside request and no framing."""

import re
import secrets
import tomllib
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.text.rendering import rendered
from deeptutor_mcp.web.guard import refusal_response

if TYPE_CHECKING:
    from jinja2 import Environment

_LANGUAGE_WITH_WEIGHT = re.compile(r"\s*(en|zh)(?:-[a-z0-9-]*)?\s*(?:;\s*q\s*=\s*([01](?:\.[0-9]{0,3})?))?\s*")
# For whatever lies behind a secret link: no proxy or browser may keep it, and its address goes to no other site.
PRIVATE_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_LINKED_PAGES = ("progress", "upload", "download")


def language_for(accept_language: str) -> str:
    """Which of our languages an Accept-Language header prefers. English if it names neither."""
    matches = filter(None, map(_LANGUAGE_WITH_WEIGHT.fullmatch, accept_language[:500].lower().split(",")))
    choices = [("en", 0.0)] + [(match[1], float(match[2] or 1)) for match in matches]
    language, _ = max(choices, key=lambda choice: choice[1])
    return language


def language_of(request: Request) -> str:
    return language_for(request.headers.get("accept-language", ""))


def words_for(request: Request) -> dict[str, Any]:
    return words_in(language_of(request))


@cache
def words_in(language: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "templates" / f"words.{language}.toml").read_text(encoding="utf-8"))


@cache
def _templates() -> "Environment":
    # Loaded on first use: most processes never show a page.
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    loader = ChoiceLoader([PackageLoader(__package__), PackageLoader("deeptutor_mcp", "text")])
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["drawn"] = lambda text, **how: Markup(rendered(text, media_at="?media=", **how))
    return templates


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    nonce = secrets.token_urlsafe(16)
    headers = PRIVATE_HEADERS | {
        # No form-action: browsers apply it to the redirect back to the app as well.
        "Content-Security-Policy": f"default-src 'none'; style-src 'nonce-{nonce}'; base-uri 'none'; "
        "frame-ancestors 'none'",
        "X-Frame-Options": "DENY",
        # Under no-referrer a browser posts the form with `Origin: null`, which the guard refuses.
        "Referrer-Policy": "same-origin",
    }
    return HTMLResponse(_templates().get_template(template).render(nonce=nonce, **values), status, headers)


def linked_page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """Render a page behind a secret link. It may have no form, and its address is kept out of Referer headers."""
    response = page(template, status, words=words_for(request), **values)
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
