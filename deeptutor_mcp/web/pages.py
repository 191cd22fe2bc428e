"""Renders HTML pages: escaped, with no script, no outside request and no framing."""

import secrets
from functools import cache
from typing import TYPE_CHECKING, Any

from starlette.responses import HTMLResponse

from deeptutor_mcp.text.rendering import rendered

if TYPE_CHECKING:
    from jinja2 import Environment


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
    headers = {
        # No form-action: browsers apply it to the redirect back to the app as well.
        "Content-Security-Policy": f"default-src 'none'; style-src 'nonce-{nonce}'; base-uri 'none'; "
        "frame-ancestors 'none'",
        "X-Frame-Options": "DENY",
        "X-Content-Type-Options": "nosniff",
        "X-Robots-Tag": "noindex",
        "Cache-Control": "no-store",
        # Under no-referrer a browser posts the form with `Origin: null`, which the guard refuses.
        "Referrer-Policy": "same-origin",
    }
    return HTMLResponse(_templates().get_template(template).render(nonce=nonce, **values), status, headers)
