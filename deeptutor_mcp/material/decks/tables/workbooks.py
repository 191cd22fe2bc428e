"""Reads a workbook's sheets as they are shown: numbers in their formats, and marked letters with their marks.

Calamine reads the values of every kind of workbook, quickly, but none of their formats. Those take a second reader for
each kind. A "run" is a part of a cell's text that has one style.
"""

import html
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from deeptutor_mcp.material.decks.html_fields import html_as_text
from deeptutor_mcp.material.decks.tables.columns import looks_like_a_deck
from deeptutor_mcp.material.decks.tables.number_formats import as_shown
from deeptutor_mcp.material.decks.tables.rows import SAMPLE_ROWS, CardTable, TableRow
from deeptutor_mcp.material.formats import is_archive, suffix_by_content
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

# The values of each sheet, by its name, as rows of cells.
Sheets = dict[str, list[list[Any]]]

_RUN_IN_XLSX = re.compile(rb"<(?:\w+:)?rPr>")
_BLACK = "000000"
# The HTML tag for each of OpenDocument's text properties, and how its value begins if the property is on.
_TAGS_IN_ODS: dict[str, tuple[str, str | tuple[str, ...]]] = {
    "b": ("font-weight", "bold"),
    "i": ("font-style", "italic"),
    "u": ("text-underline-style", "solid"),
    "s": ("text-line-through-style", "solid"),
    "sub": ("text-position", ("sub", "-")),
    "sup": ("text-position", ("super", *"123456789")),
}


class _Run(NamedTuple):
    text: str
    # What its HTML start tags hold, such as b.
    tags: tuple[str, ...] = ()


def tables_in(path: Path, *, is_surely_a_deck: bool) -> list[CardTable]:
    """Read a table from each visible sheet that has rows. A workbook that is a document gives no tables."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = {name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError:
        raise UnusableFileError(Reason.DAMAGED) from None
    samples = _as_tables({name: rows[:SAMPLE_ROWS] for name, rows in sheets.items()})
    if not (is_surely_a_deck or any(map(looks_like_a_deck, samples))):
        return []
    if not is_archive(path):
        _format_xls(path, sheets)
    elif suffix_by_content(path, "") == ".ods":
        _format_ods(path, sheets)
    elif _has_formats(path, sheets):
        _format_xlsx(path, sheets)
    return _as_tables(sheets)


def _as_tables(sheets: Sheets) -> list[CardTable]:
    tables = [
        CardTable([TableRow(number, list(map(as_shown, cells))) for number, cells in enumerate(rows, 1)], name)
        for name, rows in sheets.items()
    ]
    return [table for table in tables if table.rows]


def _filled_cells(rows: list[list[Any]]) -> Iterator[tuple[int, int]]:
    return ((row, column) for row, cells in enumerate(rows) for column, cell in enumerate(cells) if cell != "")


def _run(text: str, colour: str, **has_tag: object) -> _Run:
    tags = [tag for tag, is_on in has_tag.items() if is_on]
    if re.fullmatch("[0-9A-Fa-f]{6}", colour) and colour != _BLACK:
        tags.append(f'span style="color:#{colour}"')
    return _Run(text, tuple(tags))


def _with_marks(runs: list[_Run]) -> str:
    """Join a cell's runs into stored text. A style that the whole cell has marks nothing, and is left out."""
    styles = [set(run.tags) for run in runs if run.text.strip()]
    if all(style == styles[0] for style in styles):
        return "".join(run.text for run in runs)
    everywhere = set.intersection(*styles)
    markup = ""
    for run in runs:
        part = html.escape(run.text).replace("\n", "<br>")
        for tag in run.tags:
            if tag not in everywhere:
                part = f"<{tag}>{part}</{tag.split()[0]}>"
        markup += part
    return html_as_text(markup, lambda *_: "")


def _has_formats(path: Path, sheets: Sheets) -> bool:
    """Whether an .xlsx has a number, a date or a run. A plain word list is read ten times faster without openpyxl."""
    if not all(isinstance(cell, str) for rows in sheets.values() for cells in rows for cell in cells):
        return True
    with zipfile.ZipFile(path) as archive:
        return any(_RUN_IN_XLSX.search(archive.read(name)) for name in archive.namelist() if name.endswith(".xml"))


def _format_xlsx(path: Path, sheets: Sheets) -> None:
    import openpyxl
    from openpyxl.cell.rich_text import CellRichText

    def run_of(part: Any) -> _Run:
        if isinstance(part, str):
            return _Run(part)
        font = part.font
        colour = font.color.rgb[-6:] if font.color and font.color.type == "rgb" else ""
        heights = {"sub": font.vertAlign == "subscript", "sup": font.vertAlign == "superscript"}
        return _run(part.text, colour, b=font.b, i=font.i, u=font.u, s=font.strike, **heights)

    try:
        with path.open("rb") as file:
            workbook = openpyxl.load_workbook(file, data_only=True, keep_links=False, rich_text=True)
        formatted = {name: workbook[name] for name in sheets}
    except (ValueError, TypeError, KeyError, IndexError, OSError, SyntaxError):
        # openpyxl refuses some files that other programs write. The bare values would make 0.21 of 21%.
        raise UnusableFileError(Reason.UNREADABLE_FORMATS) from None
    for name, rows in sheets.items():
        for row, column in _filled_cells(rows):
            cell = formatted[name].cell(row + 1, column + 1)
            if isinstance(cell.value, CellRichText):
                rows[row][column] = _with_marks(list(map(run_of, cell.value)))
            else:
                rows[row][column] = as_shown(rows[row][column], cell.number_format)


def _format_xls(path: Path, sheets: Sheets) -> None:
    import xlrd

    try:
        book = xlrd.open_workbook(path, formatting_info=True)
    except xlrd.XLRDError:
        raise UnusableFileError(Reason.DAMAGED) from None

    def run_of(text: str, font_number: int) -> _Run:
        font = book.font_list[font_number]
        colour = bytes(book.colour_map.get(font.colour_index) or ()).hex()
        heights = {"sub": font.escapement == 2, "sup": font.escapement == 1}
        return _run(
            text, colour, b=font.weight > 400, i=font.italic, u=font.underline_type, s=font.struck_out, **heights
        )

    for name, rows in sheets.items():
        for row, column in _filled_cells(rows):
            sheet = book.sheet_by_name(name)
            style = book.xf_list[sheet.cell_xf_index(row, column)]
            value = rows[row][column]
            # Each run is given by where it starts, and its font.
            starts = [(0, style.font_index), *sheet.rich_text_runlist_map.get((row, column), ())]
            if len(starts) > 1:
                ends = [start for start, _ in starts[1:]] + [None]
                runs = [run_of(value[start:end], font) for (start, font), end in zip(starts, ends, strict=True)]
                rows[row][column] = _with_marks(runs)
            else:
                # Format 14 is the local order of day and month.
                number_format = "mm-dd-yy" if style.format_key == 14 else book.format_map[style.format_key].format_str
                rows[row][column] = as_shown(value, number_format or "General")


def _format_ods(path: Path, sheets: Sheets) -> None:
    """Take each cell's text from the file, since OpenDocument stores what is shown beside the value."""
    try:
        with zipfile.ZipFile(path) as archive:
            content = fromstring(archive.read("content.xml"))
    except SyntaxError:
        raise UnusableFileError(Reason.DAMAGED) from None
    styles = {
        _attribute(style, "name"): properties
        for style in content.iterfind(".//{*}style")
        for properties in style.iterfind("{*}text-properties")
    }
    for table in content.iterfind(".//{*}table"):
        rows = sheets.get(_attribute(table, "name"), [])
        for cells, row in zip(rows, _repeated(table.iterfind(".//{*}table-row"), "rows"), strict=False):
            for column, cell in zip(range(len(cells)), _repeated(iter(row), "columns"), strict=False):
                runs = [run for line in cell.iterfind("{*}p") for run in (_Run("\n"), *_runs_in(line, styles))]
                cells[column] = _with_marks(runs[1:]) or cells[column]


def _attribute(element: Element, name: str) -> str:
    """An attribute's value, in whichever namespace."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")


def _repeated(elements: Iterator[Element], rows_or_columns: str) -> Iterator[Element]:
    for element in elements:
        for _ in range(int(_attribute(element, f"number-{rows_or_columns}-repeated") or 1)):
            yield element


def _runs_in(element: Element, styles: dict[str, Element]) -> Iterator[_Run]:
    style = styles.get(_attribute(element, "style-name"), Element("none"))
    has_tag = {tag: _attribute(style, name).startswith(value) for tag, (name, value) in _TAGS_IN_ODS.items()}
    own = _run(element.text or "", _attribute(style, "color").removeprefix("#"), **has_tag)
    yield own
    for child in element:
        spaces = " " * min(int(_attribute(child, "c") or 1), 100)
        yield _Run({"s": spaces, "tab": "\t", "line-break": "\n"}.get(child.tag.rpartition("}")[2], ""))
        yield from _runs_in(child, styles)
        yield own._replace(text=child.tail or "")
