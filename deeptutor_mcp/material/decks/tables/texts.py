"""Finds the table in a text: a spreadsheet's CSV or TSV, or a list such as Quizlet exports."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from deeptutor_mcp.material.decks.cards import MAX_CARDS, MAX_SIDE_CHARS
from deeptutor_mcp.material.decks.tables.columns import SAMPLE_ROWS, Row, Table, layout_of
from deeptutor_mcp.material.decks.tables.delimited import rows_of
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

Entry = TypeVar("Entry")

SAMPLE_CHARS = 200_000
# A deck has more rows than cards: rows with the same sides make one card, and a side may have many lines.
MAX_ROWS = 10 * MAX_CARDS

# Separators that ordinary prose has too.
_IN_PROSE_TOO = ";,，:|"
_USUAL_BETWEEN_SIDES = (" - ", " – ", " = ", "|", ";", ",", "，", ":")
# What a user of Quizlet may type as a separator: an arrow, or one sign several times.
_CUSTOM_SEPARATOR = re.compile(r"([^\w\s.{}()*$`])\1+|=>|->")
_SENTENCE_WITH_COMMA = re.compile(r"(, |，)[^,，]*[.!?。！？]$")
_COMMENT = re.compile(r"(?m)^(?:# |//)[^\t\n]*\n")
_ANKIS_HTML = re.compile(r"&nbsp;|<br ?/?>|</(?:div|b|i|u|span|font)>|<img [^>]*src=|\[sound:")
# In a deck that teaches HTML, the tags are the text.
_ONLY_TAGS = re.compile(r"(?:</?(?!img)[a-z0-9]+ ?/?>)+|&[a-z]+;")


def table_in(text: str, *, is_delimited: bool, is_surely_a_deck: bool) -> Table | None:
    """Find the table in a text, if it has one. `is_delimited` means that the file is named as a CSV or a TSV."""
    # Excel reads the delimiter from such a first line.
    declared = re.match(r'"?sep=(.)"?\n', text)
    if declared:
        return _delimited_table(text[declared.end() :], declared[1])
    sample = _COMMENT.sub("", text[:SAMPLE_CHARS]).strip()
    if is_delimited:
        return _delimited_table(text, max("\t,;|", key=lambda delimiter: _score_of_delimiter(sample, delimiter)))
    if _has_tabs_between_sides(sample):
        return _delimited_table(text, "\t")
    for delimiter in ",;":
        if _is_delimited_by(sample, delimiter):
            return _delimited_table(text, delimiter)
    separators = _separators_in(sample, is_surely_a_deck=is_surely_a_deck)
    if separators is None:
        return None
    between_cards, between_sides = separators
    if between_cards == "\n" and between_sides in _IN_PROSE_TOO and _has_more_columns(sample, between_sides):
        return _delimited_table(text, between_sides)
    entries = _within_limits(text.split(between_cards, MAX_ROWS))
    rows = [Row(number, entry.strip("\n").split(between_sides, 1)) for number, entry in enumerate(entries, 1)]
    return Table(_with_continued_backs(rows, between_cards))


def _delimited_table(text: str, delimiter: str) -> Table:
    rows = [Row(number, cells) for number, cells in enumerate(_within_limits(rows_of(text, delimiter)), 1)]
    if delimiter != "\t":
        return Table(rows)
    cells = [cell for row in rows[:SAMPLE_ROWS] for cell in row.cells]
    is_html = any(map(_ANKIS_HTML.search, cells)) and not any(map(_ONLY_TAGS.fullmatch, cells))
    is_a_list = all(len(row.cells) <= 2 for row in rows[:SAMPLE_ROWS])
    return Table(_with_continued_backs(rows, "\n") if is_a_list else rows, is_html=is_html)


def _within_limits(entries: Iterable[Entry]) -> list[Entry]:
    listed = list(islice(entries, MAX_ROWS + 1))
    if len(listed) > MAX_ROWS:
        raise UnusableFileError(Reason.DECK_TOO_LARGE)
    return listed


def _with_continued_backs(rows: list[Row], between_cards: str) -> list[Row]:
    """Join each row of one cell to the back of the card above it.

    Quizlet does not quote a definition that contains the separator of cards, so such a definition arrives in pieces.
    """
    joined: list[Row] = []
    for row in rows:
        is_continuation = len(row.cells) == 1 and row.filled and not row.cells[0].startswith(("# ", "//", "{{c"))
        if is_continuation and joined and len(joined[-1].filled) == 2 and len(joined[-1].cells[1]) <= MAX_SIDE_CHARS:
            joined[-1].cells[1] += between_cards + row.cells[0]
        else:
            joined.append(row)
    return joined


def _has_tabs_between_sides(sample: str) -> bool:
    """Whether enough lines have a tab inside them. Prose has a tab only at the start of a line, if at all."""
    has_tab = ["\t" in line.strip("\t") for line in sample.split("\n")[:SAMPLE_ROWS] if line.strip()]
    # Fewer lines suffice if the first is a card, since the other lines may continue a back.
    needed_share = 0.3 if has_tab[:1] == [True] else 0.7
    return sum(has_tab) >= max(2, needed_share * len(has_tab))


def _is_delimited_by(sample: str, delimiter: str) -> bool:
    """Whether a text that is not named as a CSV is one: its rows are equally wide, with headings or quoted cells."""
    rows = [Row(0, cells) for cells in islice(rows_of(sample, delimiter), SAMPLE_ROWS) if cells]
    if len(rows) < 2:
        return False
    width = len(rows[-1].cells)
    if width < 2 or sum(len(row.cells) == width for row in rows) < 0.8 * len(rows):
        return False
    if f'{delimiter}"' in sample and len(rows) > 2:
        return True
    layout = layout_of(Table(rows))
    return layout.has_headings and layout.is_certain


def _has_more_columns(sample: str, delimiter: str) -> bool:
    """Whether every line has the same number of cells, over two. In a list, only some backs contain the delimiter."""
    widths = [len(row) for row in islice(rows_of(sample, delimiter), SAMPLE_ROWS) if row]
    return len(widths) > 1 and len(set(widths)) == 1 and widths[0] > 2


def _score_of_delimiter(sample: str, delimiter: str) -> int:
    """Count the rows that the delimiter splits. Those with the commonest number of cells count twice."""
    widths = [len(row) for row in islice(rows_of(sample, delimiter), SAMPLE_ROWS) if len(row) > 1]
    return len(widths) + max(map(widths.count, set(widths)), default=0)


def _separators_in(sample: str, *, is_surely_a_deck: bool) -> tuple[str, str] | None:
    """Guess the separators between cards and between a card's sides, which a user of Quizlet can choose freely.

    A pair fits if a large enough share of the cards then has two sides. None if no pair fits.
    """
    custom = [match[0] for match in islice(_CUSTOM_SEPARATOR.finditer(sample), 50)]
    rank_by_separators = {}
    for between_cards in dict.fromkeys(["\n", "\n\n", ";", *custom]):
        cards = [card.strip("\n") for card in sample.split(between_cards) if card.strip()][:SAMPLE_ROWS]
        for between_sides in dict.fromkeys(["\t", *custom, *_USUAL_BETWEEN_SIDES]):
            may_be_prose = between_sides in _IN_PROSE_TOO and not is_surely_a_deck
            share = sum(_has_two_sides(card, between_sides, may_be_prose) for card in cards) / max(1, len(cards))
            if is_surely_a_deck:
                fits = share > 0.5
            elif may_be_prose:
                fits = share >= 0.9 and len(cards) >= 3
            else:
                fits = share >= 0.8 and len(cards) >= 2
            if fits:
                rank = (len(cards) > 1, between_sides not in _IN_PROSE_TOO, round(share, 1))
                rank_by_separators[between_cards, between_sides] = rank
    return max(rank_by_separators, key=lambda separators: rank_by_separators[separators], default=None)


def _has_two_sides(card: str, between_sides: str, may_be_prose: bool) -> bool:
    front, separator, back = card.partition(between_sides)
    if not (separator and front.strip()):
        return False
    if may_be_prose:
        # Prose has commas too, but seldom exactly one in each line, and its lines end as sentences do.
        is_sentence = between_sides in ",，" and _SENTENCE_WITH_COMMA.search(card)
        return between_sides not in back and not is_sentence
    return True
