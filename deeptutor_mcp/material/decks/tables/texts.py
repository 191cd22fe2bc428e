"""Finds the table in a text: a spreadsheet's CSV or TSV, or a list such as Quizlet exports."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from deeptutor_mcp.material.decks.cards import MAX_CARDS, MAX_SIDE_CHARS
from deeptutor_mcp.material.decks.tables.columns import SAMPLE_ROWS, layout_of
from deeptutor_mcp.material.decks.tables.delimited import rows_of
from deeptutor_mcp.material.decks.tables.table import Row, Table
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

Entry = TypeVar("Entry")

SAMPLE_CHARS = 200_000
# Rows with the same sides make one card, and a side may have many lines.
MAX_ROWS = 10 * MAX_CARDS

_IN_PROSE_TOO = ";,，:|"
_SENTENCE = re.compile(r"(, |，)[^,，]*[.!?。！？]$")
_COMMENT = re.compile(r"(?m)^(?:# |//)[^\t\n]*\n")
_ANKIS_HTML = re.compile(r"&nbsp;|<br ?/?>|</(?:div|b|i|u|span|font)>|<img [^>]*src=|\[sound:")
# In a deck that teaches HTML, the tags are the text.
_ONLY_TAGS = re.compile(r"(?:</?(?!img)[a-z0-9]+ ?/?>)+|&[a-z]+;")


def table_in(text: str, *, is_delimited: bool, is_surely_a_deck: bool) -> Table | None:
    """None if it is no such table. `is_delimited` is what its name says."""
    if hint := re.match(r'"?sep=(.)"?\n', text):
        return _delimited(text[hint.end() :], hint[1])
    sample = _COMMENT.sub("", text[:SAMPLE_CHARS]).strip()
    if is_delimited:
        return _delimited(text, max("\t,;|", key=lambda each: _rows_split_by(sample, each)))
    if _has_tabs_between_sides(sample):
        return _delimited(text, "\t")
    if delimiter := next((each for each in ",;" if _is_delimited_by(sample, each)), None):
        return _delimited(text, delimiter)
    if not (separators := _separators_in(sample, is_surely_a_deck=is_surely_a_deck)):
        return None
    between_cards, between_sides = separators
    if between_cards == "\n" and between_sides in _IN_PROSE_TOO and _has_more_columns(sample, between_sides):
        return _delimited(text, between_sides)
    entries = _within_limits(text.split(between_cards, MAX_ROWS))
    rows = [Row(number, entry.strip("\n").split(between_sides, 1)) for number, entry in enumerate(entries, 1)]
    return Table(_with_continued_backs(rows, between_cards))


def _delimited(text: str, delimiter: str) -> Table:
    rows = [Row(number, cells) for number, cells in enumerate(_within_limits(rows_of(text, delimiter)), 1)]
    if delimiter != "\t":
        return Table(rows)
    cells = [cell for row in rows[:SAMPLE_ROWS] for cell in row.cells]
    is_html = any(map(_ANKIS_HTML.search, cells)) and not any(map(_ONLY_TAGS.fullmatch, cells))
    is_a_list = all(len(row.cells) <= 2 for row in rows[:SAMPLE_ROWS])
    return Table(_with_continued_backs(rows, "\n") if is_a_list else rows, is_html=is_html)


def _within_limits(entries: Iterable[Entry]) -> list[Entry]:
    if len(listed := list(islice(entries, MAX_ROWS + 1))) > MAX_ROWS:
        raise UnusableFileError(Reason.DECK_TOO_LARGE)
    return listed


def _with_continued_backs(rows: list[Row], between_cards: str) -> list[Row]:
    """Quizlet does not quote a definition that holds what stands between cards."""
    joined: list[Row] = []
    for row in rows:
        goes_on = len(row.cells) == 1 and row.filled and not row.cells[0].startswith(("# ", "//", "{{c"))
        if goes_on and joined and len(joined[-1].filled) == 2 and len(joined[-1].cells[1]) <= MAX_SIDE_CHARS:
            joined[-1].cells[1] += between_cards + row.cells[0]
        else:
            joined.append(row)
    return joined


def _has_tabs_between_sides(sample: str) -> bool:
    """Prose has a tab at the start of a line, if at all. A list begins with a card, or with a title and then one."""
    has_tab = ["\t" in line.strip("\t") for line in sample.split("\n")[:SAMPLE_ROWS] if line.strip()]
    return sum(has_tab) >= max(2, (0.3 if has_tab[:1] == [True] else 0.7) * len(has_tab))


def _is_delimited_by(sample: str, delimiter: str) -> bool:
    """Whether a text with no telling name has headings, or a spreadsheet's quoted cells."""
    rows = [Row(0, cells) for cells in islice(rows_of(sample, delimiter), SAMPLE_ROWS) if cells]
    if len(rows) < 2 or sum(len(row.cells) == len(rows[-1].cells) > 1 for row in rows) < 0.8 * len(rows):
        return False
    if f'{delimiter}"' in sample and len(rows) > 2:
        return True
    layout = layout_of(Table(rows))
    return layout.has_headings and layout.is_certain


def _has_more_columns(sample: str, delimiter: str) -> bool:
    """A list's backs have a comma here and there. The same number of them in every line makes a table."""
    widths = [len(row) for row in islice(rows_of(sample, delimiter), SAMPLE_ROWS) if row]
    return len(widths) > 1 and min(widths) == max(widths) > 2


def _rows_split_by(sample: str, delimiter: str) -> int:
    """How many rows have the usual number of cells, if that is more than one."""
    widths = [len(row) for row in islice(rows_of(sample, delimiter), SAMPLE_ROWS) if len(row) > 1]
    return len(widths) + max(map(widths.count, set(widths)), default=0)


def _separators_in(sample: str, *, is_surely_a_deck: bool) -> tuple[str, str] | None:
    """What Quizlet's user chose to put between cards and between their sides."""
    runs = [match[0] for match in islice(re.finditer(r"([^\w\s.{}()*$`])\1+|=>|->", sample), 50)]
    fits = []
    for between_cards in dict.fromkeys(["\n", "\n\n", ";", *runs]):
        cards = [each.strip("\n") for each in sample.split(between_cards) if each.strip()][:SAMPLE_ROWS]
        for between_sides in dict.fromkeys(["\t", *runs, " - ", " – ", " = ", "|", ";", ",", "，", ":"]):
            # Prose has commas too, but not exactly one in each line.
            is_strict = between_sides in _IN_PROSE_TOO and not is_surely_a_deck
            pairs = [each.split(between_sides, 2 if is_strict else 1) for each in cards]
            if is_strict and between_sides in ",，":
                pairs = [each for each, line in zip(pairs, cards, strict=True) if not _SENTENCE.search(line)]
            share = sum(len(each) == 2 and bool(each[0].strip()) for each in pairs) / max(1, len(cards))
            is_enough = share > 0.5 if is_surely_a_deck else share >= (0.9 if is_strict else 0.8)
            if is_enough and len(cards) >= (1 if is_surely_a_deck else 3 if is_strict else 2):
                rank = (len(cards) > 1, between_sides not in _IN_PROSE_TOO, round(share, 1))
                fits.append((rank, (between_cards, between_sides)))
    return max(fits, key=lambda each: each[0])[1] if fits else None
