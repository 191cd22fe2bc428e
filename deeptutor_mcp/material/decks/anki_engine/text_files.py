"""Has Anki import a text file that begins with its headers.

Such a file names its note types and does not hold them. One that a new collection lacks gets a stand-in, whose sides
are found as a table's are.
"""

import re
from pathlib import Path

from anki.collection import Collection, CsvMetadata, ImportCsvRequest
from anki.errors import BackendError

from deeptutor_mcp.material.decks.anki_engine.reading import add_cards_of
from deeptutor_mcp.material.decks.anki_engine.scratch import EXAMPLE_CLASS, new_note_type, scratch_collection
from deeptutor_mcp.material.decks.cards import DeckBuilder, NoteType
from deeptutor_mcp.material.decks.jobs import Outcome, ReadJob
from deeptutor_mcp.material.decks.media import MediaCollector
from deeptutor_mcp.material.decks.tables.columns import Layout, layout_of
from deeptutor_mcp.material.decks.tables.delimited import rows_of
from deeptutor_mcp.material.decks.tables.headings import holds_of
from deeptutor_mcp.material.decks.tables.making import preview_of
from deeptutor_mcp.material.decks.tables.table import Row, Table
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.text.cloze import has_cloze

# In the order of Anki's names for them.
_DELIMITERS = "\t|;:, "
_REVERSED = re.compile(r"reversed|umgekehrt|invers|invertid|翻转|翻轉|反转|反向|反転|обратн", re.IGNORECASE)
_OPTIONAL = re.compile(r"optional|optionnel|opcional|可选|可選|任意|выбору", re.IGNORECASE)
_UNNAMED = "Imported text"


def read_anki_text(text: str, folder: Path, job: ReadJob, *, are_letters_guessed: bool) -> Outcome:
    (path := folder / "notes.txt").write_text(text, encoding="utf-8")
    with scratch_collection(folder, job.day_starts_at_hour) as collection:
        try:
            settings = collection.get_csv_metadata(str(path), None)
        except BackendError:
            raise UnusableFileError(Reason.NO_CARDS) from None
        columns, tables = _tables_by_note_type(text, settings)
        for name, table in tables.items():
            layout, is_known = layout_of(table), collection.models.by_name(name) is not None
            if are_letters_guessed or not (is_known or layout.is_certain):
                if job.sides is None:
                    return Outcome(preview=preview_of(table, layout, are_letters_guessed=are_letters_guessed))
                layout = layout_of(table, job.sides)
            if not is_known:
                collection.models.add_dict(_stand_in(collection, name, table, layout, len(columns)))
            if not settings.notetype_column:
                _use_for_every_row(collection, settings, name, columns, layout, is_known=is_known)
        # Two words with one spelling are two notes.
        settings.dupe_resolution = CsvMetadata.DupeResolution.DUPLICATE
        try:
            log = collection.import_csv(ImportCsvRequest(path=str(path), metadata=settings)).log
        except BackendError:
            raise UnusableFileError(Reason.DAMAGED) from None
        builder = DeckBuilder()
        add_cards_of(collection, builder, MediaCollector(builder.deck))
    refused = {Reason.NO_FRONT: log.empty_first_field, Reason.UNREADABLE: [*log.conflicting, *log.missing_notetype]}
    for reason, notes in refused.items():
        for note in notes:
            builder.skip(0, " ".join(note.fields), reason)
    return Outcome(builder.deck)


def _tables_by_note_type(text: str, settings: CsvMetadata) -> tuple[list[int], dict[str, Table]]:
    """A table for each note type, and the numbers (from 1) of the file's columns that it has."""
    labels = list(settings.column_labels)
    if not re.search(r"(?im)^#tags column:", text):
        # Left to itself, Anki takes the last column for tags, whatever it is called.
        settings.tags_column = next((place for place, each in enumerate(labels, 1) if holds_of(each) == "tags"), 0)
    special = (settings.guid_column, settings.notetype_column, settings.deck_column, settings.tags_column)
    columns = [each for each in range(1, len(labels) + 1) if each not in special]
    named = re.search(r"(?im)^#notetype:(.*)", text)
    headings = [Row(0, [labels[each - 1] for each in columns])] if any(labels) else []
    rows: dict[str, list[Row]] = {}
    for cells in rows_of(re.sub(r"\A(?:#.*\n)*", "", text), _DELIMITERS[settings.delimiter]):
        if (row := Row(0, cells)).filled and not cells[0].startswith("#"):
            name = row.cell(settings.notetype_column - 1) if settings.notetype_column else named and named[1]
            fields = Row(0, [row.cell(each - 1) for each in columns])
            rows.setdefault((name or "").strip() or _UNNAMED, [*headings]).append(fields)
    return columns, {name: Table(own) for name, own in rows.items()}


def _stand_in(collection: Collection, name: str, table: Table, layout: Layout, width: int) -> NoteType:
    fields = [f"Field {number + 1}" for number in range(max(2, width))]
    if any(has_cloze(row.cell(layout.front)) for row in table.rows):
        text, remarks = f"{{{{cloze:{fields[layout.front]}}}}}", (layout.back, *layout.examples)
        answer = "<br>".join([text, *(f"{{{{{fields[each]}}}}}" for each in remarks)])
        return new_note_type(collection, name, fields, [(text, answer)])
    examples = [] if _OPTIONAL.search(name) else layout.examples
    if examples:
        fields[examples[0]] = "Example"
    shown = "<br>".join(f"{{{{{fields[each]}}}}}" for each in examples)
    example = shown and f"{{{{#Example}}}}<div class={EXAMPLE_CLASS}>{shown}</div>{{{{/Example}}}}"
    front, back = (f"{{{{{fields[each]}}}}}" for each in (layout.front, layout.back))
    templates = [(front, f"{{{{FrontSide}}}}<hr id=answer>{back}{example}")]
    if _REVERSED.search(name):
        is_optional = _OPTIONAL.search(name) and width > 2
        question = f"{{{{#{fields[2]}}}}}{back}{{{{/{fields[2]}}}}}" if is_optional else back
        templates.append((question, f"{{{{FrontSide}}}}<hr id=answer>{front}{example}"))
    return new_note_type(collection, name, fields, templates)


def _use_for_every_row(
    collection: Collection, settings: CsvMetadata, name: str, columns: list[int], layout: Layout, *, is_known: bool
) -> None:
    note_type = collection.models.by_name(name)
    assert note_type
    if is_known:
        # Its fields come in the order of front, back and the rest.
        order = dict.fromkeys(
            [layout.front, layout.back, *range(len(columns))] if layout.has_headings else range(len(columns))
        )
        columns = [columns[each] for each in order if each < len(columns)]
    count = len(note_type["flds"])
    settings.global_notetype.id = note_type["id"]
    settings.global_notetype.field_columns[:] = [*columns, *[0] * count][:count]
    if tags := [columns[each] for each, holds in layout.others.items() if holds == "tags" and not is_known]:
        settings.tags_column = settings.tags_column or tags[0]
