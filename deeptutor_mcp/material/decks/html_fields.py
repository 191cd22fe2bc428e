"""HTML, as Anki's fields and cards are, as Markdown with LaTeX."""

import html
import re
from collections.abc import Callable
from typing import Any

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from deeptutor_mcp.text.latex_prose import without_latex_blocks
from deeptutor_mcp.text.media_marks import Role

# Each HTML tag takes most of a kilobyte while its field is read.
MAX_HTML_TAGS = 20_000

# Takes a file's role and name, and gives what stands for it in the text.
MarkMedia = Callable[[Role, str], str]

SOUND = re.compile(r"\[sound:([^]]{1,500})\]")
_EMPHASIS = ("b", "strong", "i", "em")
_PLAIN = "0123456789+-−=()"
_SMALL_FORMS = {"sup": str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾"), "sub": str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")}


class _Converter(MarkdownConverter):
    def convert_div(self, _: Any, text: str, **__: Any) -> str:
        """In Anki's editor, a line."""
        return f"\n{text.strip(' ').strip(chr(10))}\n"

    def convert_hr(self, *_: Any, **__: Any) -> str:
        return "\n"

    def convert_hN(self, _: int, __: Any, text: str, *___: Any, **____: Any) -> str:
        """On a card, it only makes a line large."""
        return f"\n{text.strip()}\n"

    def convert_a(self, element: Tag, text: str, **_: Any) -> str:
        address = str(element.get("href", ""))
        is_link = re.fullmatch(r"https?://\S+", address) and text.strip() not in ("", address) and "\n" not in text
        return f"[{text}]({address})" if is_link else text

    def convert_sup(self, element: Tag, text: str, **_: Any) -> str:
        if not text.strip(_PLAIN + " "):
            return text.translate(_SMALL_FORMS[element.name])
        return f"<{element.name}>{text}</{element.name}>"

    convert_sub = convert_sup

    def convert_rt(self, _: Any, text: str, **__: Any) -> str:
        return f"({text.strip()})" if text.strip() else ""

    def convert_rp(self, *_: Any, **__: Any) -> str:
        return ""

    convert_title = convert_rp

    def convert_anki_mathjax(self, element: Tag, text: str, **_: Any) -> str:
        return rf"\[{text}\]" if element.get("block") == "true" else rf"\({text}\)"


# Escaping would put backslashes into LaTeX.
_CONVERTER = _Converter(escape_asterisks=False, escape_underscores=False, bullets="-", table_infer_header=True)


def parsed(markup: str) -> BeautifulSoup:
    """Raises ValueError for one with too many tags."""
    if markup.count("<") > MAX_HTML_TAGS:
        raise ValueError
    # The wrapper keeps a field that is only an address or a file's name from causing a warning.
    soup = BeautifulSoup(f"<main>{markup.strip(' ' + chr(10))}</main>", "html.parser")
    assert soup.main
    soup.main.unwrap()
    return soup


def as_text(field: str, mark: MarkMedia) -> str:
    return text_of(parsed(field), mark) if "<" in field else _tidy(html.unescape(field), mark)


def text_of(soup: BeautifulSoup, mark: MarkMedia) -> str:
    """It changes `soup`."""
    for element in soup.find_all(["img", "audio", "source"], src=True):
        element.insert_before(mark("picture" if element.name == "img" else "sound", str(element["src"])))
        element.unwrap()
    # A card is found by its front, and emphasis on all of it says nothing.
    for element in soup.find_all(_EMPHASIS):
        if element.get_text().strip() == soup.get_text().strip():
            element.unwrap()
    return _tidy(_CONVERTER.convert_soup(soup), mark)


def _tidy(text: str, mark: MarkMedia) -> str:
    text = without_latex_blocks(SOUND.sub(lambda match: mark("sound", match[1]), text))
    lines = "\n".join(line.rstrip() for line in text.replace("\xa0", " ").split("\n"))
    # One space before a line is left by the source's own line breaks. Indentation has more.
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)^ (?=\S)", "", lines)).strip("\n")
