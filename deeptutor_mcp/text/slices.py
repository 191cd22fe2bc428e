"""Slicing and searching long text. Offsets count Unicode code points."""

import re
from itertools import islice
from typing import Any

EXCERPT_MARGIN = 200


def text_slice(text: str, offset: int, max_chars: int) -> dict[str, Any]:
    end = offset + max_chars
    return {"text": text[offset:end], "offset": offset, "total_chars": len(text), "has_more": end < len(text)}


def literal_matches(text: str, query: str, limit: int) -> list[dict[str, Any]]:
    # Searching a case-folded copy would shift offsets wherever folding changes the length, as with ß and İ.
    found = re.finditer(re.escape(query), text, re.IGNORECASE)
    return [
        {
            "offset": match.start(),
            "excerpt": text[max(0, match.start() - EXCERPT_MARGIN) : match.end() + EXCERPT_MARGIN],
        }
        for match in islice(found, limit)
    ]
