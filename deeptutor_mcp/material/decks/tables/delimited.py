"""The rows of a CSV or TSV. A stray quote stays in its own line, and never swallows the rows below it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from deeptutor_mcp.material.decks.cards import DeckCard, as_anki_tag
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

MAX_COLUMNS, MAX_ROW_CHARS = 100_000, 5_000_000

# A field that is too long is listed as such, by its reader.
csv.field_size_limit(MAX_ROW_CHARS)


class _Lines:
    """Hands lines to the csv module, and can go back to where a row began."""

    def __init__(self, text: str, delimiter: str) -> None:
        self._text, self._delimiter = text, delimiter
        self.start = self.place = self._separators = 0

    def begin_row(self, place: int) -> None:
        self.start = self.place = place
        self._separators = 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if self.place >= len(self._text):
            raise StopIteration
        end = self._text.find("\n", self.place) + 1 or len(self._text)
        self._separators += self._text.count(self._delimiter, self.place, end)
        if self._separators > MAX_COLUMNS or end - self.start > MAX_ROW_CHARS:
            raise UnusableFileError(Reason.TOO_WIDE)
        line, self.place = self._text[self.place : end], end
        return f"{bare}\n" if (bare := line.rstrip(" \n")).endswith('"') else line


def rows_of(text: str, delimiter: str) -> Iterator[list[str]]:
    if delimiter in '"\n':
        raise UnusableFileError(Reason.DAMAGED)
    lines, skips_space = _Lines(text, delimiter), delimiter in ",;"
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=skips_space, strict=True)
    while lines.place < len(text):
        lines.begin_row(lines.place)
        try:
            row = next(reader)
            is_stray = delimiter == "\t" and _are_rows(text[lines.start : lines.place], len(row))
        except csv.Error:
            is_stray = True
        if is_stray:
            lines.begin_row(lines.start)
            line = next(lines).removesuffix("\n")
            row = next(csv.reader([line], delimiter=delimiter)) if skips_space else line.split(delimiter)
        yield row


def _are_rows(text: str, width: int) -> bool:
    """Whether what was read as one row is several, as with a ditto mark on two of Quizlet's cards."""
    lines = text.removesuffix("\n").split("\n", MAX_COLUMNS)
    return len(lines) > 1 and width > 1 and all(each.count("\t") == width - 1 and each[0] != "\t" for each in lines)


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
