"""Reads the sheets of an .xlsx, .xls or .ods that look like decks."""

from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from deeptutor_mcp.material.decks.tables.columns import SAMPLE_ROWS, layout_of, width_of
from deeptutor_mcp.material.decks.tables.table import Row, Table
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

MAX_COLUMNS_OF_A_DECK = 12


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
