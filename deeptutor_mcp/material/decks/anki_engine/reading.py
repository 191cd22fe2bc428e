"""Has Anki import a package, and reads the cards of the collection that results."""

import hashlib
import html
import json
import re
from pathlib import Path
from typing import NamedTuple

from anki.collection import Collection, ImportAnkiPackageOptions, ImportAnkiPackageRequest
from anki.errors import BackendError

from deeptutor_mcp.material.decks.anki_engine.progress import SUSPENDED, CardRow, ProgressReader
from deeptutor_mcp.material.decks.anki_engine.rendering import Note, Renderer
from deeptutor_mcp.material.decks.anki_engine.scratch import (
    DEFAULT_DECK_ID,
    FIELD_SEPARATOR,
    database_of,
    rename_standard_note_types,
    scratch_collection,
)
from deeptutor_mcp.material.decks.anki_engine.sides import sides_of
from deeptutor_mcp.material.decks.cards import (
    MAX_CARDS,
    MAX_NOTE_CHARS,
    AnkiNote,
    Deck,
    DeckBuilder,
    DeckCard,
    NoteType,
    as_anki_tag,
)
from deeptutor_mcp.material.decks.jobs import MEDIA_FOLDER, ReadJob
from deeptutor_mcp.material.decks.media import SOUND, MediaCollector
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

# Studied cards come first, and then new cards in the order of study: a new card's `due` is its place in that order.
_SELECT_CARDS = """
SELECT id, nid, ord, iif(odid, odid, did), mod, type, queue, iif(odid AND odue, odue, due), ivl, reps, lapses
FROM cards ORDER BY type = 0, iif(type = 0, iif(odid, odue, due), 0), nid, ord
"""
_SELECT_NOTES = "SELECT id, guid, mid, mod, tags, flds FROM notes ORDER BY id"


class _ImportedNote(NamedTuple):
    # Its number among the file's notes, from 1.
    number: int
    guid: str
    modified_at: int
    content: Note


def read_package(path: Path, job: ReadJob) -> Deck:
    builder = DeckBuilder()
    with scratch_collection(path.parent, job.day_starts_at_hour) as collection:
        rename_standard_note_types(collection)
        options = ImportAnkiPackageOptions(with_scheduling=True, with_deck_configs=False)
        try:
            collection.import_anki_package(ImportAnkiPackageRequest(package_path=str(path), options=options))
        except BackendError as error:
            raise UnusableFileError(Reason.DAMAGED) from error
        media = MediaCollector(builder.deck, Path(collection.media.dir()), path.parent / MEDIA_FOLDER)
        add_cards_of(collection, builder, media)
    if not (builder.deck.cards or builder.deck.skipped):
        raise UnusableFileError(Reason.NO_CARDS)
    return builder.deck


def add_cards_of(collection: Collection, builder: DeckBuilder, media: MediaCollector) -> None:
    """Add a collection's cards to the builder's deck, with their notes and note types."""
    if collection.card_count() > MAX_CARDS:
        raise UnusableFileError(Reason.DECK_TOO_LARGE)
    rows = [CardRow(*columns) for columns in database_of(collection).all(_SELECT_CARDS)]
    notes = _notes_in(collection)
    deck_names = {deck.id: deck.name for deck in collection.decks.all_names_and_ids() if deck.id != DEFAULT_DECK_ID}
    progress = ProgressReader(collection)
    renderer = Renderer(collection)
    key_by_type_id: dict[int, str] = {}
    for row in rows:
        note = notes[row.note_id]
        card = _read_sides(row, note.content, renderer, media)
        if isinstance(card, Reason):
            builder.skip(note.number, _excerpt_of(note.content, card), card)
            continue
        card.deck = deck_names.get(row.deck_id, "")
        card.tags = (*note.content.tags, as_anki_tag(card.deck))
        card.is_suspended = row.queue == SUSPENDED
        card.note_id = note.guid
        card.ordinal = row.ordinal
        card.modified_at = row.modified_at
        card.progress = progress.progress_of(row, note.guid)
        card.anki_id = progress.id_to_keep(row, note.guid)
        is_added = builder.add(note.number, card)
        if is_added and note.guid not in builder.deck.notes:
            note_type = note.content.note_type
            if note_type["id"] not in key_by_type_id:
                key_by_type_id[note_type["id"]] = _keep_note_type(note_type, builder.deck)
            fields = note.content.fields
            builder.deck.notes[note.guid] = AnkiNote(
                note.guid, key_by_type_id[note_type["id"]], fields, note.modified_at, media.collect_all(fields)
            )


def _notes_in(collection: Collection) -> dict[int, _ImportedNote]:
    note_types = {note_type["id"]: note_type for note_type in collection.models.all()}
    notes = {}
    for number, columns in enumerate(database_of(collection).all(_SELECT_NOTES), 1):
        note_id, guid, type_id, modified_at, tags, fields = columns
        content = Note(note_id, note_types[type_id], fields.split(FIELD_SEPARATOR), tags.split())
        notes[note_id] = _ImportedNote(number, guid, modified_at, content)
    return notes


def _read_sides(row: CardRow, note: Note, renderer: Renderer, media: MediaCollector) -> DeckCard | Reason:
    if sum(map(len, note.fields)) > MAX_NOTE_CHARS:
        return Reason.TOO_LONG
    try:
        return sides_of(note, row.ordinal, row.id, renderer, media.mark)
    except (ValueError, LookupError, RecursionError, BackendError) as error:
        # Anki's package reports a lack of memory as an IndexError. That is no fault of this card's.
        if isinstance(error.__context__, MemoryError):
            raise
        return Reason.UNREADABLE


def _keep_note_type(note_type: NoteType, deck: Deck) -> str:
    """Add a note type to the deck and return its key, which differs for each version of the type."""
    key = hashlib.sha256(json.dumps(note_type, sort_keys=True).encode()).hexdigest()[:20]
    deck.note_types[key] = note_type
    return key


def _excerpt_of(note: Note, reason: Reason) -> str:
    """Find some words by which the learner can recognise a skipped note."""
    # An image occlusion's first field is its shapes, or an id.
    fields = note.fields[1:] if reason is Reason.PICTURE else note.fields
    for field in fields:
        text = html.unescape(re.sub(r"<[^>]*>", " ", SOUND.sub("", field[:5000]))).strip()
        if text:
            return text
    return ""
