"""Reads a file as the service does."""

import asyncio
import io
import zipfile

import openpyxl
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from deeptutor_mcp.material.decks.jobs import READING_WORKER, DeckOutcome, ReadJob, join_parts
from deeptutor_mcp.material.running import run_worker
from deeptutor_mcp.material.serving import THE_FILE

# The start of a program for `Anki.package`. It adds map.png, from the sent `picture`, and ten seconds of say.wav.
ADD_MAP_AND_SOUND = """
import io, wave
with wave.open(sound := io.BytesIO(), "wb") as file:
    file.setparams((1, 2, 8000, 0, "NONE", ""))
    file.writeframes(bytes(160_000))
col.media.write_data("map.png", bytes.fromhex(sent["picture"]))
col.media.write_data("say.wav", sound.getvalue())
"""
# One red pixel.
PICTURE = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de0000000c49444154789c63f8cfc0000003010100c9fe92ef"
    "0000000049454e44ae426082"
)


def in_the_worker(folder, content, suffix, **options):
    folder.mkdir(exist_ok=True)
    (folder / THE_FILE).write_bytes(content.encode() if isinstance(content, str) else content)
    return join_parts(asyncio.run(run_worker(READING_WORKER, folder, ReadJob(suffix, **options), DeckOutcome)))


def sides(outcome):
    return [(card.front, card.back) for card in outcome.deck.cards]


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(kind, **sheets):
    """An .xlsx, .xls or .ods. Each sheet is a list of rows.

    A cell is a value, a pair of a number and its format, or a list of texts of which every second one is bold.
    """
    file = io.BytesIO()
    {"xlsx": _xlsx, "xls": _xls, "ods": _ods}[kind](sheets, file)
    return file.getvalue()


def _cells_of(rows):
    return ((row, column, cell) for row, cells in enumerate(rows) for column, cell in enumerate(cells))


def _xlsx(sheets, file):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, column, value in _cells_of(rows):
            cell = sheet.cell(row + 1, column + 1)
            if isinstance(value, list):
                cell.value = CellRichText([TextBlock(InlineFont(b=n % 2), text) for n, text in enumerate(value)])
            else:
                cell.value, cell.number_format = value if isinstance(value, tuple) else (value, "General")
    book.save(file)


def _xls(sheets, file):
    book = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for row, column, value in _cells_of(rows):
            if isinstance(value, list):
                runs = [(text, xlwt.easyfont(f"bold {n % 2}")) for n, text in enumerate(value)]
                sheet.write_rich_text(row, column, runs)
            elif isinstance(value, tuple):
                sheet.write(row, column, value[0], xlwt.easyxf(num_format_str=value[1]))
            else:
                sheet.write(row, column, value)
    book.save(file)


def _ods(sheets, file):
    """In this format, the second of a cell's pair is the text that is shown."""

    def cell(value):
        if isinstance(value, list):
            value = "".join(f'<text:span text:style-name="T{n % 2}">{text}</text:span>' for n, text in enumerate(value))
        value, shown = value if isinstance(value, tuple) else (value, value)
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}><text:p>{shown}</text:p></table:table-cell>"

    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    names = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("office", "table", "text", "style", "fo"))
    bold = '<style:style style:name="T1"><style:text-properties fo:font-weight="bold"/></style:style>'
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:document-content {names}>{bold}{tables}</office:document-content>",
    }
    file.write(zipped(members))
