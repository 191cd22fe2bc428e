"""Converts HTML quickly by converting each shape only once.

Parsing and converting one side of a card takes many times as long as Anki takes to render it. But the cards of a deck
differ mostly in their words and pictures, while their tags and spacing come from a few templates. So the words are
replaced by slots, the shape that remains is converted and remembered, and the words are put into the result.

The result is the same as that of converting the HTML itself. Where that is not certain, no shape is used.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from deeptutor_mcp.material.decks.media import MarkMedia
from deeptutor_mcp.text.media_marks import Role

# Takes HTML and gives one or more texts. It must be hashable, and equal only to a conversion with the same results.
Conversion = Callable[[str, MarkMedia], list[str]]

MAX_SHAPE_CHARS = 50_000
REMEMBERED_SHAPES = 512

# Unicode reserves these characters for a program's internal use.
_WORDS_SLOT = "\ufdd0"
_PICTURE_SLOT = "\ufdd1"
_NUMBERED_SLOT = re.compile(f"{_WORDS_SLOT}([0-9]+){_WORDS_SLOT}")

_ATTRIBUTES = r"""(?:[ \t\n]+[\w:-]+(?:=(?:"[^"]*"|'[^']*'|[^\s"'<>=`]+))?)*+[ \t\n]*"""
# What becomes of these elements depends on their text, so the text stays in the shape.
_TEXT_MATTERS = "a|sub|sup|code|kbd|samp"
_SHAPE_PARTS = [
    r"\s",
    rf"</?(?!(?:{_TEXT_MATTERS}|script|style)\b)[a-z][a-z0-9-]*+{_ATTRIBUTES}/?>",
    *(rf"<{name}{_ATTRIBUTES}>[^<]*+</{name}>" for name in _TEXT_MATTERS.split("|")),
    *(rf"<{name}{_ATTRIBUTES}>.*?</{name}>" for name in ("script", "style")),
    r"<!--[^<>]*?-->",
    # Entities, but none that could stand for a slot.
    r"&(?:[A-Za-z]+;|#[0-9]{1,4};|#x[0-9A-Fa-f]{1,3};|(?= ))",
]
# A stretch of shape, and then words with single spaces between them, or a sign that no part of a shape explains.
_SHAPE_THEN_WORDS = re.compile(rf"((?:{'|'.join(_SHAPE_PARTS)})*+)([^\s<&]++(?: [^\s<&]++)*+|[<&]|\Z)", re.DOTALL)
_PICTURE_NAME = re.compile(r'(<img(?: [a-z]+="[^"<>]*")*? src=")([^"<>&]+)"')


class _Converted(NamedTuple):
    # Each text as a format string, which takes the words and then the marks of the media.
    formats: list[str]
    # The pictures and sounds in the shape, in order. A picture's name may be a numbered slot.
    media: list[tuple[Role, str]]


def convert_by_shape(markup: str, convert: Conversion, mark: MarkMedia) -> list[str]:
    """Return the same as `convert(markup, mark)`, but faster. `mark` gives the text for a picture or a sound."""
    if len(markup) > MAX_SHAPE_CHARS or _WORDS_SLOT in markup or _PICTURE_SLOT in markup:
        return convert(markup, mark)
    without_names, name_by_slot = _take_out_picture_names(markup)
    shape, words = _take_out_words(without_names)
    # A lone < or & among the words is markup that the pattern did not understand.
    if "<" in words or "&" in words:
        return convert(markup, mark)
    converted = _convert_shape(shape, convert, ())
    marks = []
    if converted.media:
        marks = [mark(role, name_by_slot.get(name, name)) for role, name in converted.media]
        # A file that is left out changes the spacing around it.
        left_out = tuple(number for number, media_mark in enumerate(marks) if not media_mark)
        converted = _convert_shape(shape, convert, left_out)
    return [text.format(*words, *marks) for text in converted.formats]


def _take_out_picture_names(markup: str) -> tuple[str, dict[str, str]]:
    name_by_slot: dict[str, str] = {}
    if "<img" not in markup:
        return markup, name_by_slot

    def take_out(picture: re.Match[str]) -> str:
        slot = f"{_PICTURE_SLOT}{len(name_by_slot)}"
        name_by_slot[slot] = picture[2]
        return f'{picture[1]}{slot}"'

    return _PICTURE_NAME.sub(take_out, markup), name_by_slot


def _take_out_words(markup: str) -> tuple[str, tuple[str, ...]]:
    """Split HTML into its shape and the words for the shape's slots."""
    stretches, words = zip(*_SHAPE_THEN_WORDS.findall(markup), strict=True)
    # Only the end of the text matches with no words.
    slot_count = words.index("")
    return _WORDS_SLOT.join(stretches[: slot_count + 1]), words[:slot_count]


@lru_cache(REMEMBERED_SHAPES)
def _convert_shape(shape: str, convert: Conversion, left_out: tuple[int, ...]) -> _Converted:
    """Convert a shape into format strings. `left_out` has the indexes of the media that get no mark."""
    slot_numbers = count()
    media: list[tuple[Role, str]] = []

    def next_slot() -> str:
        return f"{_WORDS_SLOT}{next(slot_numbers)}{_WORDS_SLOT}"

    def mark_with_slot(role: Role, name: str) -> str:
        is_left_out = len(media) in left_out
        media.append((role, name))
        slot = next_slot()
        return "" if is_left_out else slot

    numbered = re.sub(_WORDS_SLOT, lambda _: next_slot(), shape)
    texts = convert(numbered, mark_with_slot)
    escaped = [text.replace("{", "{{").replace("}", "}}") for text in texts]
    return _Converted([_NUMBERED_SLOT.sub(r"{\1}", text) for text in escaped], media)
