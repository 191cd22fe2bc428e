"""Makes the cards of tables and workbooks, or a preview where the learner must say what the sides are."""

import re
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from deeptutor_mcp.material.decks.cards import MAX_NOTE_CHARS, DeckBuilder, DeckCard
from deeptutor_mcp.material.decks.html_fields import as_text
from deeptutor_mcp.material.decks.jobs import Outcome, Preview, Sides
from deeptutor_mcp.material.decks.media import SOUND, MediaCollector
from deeptutor_mcp.material.decks.tables.columns import SAMPLE_ROWS, Layout, Row, Table, layout_of, width_of
from deeptutor_mcp.material.decks.tables.delimited import without_formula_guard
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.spacing import one_line

PREVIEW_ROWS = 5
PREVIEW_CELL_CHARS = 60

MAX_COLUMNS_OF_A_DECK = 12


def cards_or_preview(tables: list[Table], chosen: Sides | None, *, are_letters_guessed: bool = False) -> Outcome:
    """Make a deck of the tables. If a table's sides are uncertain, use `chosen`, or without that return a preview."""
    layouts = [(table, layout_of(table)) for table in tables if table.rows]
    if not layouts:
        return Outcome()
    builder = DeckBuilder()
    media = MediaCollector(builder.deck)
    for table, layout in layouts:
        if are_letters_guessed or not layout.is_certain:
            if chosen is None:
                return Outcome(preview=preview_of(table, layout, are_letters_guessed=are_letters_guessed))
            layout = layout_of(table, chosen)
        for row in _rows_of_cards(table, layout):
            _add_row(builder, media, table, layout, row)
    return Outcome(builder.deck)


def preview_of(table: Table, layout: Layout, *, are_letters_guessed: bool) -> Preview:
    rows = table.rows[:PREVIEW_ROWS]
    # The learner can judge the encoding only from rows with letters outside ASCII.
    if are_letters_guessed and all(cell.isascii() for row in rows for cell in row.cells):
        rows[-2:] = [row for row in table.rows if not "".join(row.cells).isascii()][:2]
    columns = range(max(2, width_of(table)))
    cells = [[one_line(row.cell(column)[:1000])[:PREVIEW_CELL_CHARS] for column in columns] for row in rows]
    return Preview(cells, len(table.rows), layout.as_sides(), are_letters_guessed)


def _rows_of_cards(table: Table, layout: Layout) -> list[Row]:
    """Leave out the headings, which a table that was pasted from several sheets has more than once."""
    return [row for row in table.rows if not (layout.has_headings and row.cells == table.rows[0].cells)]


def _add_row(builder: DeckBuilder, media: MediaCollector, table: Table, layout: Layout, row: Row) -> None:
    if sum(map(len, row.cells)) > MAX_NOTE_CHARS:
        builder.skip(row.number, row.cells[0], Reason.TOO_LONG)
        return
    if table.is_html:
        # A table comes without media files, so collecting its sounds only counts them as left out.
        for name in SOUND.findall("".join(row.cells)):
            media.collect("sound", name)
    # Our own export has a column for the kind. Its rows are finished cards, even if one has a cloze's markup.
    is_our_export = "kind" in layout.others.values()
    try:
        card = _card_in(row, table, layout, media)
        cards = _cloze_cards(card) if has_cloze(card.front) and not is_our_export else [card]
    except (ValueError, RecursionError):
        builder.skip(row.number, row.cell(layout.front), Reason.UNREADABLE)
        return
    if table.is_html and "<img" in row.cell(layout.front):
        builder.skip(row.number, card.front or card.back, Reason.NO_PICTURE)
        return
    for card in cards:
        builder.add(row.number, card)


def _card_in(row: Row, table: Table, layout: Layout, media: MediaCollector) -> DeckCard:
    def text_in(column: int) -> str:
        cell = without_formula_guard(row.cell(column))
        return as_text(cell, media.mark) if table.is_html else cell

    card = DeckCard(text_in(layout.front), text_in(layout.back), tags=(table.name,))
    card.example = "\n".join(filter(None, (text_in(column).strip() for column in layout.examples)))
    for column, holds in layout.others.items():
        if holds == "tags":
            card.tags += tuple(_tags_in(text_in(column)))
        elif holds == "suspended" and text_in(column).strip().lower() in ("yes", "true", "1"):
            card.is_suspended = True
    return card


def _tags_in(cell: str) -> list[str]:
    """Split a cell at its commas or semicolons, or at its spaces if it has none of those."""
    separator = "[,;，；]" if re.search("[,;，；]", cell) else r"\s"
    return re.split(separator, cell)


def _cloze_cards(note: DeckCard) -> list[DeckCard]:
    """Make a card for each {{c1::blank}} in the note's front. As in Anki, the note's back is only a remark."""
    note = replace(note, example="\n".join(filter(None, (note.back, note.example))), cloze=note.front)
    cards = cloze_cards(note.cloze).items()
    return [replace(note, front=front, back=back, ordinal=number - 1) for number, (front, back) in cards]


def tables_in(path: Path, *, is_surely_a_deck: bool) -> list[Table]:
    """Read a table from each visible sheet. A workbook that is a document gives no tables."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError:
        raise UnusableFileError(Reason.DAMAGED) from None
    tables = [
        Table([Row(number, [_as_shown(cell) for cell in cells]) for number, cells in enumerate(rows, 1)], name)
        for name, rows in sheets.items()
    ]
    tables = [table for table in tables if table.rows]
    # A sheet of one column, such as instructions, holds no cards.
    tables = [table for table in tables if len(table.rows[0].filled) > 1] or tables
    if not (is_surely_a_deck or any(map(_looks_like_a_deck, tables))):
        return []
    if len(tables) == 1:
        tables[0].name = ""
    return tables


def _as_shown(cell: object) -> str:
    """Write a cell as a spreadsheet shows it. A workbook stores 1945 as 1945.0."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _looks_like_a_deck(table: Table) -> bool:
    """Whether most rows have two sides, and enough cells have words. Measurements or accounts are a document."""
    layout = layout_of(table)
    first_card = 1 if layout.has_headings else 0
    rows = table.rows[first_card:SAMPLE_ROWS]
    sides = [(row.cell(layout.front), row.cell(layout.back)) for row in rows]
    if sum(bool(front.strip() and back.strip()) for front, back in sides) <= len(rows) / 2:
        return False
    cells = [cell for row in rows for cell in row.filled]
    cells_with_words = sum(any(map(str.isalpha, cell)) for cell in cells)
    if layout.is_certain and (layout.has_headings or cells_with_words):
        return True
    return width_of(table) <= MAX_COLUMNS_OF_A_DECK and cells_with_words >= len(cells) / 2
