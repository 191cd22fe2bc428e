"""Decides which of a table's columns make a card: by the learner's choice, the headings, or else the content."""

import re
from dataclasses import replace

from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.decks.tables.banks import key_styles, layout_of_a_bank
from deeptutor_mcp.material.decks.tables.delimited import EXPORT_HEADINGS
from deeptutor_mcp.material.decks.tables.headings import Holds, holds_of
from deeptutor_mcp.material.decks.tables.rows import CardTable, ColumnLayout, TableRow, is_number, without_id_columns
from deeptutor_mcp.text.cloze import has_cloze

MAX_COLUMNS_OF_A_DECK = 12

_NO_SIDES: tuple[Holds, ...] = ("tags", "suspended")
_SENTENCE = re.compile(r"\S+ \S+.*[.!?]$|[。！？]$")


def layout_of(table: CardTable) -> ColumnLayout:
    if table.layout:
        return table.layout
    if tuple(table.rows[0].cells[: len(EXPORT_HEADINGS)]) == EXPORT_HEADINGS:
        return ColumnLayout(0, 1, [2], {3: "tags", 4: "suspended", 5: "kind"}, has_headings=True, is_certain=True)
    return layout_of_a_bank(table) or _layout_of_a_list(table)


def layout_as_chosen(table: CardTable, layout: ColumnLayout, chosen: Sides) -> ColumnLayout:
    """Put the sides that the learner has chosen in the place of the layout's own."""
    front, back, *examples = [number - 1 for number in (chosen.front, chosen.back, chosen.example) if number]
    has_headings = layout.has_headings if chosen.has_headings is None else chosen.has_headings
    others = {column: holds for column, holds in layout.others.items() if column not in (front, back, *examples)}
    result = ColumnLayout(front, back, examples, others, has_headings, is_certain=True)
    if layout.options and back == layout.back and not set(layout.options) & {front, *examples}:
        return replace(result, options=layout.options, key_style=layout.key_style)
    # The chosen back may be a key to the columns between the two sides.
    between = [column for column in range(front + 1, back) if column not in (*examples, *others)]
    if key_styles(table.sample, between, back)[:1] == ["letter"]:
        return replace(result, options=between)
    return result


def looks_like_a_deck(table: CardTable) -> bool:
    """Whether most rows have two sides, and enough cells have words. Measurements or accounts are a document."""
    layout = layout_of(table)
    rows = table.sample[1:] if layout.has_headings else table.sample
    sides = [(row.cell(layout.front), row.cell(layout.back)) for row in rows]
    if sum(bool(front.strip() and back.strip()) or has_cloze(front) for front, back in sides) <= len(rows) / 2:
        return False
    cells = [cell for row in rows for cell in row.filled]
    cells_with_words = sum(any(map(str.isalpha, cell)) for cell in cells)
    if layout.is_certain and (layout.has_headings or cells_with_words):
        return True
    return table.width <= MAX_COLUMNS_OF_A_DECK and cells_with_words >= len(cells) / 2


def _layout_of_a_list(table: CardTable) -> ColumnLayout:
    rows = table.sample
    columns = table.columns
    if len(columns) < 2:
        first = min(columns, default=0)
        return ColumnLayout(first, first + 1, is_certain=True)
    if table.has_headings:
        known = {column: holds_of(rows[0].cell(column)) for column in columns}
        return _layout_by_headings(without_id_columns(columns, known, rows[1:]), known)
    layout = _layout_by_content(without_id_columns(columns, {}, rows), rows)
    if _may_have_headings(columns, rows):
        return replace(layout, has_headings=True, is_certain=False)
    return layout


def _may_have_headings(columns: list[int], rows: list[TableRow]) -> bool:
    """Whether the first row has a word that headings use, or is unlike the rows below it."""
    first, *body = rows
    if len(body) < 2 or any(len(cell) > 30 or is_number(cell) for cell in first.cells):
        return False
    if all(cell.strip()[:1].isupper() for cell in first.filled):
        if any(holds_of(first.cell(column)) and not holds_of(body[0].cell(column)) for column in columns):
            return True
        if len(body) > 4 and all(row.cell(column).strip()[:1].islower() for row in body for column in columns):
            return True
    has_column_of_numbers = any(all(is_number(row.cell(column)) for row in body) for column in columns)
    return len(body) > 2 and has_column_of_numbers


def _layout_by_headings(columns: list[int], known: dict[int, Holds | None]) -> ColumnLayout:
    front = next((column for column in columns if known[column] == "front"), None)
    back = next((column for column in columns if known[column] in ("back", "key")), None)
    possible_sides = [column for column in columns if known[column] not in (*_NO_SIDES, "example")]
    is_certain = (front is not None and back is not None) or len(possible_sides) == 2
    # A side that no heading names takes the first unused column, preferably one of `possible_sides`.
    unused = [column for column in dict.fromkeys([*possible_sides, *columns]) if column not in (front, back)]
    if front is None:
        front = unused.pop(0)
    if back is None:
        back = unused.pop(0)
    rest = [column for column in columns if column not in (front, back)]
    others = {column: kind for column in rest for kind in _NO_SIDES if known[column] == kind}
    examples = [column for column in rest if column not in others]
    return ColumnLayout(front, back, examples, others, has_headings=True, is_certain=is_certain)


def _layout_by_content(columns: list[int], rows: list[TableRow]) -> ColumnLayout:
    """Guess the layout of a table without headings. The first two columns are usually the front and the back."""

    def has_sentences(column: int) -> bool:
        return sum(bool(_SENTENCE.search(row.cell(column).strip())) for row in rows) > len(rows) / 2

    front, back, *rest = columns
    if rest and has_sentences(back) and not has_sentences(front):
        # The second column is probably the example, and the back comes after it.
        back = next((column for column in rest if not has_sentences(column)), back)
        examples = [column for column in columns[1:] if column != back]
        return ColumnLayout(front, back, examples[:1])
    is_rest_sparse = sum(any(row.cell(column).strip() for column in rest) for row in rows) <= len(rows) / 3
    is_all_clozes = all(has_cloze(row.cell(front)) for row in rows)
    has_example = len(rest) == 1 and has_sentences(rest[0])
    if has_example and len(rows) > 4 and _looks_like_tags(rows, back):
        # A second column that repeats a few words may be the topic, with the answer after it.
        has_example = False
    if is_rest_sparse or is_all_clozes or has_example:
        return ColumnLayout(front, back, rest, is_certain=True)
    if len(rest) == 1 and _looks_like_tags(rows, rest[0]):
        return ColumnLayout(front, back, others={rest[0]: "tags"}, is_certain=True)
    return ColumnLayout(front, back, rest[:1])


def _looks_like_tags(rows: list[TableRow], column: int) -> bool:
    """Whether a column has short texts that repeat."""
    cells = [row.cell(column).strip() for row in rows]
    return len(set(cells)) <= 0.7 * len(cells) and max(map(len, cells)) <= 40
