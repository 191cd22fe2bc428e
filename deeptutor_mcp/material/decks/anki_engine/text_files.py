"""Has Anki import a text file that begins with Anki's headers, such as #separator:tab.

Such a file names its note types but does not define them. For a type that is not one of Anki's standard ones we make a
stand-in, and guess its front and back from the columns, as for a spreadsheet.
"""

import re
from pathlib import Path
from string import ascii_uppercase

from anki.collection import Collection, CsvMetadata, ImportCsvRequest
from anki.errors import BackendError

from deeptutor_mcp.material.decks.anki_engine.reading import each_card_added
from deeptutor_mcp.material.decks.anki_engine.scratch import EXAMPLE_CLASS, new_note_type, scratch_collection
from deeptutor_mcp.material.decks.cards import DeckBuilder, NoteType
from deeptutor_mcp.material.decks.jobs import DeckOutcome, ReadJob
from deeptutor_mcp.material.decks.media import MediaCollector
from deeptutor_mcp.material.decks.tables.columns import layout_as_chosen, layout_of
from deeptutor_mcp.material.decks.tables.delimited import rows_of
from deeptutor_mcp.material.decks.tables.headings import holds_of
from deeptutor_mcp.material.decks.tables.making import choice_for, preview_of
from deeptutor_mcp.material.decks.tables.rows import CardTable, ColumnLayout, TableRow
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.text.cloze import has_cloze

# The delimiters, in the order of Anki's enumeration of them.
_DELIMITERS = "\t|;:, "
# Words in the names that Anki's standard note types have in several languages.
_REVERSED = re.compile(r"reversed|umgekehrt|invers|invertid|翻转|翻轉|反转|反向|反転|обратн", re.IGNORECASE)
_OPTIONAL = re.compile(r"optional|optionnel|opcional|可选|可選|任意|выбору", re.IGNORECASE)
_UNNAMED = "Imported text"
_FRONT_AGAIN = "{{FrontSide}}<hr id=answer>"


def read_anki_text(text: str, folder: Path, job: ReadJob, *, are_letters_guessed: bool) -> DeckOutcome:
    path = folder / "notes.txt"
    path.write_text(text, encoding="utf-8")
    builder = DeckBuilder()
    with scratch_collection(folder, job.day_starts_at_hour) as collection:
        try:
            settings = collection.get_csv_metadata(str(path), None)
        except BackendError:
            raise UnusableFileError(Reason.NO_CARDS) from None
        _find_tags_column(text, settings)
        columns = _field_columns(settings)
        for name, table in _tables_by_note_type(text, settings, columns).items():
            layout = layout_of(table)
            is_standard = collection.models.by_name(name) is not None
            if are_letters_guessed or not (is_standard or layout.is_certain):
                chosen = choice_for(table, job.choices)
                if chosen is None:
                    return DeckOutcome(preview=preview_of(table, layout, are_letters_guessed=are_letters_guessed))
                if chosen.skips_sheet:
                    continue
                layout = layout_as_chosen(table, layout, chosen)
            if not is_standard:
                collection.models.add_dict(_stand_in(collection, name, table, layout, len(columns)))
            if not settings.notetype_column:
                _use_for_every_row(collection, settings, name, columns, layout, is_standard=is_standard)
        # Two words with one spelling are two notes.
        settings.dupe_resolution = CsvMetadata.DupeResolution.DUPLICATE
        try:
            log = collection.import_csv(ImportCsvRequest(path=str(path), metadata=settings)).log
        except BackendError as error:
            raise UnusableFileError(Reason.DAMAGED) from error
        list(each_card_added(collection, builder, MediaCollector(builder.deck)))
    refused = {Reason.NO_FRONT: log.empty_first_field, Reason.UNREADABLE: [*log.conflicting, *log.missing_notetype]}
    for reason, notes in refused.items():
        for note in notes:
            builder.skip(0, " ".join(note.fields), reason)
    return DeckOutcome(builder.deck)


def _find_tags_column(text: str, settings: CsvMetadata) -> None:
    """Set `tags_column` by the columns' labels, unless a header names it. Anki would just take the last column."""
    if not re.search(r"(?im)^#tags column:", text):
        labelled = (number for number, label in enumerate(settings.column_labels, 1) if holds_of(label) == "tags")
        settings.tags_column = next(labelled, 0)


def _field_columns(settings: CsvMetadata) -> list[int]:
    """List the columns, counted from 1, that hold a note's fields."""
    other_columns = (settings.guid_column, settings.notetype_column, settings.deck_column, settings.tags_column)
    return [number for number in range(1, len(settings.column_labels) + 1) if number not in other_columns]


def _tables_by_note_type(text: str, settings: CsvMetadata, columns: list[int]) -> dict[str, CardTable]:
    """Make a table of the fields of each note type's rows, under the columns' labels if the file has any."""
    labels = list(settings.column_labels)
    headings = [TableRow(0, [labels[number - 1] for number in columns])] if any(labels) else []
    type_header = re.search(r"(?im)^#notetype:(.*)", text)
    type_in_header = type_header[1] if type_header else ""
    without_headers = re.sub(r"\A(?:#.*\n)*", "", text)
    rows_by_type: dict[str, list[TableRow]] = {}
    for cells in rows_of(without_headers, _DELIMITERS[settings.delimiter]):
        row = TableRow(0, cells)
        if row.filled and not cells[0].startswith("#"):
            name = row.cell(settings.notetype_column - 1) if settings.notetype_column else type_in_header
            fields = TableRow(0, [row.cell(number - 1) for number in columns])
            rows_by_type.setdefault(name.strip() or _UNNAMED, [*headings]).append(fields)
    return {name: CardTable(rows, name if len(rows_by_type) > 1 else "") for name, rows in rows_by_type.items()}


def _stand_in(collection: Collection, name: str, table: CardTable, layout: ColumnLayout, width: int) -> NoteType:
    """Make a note type that shows the layout's columns. Its name says whether it has a reversed card."""
    fields = [f"Field {number + 1}" for number in range(max(2, width))]

    def show(*columns: int) -> str:
        return "<br>".join("{{" + fields[column] + "}}" for column in columns)

    def only_if_filled(column: int, template: str) -> str:
        return "{{#" + fields[column] + "}}" + template + "{{/" + fields[column] + "}}"

    if any(has_cloze(row.cell(layout.front)) for row in table.rows):
        question = "{{cloze:" + fields[layout.front] + "}}"
        answer = f"{question}<br>{show(layout.back, *layout.examples)}"
        return new_note_type(collection, name, fields, [(question, answer)])
    # In the type with an optional reversed card, the third field says whether a note has that card.
    is_reverse_optional = _OPTIONAL.search(name) is not None
    example = ""
    if layout.examples and not is_reverse_optional:
        fields[layout.examples[0]] = "Example"
        example = only_if_filled(layout.examples[0], f"<div class={EXAMPLE_CLASS}>{show(*layout.examples)}</div>")
    option_columns = [] if layout.key_style == "extra" else layout.options
    options = "".join(
        only_if_filled(column, f"<br>{letter}. {show(column)}")
        for letter, column in zip(ascii_uppercase, option_columns, strict=False)
    )
    templates = [(show(layout.front) + options, _FRONT_AGAIN + show(layout.back) + example)]
    if _REVERSED.search(name):
        question = only_if_filled(2, show(layout.back)) if is_reverse_optional and width > 2 else show(layout.back)
        templates.append((question, _FRONT_AGAIN + show(layout.front) + example))
    return new_note_type(collection, name, fields, templates)


def _use_for_every_row(
    collection: Collection,
    settings: CsvMetadata,
    name: str,
    columns: list[int],
    layout: ColumnLayout,
    *,
    is_standard: bool,
) -> None:
    """Tell Anki's importer that all rows are of one note type, and which column goes into each of its fields."""
    note_type = collection.models.by_name(name)
    assert note_type
    if is_standard and layout.has_headings:
        # A standard type's fields are the front, the back and then the rest.
        order = dict.fromkeys([layout.front, layout.back, *range(len(columns))])
        columns = [columns[index] for index in order if index < len(columns)]
    field_count = len(note_type["flds"])
    settings.global_notetype.id = note_type["id"]
    # The column 0 leaves a field empty.
    settings.global_notetype.field_columns[:] = (columns + [0] * field_count)[:field_count]
    if not (is_standard or settings.tags_column):
        settings.tags_column = next((columns[index] for index, holds in layout.others.items() if holds == "tags"), 0)
