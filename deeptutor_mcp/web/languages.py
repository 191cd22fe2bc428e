"""The pages' two languages."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from starlette.requests import Request

_RANGE = re.compile(r"\s*(en|zh)(?:-[a-z0-9-]*)?\s*(?:;\s*q\s*=\s*([01](?:\.[0-9]{0,3})?))?\s*")


def language_for(accept_language: str) -> str:
    """Which of our languages an Accept-Language header prefers. English if it names neither."""
    best_language = "en"
    best_weight = 0.0
    for entry in accept_language[:500].lower().split(","):
        match = _RANGE.fullmatch(entry)
        if not match:
            continue
        weight = float(match[2] or 1)
        if weight > best_weight:
            best_language = match[1]
            best_weight = weight
    return best_language


def language_of(request: Request) -> str:
    return language_for(request.headers.get("accept-language", ""))


@cache
def words_in(language: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "templates" / f"words.{language}.toml").read_text(encoding="utf-8"))
