"""Text as people type it when they search: without case, accents, ligatures or the shapes of quotes and dashes."""

import re
import unicodedata
from bisect import bisect_right
from itertools import accumulate, islice
from typing import Any

# The accents of Latin, Greek and Cyrillic, the vowel points of Hebrew and Arabic, and what cannot be seen.
_LEFT_OUT = re.compile("[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652\u00ad\u200b\u2060\ufeff]")
_SHAPES = dict(zip("’‘ʼ“”„‐‑–—−đøłıħ", "'''\"\"\"-----dolih", strict=True)) | {"æ": "ae", "œ": "oe"}
_SHAPED = re.compile(f"[{''.join(_SHAPES)}]")
# It ends between words where it can, since a letter and its accent must be folded together.
_BLOCK = re.compile(r".{1,4000}\S{0,100}", re.DOTALL)


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _LEFT_OUT.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))
    return unicodedata.normalize("NFC", _SHAPED.sub(lambda match: _SHAPES[match[0]], bare))


class Folded:
    """A folded text that knows its way back: folding changes lengths, as with ß and ﬁ."""

    def __init__(self, original: str) -> None:
        self._original = original
        self._starts = [match.start() for match in _BLOCK.finditer(original)] or [0]
        self._ends = [*self._starts[1:], len(original)]
        blocks = [fold(original[start:end]) for start, end in zip(self._starts, self._ends, strict=True)]
        self._folded_starts = [0, *accumulate(map(len, blocks[:-1]))]
        self.text = "".join(blocks)

    def offset_of(self, folded_offset: int) -> int:
        """Where the character lies that was folded to this place."""
        number = bisect_right(self._folded_starts, folded_offset) - 1
        start, end, within = self._starts[number], self._ends[number], folded_offset - self._folded_starts[number]
        places = range(start + 1, end + 1)
        return start + bisect_right(places, within, key=lambda place: len(fold(self._original[start:place])))


EXCERPT_MARGIN = 200


def text_slice(text: str, offset: int, max_chars: int) -> dict[str, Any]:
    end = offset + max_chars
    return {"text": text[offset:end], "offset": offset, "total_chars": len(text), "has_more": end < len(text)}


def literal_matches(text: str, query: str, limit: int) -> list[dict[str, Any]]:
    """The phrase, however it is wrapped, and regardless of what `fold` leaves out."""
    folded, phrase = Folded(text), r"\s+".join(map(re.escape, re.split(r"\s+", fold(query))))
    found = islice(re.finditer(phrase or re.escape(query), folded.text), limit)
    spans = (map(folded.offset_of, match.span()) for match in found)
    return [
        {"offset": start, "excerpt": text[max(0, start - EXCERPT_MARGIN) : end + EXCERPT_MARGIN]}
        for start, end in spans
    ]
