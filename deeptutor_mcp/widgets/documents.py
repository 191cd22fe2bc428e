"""Each widget as one HTML document, and the `_meta` that announces it to a host: the chat app that shows it."""

import json
import tomllib
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any

MIME_TYPE = "text/html;profile=mcp-app"
# The `_meta` that lets a widget call a tool in ChatGPT. Other hosts allow that by default.
CALLED_BY_A_WIDGET = {"openai/widgetAccessible": True}


@dataclass(frozen=True)
class Widget:
    name: str
    # Hosts cache a document by its address, so raise this when the document changes. Earlier addresses keep working.
    version: int
    scripts: tuple[str, ...]

    @property
    def uris(self) -> list[str]:
        return [f"ui://dt/{self.name}-{version}" for version in range(1, self.version + 1)]

    @property
    def tool_meta(self) -> dict[str, Any]:
        """The `_meta` that ties a tool to this widget: the standard's key, and two older ones that some hosts need."""
        uri = self.uris[-1]
        return {"ui": {"resourceUri": uri}, "ui/resourceUri": uri, "openai/outputTemplate": uri}

    def resource_meta(self, domain: str | None) -> dict[str, Any]:
        ui: dict[str, Any] = {"prefersBorder": True, "csp": {"connectDomains": [], "resourceDomains": []}}
        if domain:
            ui["domain"] = domain
        return {"ui": ui}

    @cached_property
    def html(self) -> str:
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1"><title>DeepTutor</title>'
            f"<style>{shared_style()}</style></head><body><main></main>"
            f"<script>{script_of('chat.js', *self.scripts)}</script></body></html>"
        )


CARDS = Widget("cards", 3, ("round.js", "cards.js"))
QUIZ = Widget("quiz", 3, ("quiz.js",))
PROGRESS = Widget("progress", 3, ("progress.js",))
WIDGETS = {uri: widget for widget in (CARDS, QUIZ, PROGRESS) for uri in widget.uris}


def shared_style() -> str:
    return _source("widget.css") + (files("deeptutor_mcp.text") / "rendering.css").read_text(encoding="utf-8")


def script_of(*names: str, more_words: str = "") -> str:
    """Join the named scripts into one, after the shared helpers and `WORDS`: the interface's text in each language.

    `more_words` is TOML in the form of words.toml, with a page's own text to add.
    """
    words = tomllib.loads(_source("words.toml"))
    for language, added in tomllib.loads(more_words).items():
        # "errors" is a nested table, which a plain merge would replace instead of extending.
        all_errors = words[language]["errors"] | added["errors"]
        words[language] |= added
        words[language]["errors"] = all_errors
    scripts = map(_source, ("shared.js", "speech.js", *names))
    return "\n".join([f"const WORDS = {json.dumps(words, ensure_ascii=False)};", *scripts])


def _source(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")
