"""The pages' two languages."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from starlette.requests import Request

_RANGE = re.compile(r"\s*(en|zh)(?:-[a-z0-9-]*)?\s*(?:;\s*q\s*=\s*([01](?:\.[0-9]{0,3})?))?\s*")


def language_for(accept_language: str) -> str:
    ranges = (_RANGE.fullmatch(each) for each in accept_language[:500].lower().split(","))
    weighed = [(weight, match[1]) for match in ranges if match and (weight := float(match[2] or 1))]
    return max(weighed, key=lambda pair: pair[0], default=(0, "en"))[1]


def language_of(request: Request) -> str:
    return language_for(request.headers.get("accept-language", ""))


@cache
def words_in(language: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "templates" / f"words.{language}.toml").read_text(encoding="utf-8"))
