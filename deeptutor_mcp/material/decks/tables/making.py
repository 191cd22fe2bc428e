"""Makes the cards of tables, or a preview where the learner must say what the sides are."""

import re
from dataclasses import replace

from deeptutor_mcp.material.decks.cards import MAX_NOTE_CHARS, DeckBuilder, DeckCard
from deeptutor_mcp.material.decks.html_fields import as_text
from deeptutor_mcp.material.decks.jobs import Outcome, Preview, Sides
from deeptutor_mcp.material.decks.media import SOUND, MediaCollector
from deeptutor_mcp.material.decks.tables.columns import Layout, layout_of, width_of
from deeptutor_mcp.material.decks.tables.delimited import GUARDED
from deeptutor_mcp.material.decks.tables.table import Row, Table
from deeptutor_mcp.material.reasons import Reason
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.spacing import one_line

PREVIEW_ROWS, PREVIEW_CELL_CHARS = 5, 60


def cards_or_preview(tables: list[Table], chosen: Sides | None, *, are_letters_guessed: bool = False) -> Outcome:
    """`chosen` is for the tables that needed it."""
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
        for row in rows_of_cards(table, layout):
            _add_row(builder, media, table, layout, row)
    return Outcome(builder.deck)


def preview_of(table: Table, layout: Layout, *, are_letters_guessed: bool) -> Preview:
    rows = table.rows[:PREVIEW_ROWS]
    if are_letters_guessed and all(cell.isascii() for row in rows for cell in row.cells):
        rows[-2:] = [row for row in table.rows if not "".join(row.cells).isascii()][:2]
    columns = range(max(2, width_of(table)))
    cells = [[one_line(row.cell(column)[:1000])[:PREVIEW_CELL_CHARS] for column in columns] for row in rows]
    return Preview(cells, len(table.rows), layout.as_sides(), are_letters_guessed)


def rows_of_cards(table: Table, layout: Layout) -> list[Row]:
    """Pasted from several sheets, a table has its headings more than once."""
    return [row for row in table.rows if not (layout.has_headings and row.cells == table.rows[0].cells)]


def tags_in(cell: str) -> list[str]:
    return re.split("[,;，；]" if re.search("[,;，；]", cell) else r"\s", cell)


def _add_row(builder: DeckBuilder, media: MediaCollector, table: Table, layout: Layout, row: Row) -> None:
    def text_in(column: int) -> str:
        cell = row.cell(column)
        cell = cell[1:] if cell[:1] == "'" and GUARDED.match(cell) else cell
        return as_text(cell, media.mark) if table.is_html else cell

    if sum(map(len, row.cells)) > MAX_NOTE_CHARS:
        builder.skip(row.number, row.cells[0], Reason.TOO_LONG)
        return
    for name in SOUND.findall("".join(row.cells)) if table.is_html else ():
        media.collect("sound", name)
    try:
        card = DeckCard(text_in(layout.front), text_in(layout.back), tags=(table.name,))
        card.example = "\n".join(filter(None, (text_in(column).strip() for column in layout.examples)))
        for column, holds in layout.others.items():
            card.tags += tuple(tags_in(text_in(column))) if holds == "tags" else ()
            card.is_suspended |= holds == "suspended" and text_in(column).strip().lower() in ("yes", "true", "1")
        # Our own export, which has this column, holds cards and not notes.
        cards = _cloze_cards(card) if has_cloze(card.front) and "kind" not in layout.others.values() else [card]
    except (ValueError, RecursionError):
        builder.skip(row.number, row.cell(layout.front), Reason.UNREADABLE)
        return
    if table.is_html and "<img" in row.cell(layout.front):
        builder.skip(row.number, card.front or card.back, Reason.NO_PICTURE)
        return
    for each in cards:
        builder.add(row.number, each)


def _cloze_cards(note: DeckCard) -> list[DeckCard]:
    """As in Anki, a back is only a remark."""
    note = replace(note, example="\n".join(filter(None, (note.back, note.example))), cloze=note.front)
    cards = cloze_cards(note.cloze).items()
    return [replace(note, front=front, back=back, ordinal=number - 1) for number, (front, back) in cards]
