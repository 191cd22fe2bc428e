"""Searches and slices long text. Offsets count Unicode code points.

A search compares folded text, which is text as people type it: without case, accents, ligatures or the shapes of quotes
and dashes.
"""

import re
import unicodedata
from bisect import bisect_right
from itertools import accumulate, islice
from typing import Any

EXCERPT_MARGIN = 200

# The accents of Latin, Greek and Cyrillic, the vowel points of Hebrew and Arabic, and what cannot be seen.
_LEFT_OUT = re.compile("[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652\u00ad\u200b\u2060\ufeff]")
_SHAPES = dict(zip("’‘ʼ“”„‐‑–—−đøłıħ", "'''\"\"\"-----dolih", strict=True)) | {"æ": "ae", "œ": "oe"}
_SHAPED = re.compile(f"[{''.join(_SHAPES)}]")
# Text is folded in blocks, so that tracing an offset refolds only one. A block ends between words where it can, since
# a letter and its accent must be folded together.
_BLOCK = re.compile(r".{1,4000}\S{0,100}", re.DOTALL)


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    plain = _SHAPED.sub(lambda match: _SHAPES[match[0]], _LEFT_OUT.sub("", decomposed))
    return unicodedata.normalize("NFC", plain)


class Folded:
    """A folded text whose offsets can be traced to the original. Folding changes lengths, as with ß and ﬁ."""

    def __init__(self, original: str) -> None:
        self._original = original
        self._block_starts = [match.start() for match in _BLOCK.finditer(original)] or [0]
        self._block_ends = [*self._block_starts[1:], len(original)]
        blocks = [fold(original[start:end]) for start, end in zip(self._block_starts, self._block_ends, strict=True)]
        self._folded_block_starts = [0, *accumulate(map(len, blocks[:-1]))]
        self.text = "".join(blocks)

    def offset_of(self, folded_offset: int) -> int:
        """Find the offset in the original of the character at this offset in the folded text."""
        block = bisect_right(self._folded_block_starts, folded_offset) - 1
        start = self._block_starts[block]
        offset_in_block = folded_offset - self._folded_block_starts[block]

        def folded_length_up_to(end: int) -> int:
            return len(fold(self._original[start:end]))

        possible_ends = range(start + 1, self._block_ends[block] + 1)
        return start + bisect_right(possible_ends, offset_in_block, key=folded_length_up_to)


def literal_matches(text: str, query: str, limit: int) -> list[dict[str, Any]]:
    """Find a phrase in the folded text, also across line breaks. Each match has its offset and the text around it."""
    folded = Folded(text)
    phrase = r"\s+".join(map(re.escape, re.split(r"\s+", fold(query))))
    matches = []
    for match in islice(re.finditer(phrase or re.escape(query), folded.text), limit):
        start = folded.offset_of(match.start())
        end = folded.offset_of(match.end())
        matches.append({"offset": start, "excerpt": text[max(0, start - EXCERPT_MARGIN) : end + EXCERPT_MARGIN]})
    return matches


def text_slice(text: str, offset: int, max_chars: int) -> dict[str, Any]:
    end = offset + max_chars
    return {"text": text[offset:end], "offset": offset, "total_chars": len(text), "has_more": end < len(text)}
