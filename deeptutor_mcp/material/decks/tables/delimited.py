"""Reads the rows of a CSV or TSV, and writes cards as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from deeptutor_mcp.material.decks.cards import DeckCard, as_anki_tag
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.text.spacing import trimmed
from deeptutor_mcp.text.superscripts import without_sup_and_sub_tags

MAX_COLUMNS = 100_000
MAX_ROW_CHARS = 5_000_000
EXPORT_HEADINGS = ("front", "back", "example", "tags", "suspended", "kind")

# A spreadsheet takes a cell that starts with one of these signs for a formula, unless an apostrophe comes first.
_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")


def rows_of(text: str, delimiter: str) -> Iterator[list[str]]:
    """Split a text into rows of cells. A stray quote stays in its own line, and never swallows the rows below it."""
    if delimiter in '"\n':
        raise UnusableFileError(Reason.DAMAGED)
    # A cell that is too long for a card is still read, so that its row can be listed as skipped.
    csv.field_size_limit(MAX_ROW_CHARS)
    file = io.StringIO(text)
    skips_space = delimiter in ",;"
    while file.tell() < len(text):
        row_start = file.tell()
        lines = _lines_of_a_row(file, delimiter)
        try:
            row = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=skips_space, strict=True))
            has_stray_quote = delimiter == "\t" and _is_several_rows(text[row_start : file.tell()], len(row))
        except csv.Error:
            has_stray_quote = True
        if has_stray_quote:
            file.seek(row_start)
            line = next(_lines_of_a_row(file, delimiter)).removesuffix("\n")
            row = next(csv.reader([line], delimiter=delimiter)) if skips_space else line.split(delimiter)
        yield row


def _lines_of_a_row(file: io.StringIO, delimiter: str) -> Iterator[str]:
    """Yield the next lines for as long as the csv module takes them for one row, or until they pass a row's limits."""
    row_start = file.tell()
    delimiter_count = 0
    for line in file:
        delimiter_count += line.count(delimiter)
        if delimiter_count > MAX_COLUMNS or file.tell() - row_start > MAX_ROW_CHARS:
            raise UnusableFileError(Reason.TOO_WIDE)
        # The csv module would refuse a space after a closing quote.
        without_spaces = line.rstrip(" \n")
        yield f"{without_spaces}\n" if without_spaces.endswith('"') else line


def _is_several_rows(text: str, width: int) -> bool:
    """Whether a row of several lines is really several rows, joined by stray quotes such as two ditto marks."""
    lines = text.removesuffix("\n").split("\n", MAX_COLUMNS)
    return len(lines) > 1 and width > 1 and all(line.count("\t") == width - 1 and line[0] != "\t" for line in lines)


def as_csv(cards: Iterable[DeckCard]) -> bytes:
    """Write cards as a file that a spreadsheet can safely open."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(EXPORT_HEADINGS)
    for card in cards:
        # A reader drops the spaces before a cell, which may uncover a formula.
        texts = [trimmed(without_sup_and_sub_tags(text)) for text in (card.front, card.back, card.example)]
        tags = " ".join(map(as_anki_tag, card.tags))
        cells = (*texts, tags, "yes" if card.is_suspended else "", "mistake" if card.is_mistake else "card")
        writer.writerow([f"'{cell}" if _FORMULA_START.match(cell) else cell for cell in cells])
    # Without a byte order mark, Excel does not read the file as UTF-8.
    return text.getvalue().encode("utf-8-sig", errors="replace")


def without_formula_guard(cell: str) -> str:
    """Remove the apostrophe that `as_csv` puts before what looks like a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell
