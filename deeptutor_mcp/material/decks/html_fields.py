"""Turns the HTML of Anki's fields and cards into the text that we store: Markdown with LaTeX and marks for media.

Each function raises ValueError for HTML with too many tags.
"""

import html
import re

from deeptutor_mcp.material.decks.html_shapes import convert_by_shape
from deeptutor_mcp.material.decks.html_to_markdown import ClozeToMarkdown, Hiding, ToMarkdown
from deeptutor_mcp.material.decks.media import SOUND, MarkMedia
from deeptutor_mcp.text.maths import without_latex_blocks

# A line break in HTML's source leaves one space before the next line. Real indentation has more.
_STRAY_SPACE = re.compile(r"(?m)^ (?=\S)")
_BLANK_LINES = re.compile(r"\n{3,}")


def as_text(field: str, mark: MarkMedia, hiding: Hiding | None = None) -> str:
    """Convert a field. One with no tags keeps its own spacing."""
    if "<" not in field:
        return _tidy(html.unescape(field), mark)
    return html_as_text(field, mark, hiding)


def html_as_text(markup: str, mark: MarkMedia, hiding: Hiding | None = None) -> str:
    """Convert HTML, in which a run of spaces is one space."""
    (text,) = convert_by_shape(markup, ToMarkdown(hiding), mark)
    return _tidy(text, mark)


def cloze_as_texts(markup: str, mark: MarkMedia, hidden_selectors: frozenset[str]) -> list[str]:
    """Convert a cloze with its blanks filled in. Returns the whole text, and then the content of each blank."""
    return [_tidy(text, mark) for text in convert_by_shape(markup, ClozeToMarkdown(hidden_selectors), mark)]


def without_extra_blank_lines(text: str) -> str:
    if "\n\n\n" in text:
        text = _BLANK_LINES.sub("\n\n", text)
    return text.strip("\n")


def _tidy(text: str, mark: MarkMedia) -> str:
    """Convert Anki's markup in square brackets, and remove the spacing that means nothing."""
    if "[" in text:
        text = without_latex_blocks(SOUND.sub(lambda sound: mark("sound", sound[1]), text))
    text = "\n".join([line.rstrip() for line in text.replace("\xa0", " ").split("\n")])
    if text.startswith(" ") or "\n " in text:
        text = _STRAY_SPACE.sub("", text)
    return without_extra_blank_lines(text)
