"""Writes cards as CSV."""

import csv
import io
import re
from collections.abc import Iterable

from deeptutor_mcp.material.decks.cards import DeckCard, as_anki_tag

# What keeps a spreadsheet from reading a cell as a formula.
GUARDED = re.compile(r"'*[=+\-@\t\r]")


def as_csv(cards: Iterable[tuple[DeckCard, str]]) -> bytes:
    """Each card comes with its kind."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["front", "back", "example", "tags", "suspended", "kind"])
    for card, kind in cards:
        tags = " ".join(map(as_anki_tag, card.tags))
        cells = (card.front, card.back, card.example, tags, "yes" if card.is_suspended else "", kind)
        writer.writerow([f"'{cell}" if GUARDED.match(cell) else cell for cell in cells])
    # Without its mark, Excel does not read it as UTF-8.
    return text.getvalue().encode("utf-8-sig", errors="replace")
