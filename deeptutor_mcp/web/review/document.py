"""The review page's HTML, which is the same for every learner and holds no data, and its other fixed files."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from deeptutor_mcp.widgets.documents import script_of, shared_style

_ICON_PIXELS = "512x512"


@dataclass(frozen=True)
class Document:
    html: str
    content_security_policy: str


@cache
def review_document() -> Document:
    style = shared_style() + file_text("page.css")
    script = "\n".join(
        [script_of("round.js", more_words=file_text("words.toml")), file_text("phone.js"), file_text("page.js")]
    )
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
    return Document(html, policy)


def manifest_for(secret: str) -> dict[str, object]:
    """What a phone needs to put the link on its home screen. The scope lets a pasted new link open in the same app."""
    return {
        "name": "DeepTutor",
        "start_url": f"./{secret}",
        "scope": "./",
        "display": "standalone",
        "background_color": "#ffffff",
        "icons": [{"src": "icon.png", "sizes": _ICON_PIXELS, "type": "image/png", "purpose": "any maskable"}],
    }


@cache
def file_bytes(name: str) -> bytes:
    return (files(__package__) / name).read_bytes()


def file_text(name: str) -> str:
    return file_bytes(name).decode()


def _hash_of(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
