"""Makes cards of tables, or a preview of a table that the learner must look at first."""

import re
from collections.abc import Sequence
from dataclasses import replace

from deeptutor_mcp.material.decks.cards import MAX_NOTE_CHARS, DeckBuilder, DeckCard
from deeptutor_mcp.material.decks.html_fields import as_text
from deeptutor_mcp.material.decks.jobs import DeckOutcome, Preview, Sides
from deeptutor_mcp.material.decks.media import SOUND, MediaCollector
from deeptutor_mcp.material.decks.tables.columns import layout_as_chosen, layout_of
from deeptutor_mcp.material.decks.tables.delimited import without_formula_guard
from deeptutor_mcp.material.decks.tables.multiple_choice import question_of, sides_of, with_option_texts
from deeptutor_mcp.material.decks.tables.rows import MAX_CHOOSABLE_COLUMNS, CardTable, ColumnLayout, TableRow
from deeptutor_mcp.material.reasons import Reason
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.spacing import one_line, trimmed

PREVIEW_ROWS = 5
PREVIEW_CELL_CHARS = 60

_TAGS = (
    "a|b|br|code|del|div|em|font|h[1-6]|hr|i|img|ins|li|mark|ol|p|pre|r[bpt]|ruby|s|span|strike|strong|su[bp]|t[dhr]"
    "|table|tbody|u|ul"
)
# HTML that formats a cell. A text may also name a tag, as in "What does <br> do?".
_HTML = re.compile(rf"&(?:nbsp|amp|lt|gt|quot|#\w+);|\S<br ?/?>|<br ?/?>\w|</(?:{_TAGS})>|<img [^>]*src=|\[sound:")
# The bracket of <file> or vector<int> is text.
_BRACKET_OF_NO_TAG = re.compile(rf"<(?!/?(?:{_TAGS})(?: [^<>]*)?/?>)")
# In a deck that teaches HTML, the tags are the text.
_ABOUT_HTML = re.compile(r"^(?:(?:</?(?!img)[a-z0-9]+ ?/?>)+|&[a-z]+;)$|\bHTML\b")
# Obsidian writes a picture as ![[map.png]], or with its width as ![[map.png|500]].
_OBSIDIAN_PICTURE = re.compile(r"!\[\[([^][|]+\.(?:png|jpe?g|gif|svg|webp))(?:\|[^][]*)?]]", re.IGNORECASE)
_PICTURE = re.compile(rf"<img [^>]*src=|{_OBSIDIAN_PICTURE.pattern}", re.IGNORECASE)


def cards_or_preview(
    tables: list[CardTable], choices: Sequence[Sides], *, are_letters_guessed: bool = False
) -> DeckOutcome:
    """Make a deck of the tables, or a preview of the first one that is in doubt and has no choice yet."""
    if not any(table.rows for table in tables):
        return DeckOutcome()
    # A sheet of one column, such as instructions, holds no cards.
    with_cards = [table for table in tables if any(len(row.filled) > 1 or "{{c" in row.filled[0] for row in table.rows)]
    if len(with_cards) == 1:
        with_cards[0].name = ""
    builder = DeckBuilder()
    media = MediaCollector(builder.deck)
    choice_by_headings: dict[tuple[str, ...], Sides] = {}
    for table in tables:
        layout = layout_of(table)
        headings = tuple(table.rows[0].cells)
        chosen = choice_for(table, choices) or choice_by_headings.get(headings)
        if table not in with_cards or (chosen and chosen.skips_sheet):
            builder.skip(0, table.name, Reason.SHEET)
            continue
        if chosen:
            layout = layout_as_chosen(table, layout, chosen)
            if layout.has_headings:
                choice_by_headings[headings] = chosen
            if table.most_cells:
                table.most_cells = max(table.most_cells, chosen.front, chosen.back, chosen.example or 0)
            if table.continues and chosen.joins_lines is not False:
                table.join_continued_lines()
        elif are_letters_guessed or table.continues or not (layout.is_certain and table.fits):
            return DeckOutcome(preview=preview_of(table, layout, are_letters_guessed=are_letters_guessed))
        _TableReader(table, layout, builder, media).add_rows()
    return DeckOutcome(builder.deck)


def choice_for(table: CardTable, choices: Sequence[Sides]) -> Sides | None:
    return next((choice for choice in choices if (choice.sheet or "") == table.name), None)


def preview_of(table: CardTable, layout: ColumnLayout, *, are_letters_guessed: bool) -> Preview:
    rows = table.rows[:PREVIEW_ROWS]
    misfits = table.misfits
    # The learner can judge the encoding only from rows with letters outside ASCII.
    if are_letters_guessed and all(cell.isascii() for row in rows for cell in row.cells):
        rows[-2:] = [row for row in table.rows if not "".join(row.cells).isascii()][:2]
    elif misfits and misfits[0] not in rows:
        place = table.rows.index(misfits[0])
        rows[-2:] = table.rows[max(place - 1, PREVIEW_ROWS - 2) : place + 1]
    width = max(2, table.width, *(len(row.filled) for row in rows if table.is_too_wide(row)))
    columns = range(min(width, MAX_CHOOSABLE_COLUMNS))
    cells = [[one_line(row.cell(column)[:1000])[:PREVIEW_CELL_CHARS] for column in columns] for row in rows]
    example = layout.examples[0] + 1 if layout.examples else None
    suggested = Sides(layout.front + 1, layout.back + 1, example, layout.has_headings, table.name or None)
    preview = Preview(cells, len(table.rows), suggested, are_letters_guessed, len(misfits))
    if table.continues:
        preview.suggested = replace(suggested, joins_lines=True)
    if layout.options:
        first = table.rows[1 if layout.has_headings and len(table.rows) > 1 else 0]
        question = question_of([first.cell(column) for column in layout.options], first.cell(layout.back))
        sides = sides_of(first.cell(layout.front), question, layout.key_style) or ()
        preview.first_card = [side[:1000] for side in sides]
    return preview


class _TableReader:
    """Makes a card of each of a table's rows, or lists the row with the reason why not."""

    def __init__(self, table: CardTable, layout: ColumnLayout, builder: DeckBuilder, media: MediaCollector) -> None:
        self._table = table
        self._layout = layout
        self._builder = builder
        self._media = media
        # Our own export has a column for the kind. Its rows are finished cards, whatever markup they have.
        self._is_our_export = "kind" in layout.others.values()
        cells = (cell for row in table.sample for cell in row.cells)
        self._may_have_html = not (self._is_our_export or any(map(_ABOUT_HTML.search, cells)))

    def add_rows(self) -> None:
        table = self._table
        deck = self._builder.deck
        deck.rows += len(table.rows) + len(table.remarks)
        for row in table.remarks:
            self._skip(row, Reason.TITLE)
        for row in table.rows:
            # A table that was pasted from several sheets has its headings more than once.
            if self._layout.has_headings and row.cells == table.rows[0].cells:
                deck.heading_rows += 1
                continue
            try:
                fault = self._add_row(row)
            except (ValueError, RecursionError):
                fault = Reason.UNREADABLE
            if fault:
                self._skip(row, fault)

    def _skip(self, row: TableRow, reason: Reason) -> None:
        sheet = f"{self._table.name}: " if self._table.name else ""
        self._builder.skip(row.number, sheet + (self._table.delimiter or " ").join(row.filled), reason)

    def _add_row(self, row: TableRow) -> Reason | None:
        """Add the row's cards, or return why it has none."""
        layout = self._layout
        if sum(map(len, row.cells)) > MAX_NOTE_CHARS:
            return Reason.TOO_LONG
        if self._table.is_too_wide(row):
            return Reason.TOO_MANY_CELLS
        if self._may_have_html:
            if _PICTURE.search(row.cell(layout.front)):
                return Reason.NO_PICTURE
            # A table comes without media files, so collecting its sounds only counts them as left out.
            for name in SOUND.findall("".join(row.cells)):
                self._media.collect("sound", name)
        card = self._card_in(row)
        if layout.options:
            question = question_of([self._text_in(row, column) for column in layout.options], card.back)
            # In a text of questions, one without options is an open question, whatever its answer is.
            if any(question.options) or not self._table.layout:
                sides = sides_of(card.front, question, layout.key_style)
                if sides is None:
                    return Reason.NO_SUCH_OPTION
                card.front, card.back = sides
        elif not self._is_our_export:
            card.back = with_option_texts(card.front, card.back)
        is_cloze = has_cloze(card.front) and not self._is_our_export
        cards = _cloze_cards(card) if is_cloze else [card]
        for each in cards:
            self._builder.add(row.number, each)
        return None

    def _card_in(self, row: TableRow) -> DeckCard:
        layout = self._layout
        card = DeckCard(self._text_in(row, layout.front), self._text_in(row, layout.back), tags=(self._table.name,))
        card.example = "\n".join(filter(None, (trimmed(self._text_in(row, column)) for column in layout.examples)))
        for column, holds in layout.others.items():
            text = self._text_in(row, column)
            if holds == "tags":
                card.tags += tuple(text.split() if self._is_our_export else _tags_in(text))
            elif holds == "suspended":
                card.is_suspended = text.strip().lower() in ("yes", "true", "1")
            elif holds == "kind":
                card.is_mistake = text == "mistake"
            elif holds == "reverse":
                card.is_both_ways = bool(text)
        return card

    def _text_in(self, row: TableRow, column: int) -> str:
        cell = without_formula_guard(row.cell(column))
        if "![[" in cell and "`" not in cell and not self._is_our_export:
            cell = _OBSIDIAN_PICTURE.sub(lambda picture: self._media.mark("picture", picture[1]), cell)
        if self._may_have_html and "`" not in cell and _HTML.search(cell):
            return as_text(_BRACKET_OF_NO_TAG.sub("&lt;", cell), self._media.mark)
        return cell


def _tags_in(cell: str) -> list[str]:
    """Split a cell at its commas or semicolons, or at its spaces if it has none of those."""
    separator = "[,;，；]" if re.search("[,;，；]", cell) else r"\s"
    return re.split(separator, cell)


def _cloze_cards(note: DeckCard) -> list[DeckCard]:
    """Make a card for each {{c1::blank}} in the note's front. As in Anki, the note's back is only a remark."""
    note = replace(note, example="\n".join(filter(None, (note.back, note.example))), cloze=note.front)
    cards = cloze_cards(note.cloze).items()
    return [replace(note, front=front, back=back, ordinal=number - 1) for number, (front, back) in cards]
