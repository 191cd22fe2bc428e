"""Reads a file as the service does."""

import asyncio
import io
import zipfile

from deeptutor_mcp.material.decks.jobs import ReadJob, read_deck
from deeptutor_mcp.material.serving import THE_FILE

# One red pixel.
PICTURE = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de0000000c49444154789c63f8cfc0000003010100c9fe92ef"
    "0000000049454e44ae426082"
)


def in_the_worker(folder, content, suffix, **options):
    folder.mkdir(exist_ok=True)
    (folder / THE_FILE).write_bytes(content.encode() if isinstance(content, str) else content)
    return asyncio.run(read_deck(folder, ReadJob(suffix, **options), "UTC"))


def sides(outcome):
    return [(card.front, card.back) for card in outcome.deck.cards]


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(kind, **sheets):
    """The least that makes an .xlsx or an .ods. Each sheet is a list of rows."""
    return zipped({"xlsx": _xlsx, "ods": _ods}[kind](sheets))


def _xlsx(sheets):
    def cell(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    standard = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    named = "".join(f'<sheet name="{name}" r:id="r{n}"/>' for n, name in enumerate(sheets))
    links = "".join(
        f'<Relationship Id="r{n}" Type="{standard}/worksheet" Target="worksheets/{n}.xml"/>' for n in range(len(sheets))
    )
    return {
        "_rels/.rels": f'<Relationships><Relationship Id="r" Type="{standard}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{standard}"><sheets>{named}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
    } | {
        f"xl/worksheets/{n}.xml": "<worksheet><sheetData>"
        + "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        + "</sheetData></worksheet>"
        for n, rows in enumerate(sheets.values())
    }


def _ods(sheets):
    def cell(value):
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}><text:p>{value}</text:p></table:table-cell>"

    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    return {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:document-content>{tables}</office:document-content>",
    }
