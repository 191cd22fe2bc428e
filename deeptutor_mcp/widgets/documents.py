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
        style = _source("widget.css") + (files("deeptutor_mcp.text") / "rendering.css").read_text(encoding="utf-8")
        words = json.dumps(tomllib.loads(_source("words.toml")), ensure_ascii=False)
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1"><title>DeepTutor</title>'
            f"<style>{style}</style></head><body><main></main>"
            f"<script>const WORDS = {words};\n{_source('host.js')}{_source(f'{self.name}.js')}</script></body></html>"
        )


CARDS = Widget("cards", 2)
QUIZ = Widget("quiz", 2)
PROGRESS = Widget("progress", 2)
WIDGETS = {uri: widget for widget in (CARDS, QUIZ, PROGRESS) for uri in widget.uris}


def _source(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")
