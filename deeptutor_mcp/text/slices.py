"""Slicing and searching long text. Offsets count Unicode code points."""

import re
from itertools import islice
from typing import Any

from deeptutor_mcp.text.folding import Folded, fold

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
