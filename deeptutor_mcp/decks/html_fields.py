"""Anki's fields, which are HTML, as Markdown with LaTeX, and back."""

import html
import re
from typing import Any

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from deeptutor_mcp.decks.cards import FileDeck
from deeptutor_mcp.text.maths import with_brackets

# Each takes most of a kilobyte while a field is read.
MAX_HTML_TAGS = 20_000

_SOUND = re.compile(r"\[sound:[^]]{0,500}\]")
_ANKIS_MARKUP = re.compile(r"\[(?=sound:|/?(\$\$?|latex)\])")
_IMAGE = re.compile(r"<img\b", re.IGNORECASE)
_EMPHASIS = ("b", "strong", "i", "em")
_OLDER_LATEX = {"[$$]": r"\[", "[/$$]": r"\]", "[$]": r"\(", "[/$]": r"\)", "[latex]": "", "[/latex]": ""}


class _Converter(MarkdownConverter):
    def convert_div(self, _: Any, text: str, **__: Any) -> str:
        """In Anki's editor, a line."""
        return f"\n{text.strip(' ').strip(chr(10))}\n"

    def convert_img(self, *_: Any, **__: Any) -> str:
        return ""

    def convert_sup(self, _: Any, text: str, **__: Any) -> str:
        return _raised_or_lowered("^", text)

    def convert_sub(self, _: Any, text: str, **__: Any) -> str:
        return _raised_or_lowered("_", text)

    def convert_anki_mathjax(self, _: Any, text: str, **__: Any) -> str:
        return rf"\({text}\)"


# Escaping would put backslashes into LaTeX.
_CONVERTER = _Converter(escape_asterisks=False, escape_underscores=False, heading_style="ATX", bullets="-")


def count_media(deck: FileDeck, fields: str) -> None:
    deck.images += len(_IMAGE.findall(fields))
    deck.sounds += len(_SOUND.findall(fields))


def as_text(field: str) -> str:
    if field.count("<") > MAX_HTML_TAGS:
        raise ValueError
    field = _SOUND.sub("", field)
    for old, new in _OLDER_LATEX.items():
        field = field.replace(old, new)
    if "<" in field:
        soup = BeautifulSoup(field.strip(" \n"), "html.parser")
        for hidden in soup.find_all(style=re.compile(r"display:\s*none")):
            hidden.extract()
        # A card is found by its front, and emphasis on all of it says nothing.
        while len(soup.contents) == 1 and isinstance(only := soup.contents[0], Tag) and only.name in _EMPHASIS:
            only.unwrap()
        field = _CONVERTER.convert_soup(soup)
    else:
        field = html.unescape(field)
    lines = (line.rstrip() for line in field.replace("\xa0", " ").split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")


def as_html(text: str) -> str:
    escaped = html.escape(with_brackets(text).replace("\x1f", " ").replace("\t", "    "), quote=False)
    escaped = _ANKIS_MARKUP.sub("&#91;", escaped)
    return re.sub(r"(?m)^ +| {2,}", lambda spaces: "&nbsp;" * len(spaces[0]), escaped).replace("\n", "<br>")


def _raised_or_lowered(mark: str, text: str) -> str:
    return f"{mark}({text})" if len(text.strip()) > 1 else f"{mark}{text}" if text.strip() else text
