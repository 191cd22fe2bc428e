"""Reads the cards of an Anki collection."""

import hashlib
import html
import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from anki.collection import Collection
from anki.config import Config
from anki.dbproxy import Row
from anki.errors import BackendError

from deeptutor_mcp.material.decks.anki_engine.packages import open_package
from deeptutor_mcp.material.decks.anki_engine.presets import preset_in
from deeptutor_mcp.material.decks.anki_engine.progress import SUSPENDED, CardRow, ProgressReader, has_scheduling
from deeptutor_mcp.material.decks.anki_engine.rendering import Note, Renderer
from deeptutor_mcp.material.decks.anki_engine.scratch import FIELD_SEPARATOR, OWN_CARD_TYPE_ID, database_of
from deeptutor_mcp.material.decks.anki_engine.sides import sides_of
from deeptutor_mcp.material.decks.cards import (
    MAX_CARDS,
    MAX_NOTE_CHARS,
    MISTAKE_TAG,
    AnkiNote,
    Deck,
    DeckBuilder,
    DeckCard,
    NoteType,
    as_anki_tag,
)
from deeptutor_mcp.material.decks.jobs import MEDIA_FOLDER, DeckOutcome, ReadJob, parts_while_reading
from deeptutor_mcp.material.decks.media import SOUND, MediaCollector
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

# Studied cards come first, and then new cards in the order of study: a new card's `due` is its place in that order.
# Other programs write packages too, and some put a fraction or a text where Anki has a whole number.
_SELECT_CARDS = """
SELECT id, nid, ord | 0, iif(odid, odid, did), mod | 0, type | 0, queue, iif(odid AND odue, odue, due) | 0, ivl | 0,
    reps | 0, lapses | 0
FROM cards WHERE nid IN (SELECT id FROM notes) ORDER BY type = 0, iif(type = 0, iif(odid, odue, due), 0), nid, ord
"""
_SELECT_NOTES = "SELECT id, guid || '', mid, mod | 0, tags || '', flds || '' FROM notes ORDER BY id"
# Anki removes these when it saves a note. The separator of fields is not among them.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1e\x7f]")


def read_package(path: Path, job: ReadJob) -> Iterator[DeckOutcome]:
    """Yield the deck in parts, each as soon as it is read."""
    builder = DeckBuilder()
    with open_package(path, job.day_starts_at_hour) as (collection, files):
        media = MediaCollector(builder.deck, files, path.parent / MEDIA_FOLDER)
        builder.deck.preset = preset_in(collection)
        added_cards = each_card_added(collection, builder, media, with_scheduling=has_scheduling(collection))
        yield from parts_while_reading(builder, added_cards)
    if not (builder.deck.cards or builder.deck.skipped):
        raise UnusableFileError(Reason.NO_CARDS)


def each_card_added(
    collection: Collection, builder: DeckBuilder, media: MediaCollector, *, with_scheduling: bool = False
) -> Iterator[DeckCard]:
    """Add a collection's cards to the builder's deck, with their notes and note types, and yield each in turn."""
    if collection.card_count() > MAX_CARDS:
        raise UnusableFileError(Reason.DECK_TOO_LARGE)
    rows = [CardRow(*columns) for columns in database_of(collection).all(_SELECT_CARDS)]
    notes = _notes_in(collection)
    deck_names = {deck.id: deck.name for deck in collection.decks.all_names_and_ids() if deck.name != "Default"}
    progress = ProgressReader(collection)
    renderer = Renderer(collection)
    key_by_type_id: dict[int, str] = {}
    for row in rows:
        note = notes[row.note_id]
        card = _read_sides(row, note, renderer, media)
        if isinstance(card, Reason):
            builder.skip(note.number, _excerpt_of(note, card), card)
            continue
        card.deck = deck_names.get(row.deck_id, "")
        card.tags = (*note.tags, as_anki_tag(card.deck))
        card.is_suspended = row.queue == SUSPENDED
        card.is_mistake = note.note_type["id"] == OWN_CARD_TYPE_ID and MISTAKE_TAG in note.tags
        card.note_id = note.guid
        card.ordinal = row.ordinal
        card.modified_at = row.modified_at if with_scheduling else 0
        card.rescheduled_at = progress.rescheduled_at(row)
        card.progress = progress.progress_of(row, note.guid)
        card.anki_id = progress.id_to_keep(row, note.guid)
        if not builder.add(note.number, card):
            continue
        if note.guid not in builder.deck.notes:
            type_id = note.note_type["id"]
            if type_id not in key_by_type_id:
                key_by_type_id[type_id] = _keep_note_type(note.note_type, builder.deck)
            builder.deck.notes[note.guid] = AnkiNote(
                note.guid, key_by_type_id[type_id], note.fields, note.modified_at, media.collect_all(note.fields)
            )
        yield card


def _notes_in(collection: Collection) -> dict[int, Note]:
    note_types = {note_type["id"]: note_type for note_type in collection.models.all()}
    rows = _tidy_note_rows(collection)
    notes = {}
    for number, (note_id, guid, type_id, modified_at, tags, joined_fields) in enumerate(rows, 1):
        fields = joined_fields.split(FIELD_SEPARATOR)
        if type_id not in note_types or len(fields) != len(note_types[type_id]["flds"]):
            raise UnusableFileError(Reason.DAMAGED)
        notes[note_id] = Note(note_types[type_id], fields, tags.split(), note_id, guid, modified_at, number)
    return notes


def _tidy_note_rows(collection: Collection) -> list[Row]:
    """Read the notes. As on an import, Anki first joins accents to their letters and removes control characters."""
    rows = database_of(collection).all(_SELECT_NOTES)
    untidy_ids = [
        note_id
        for note_id, _, _, _, _, fields in rows
        if _CONTROL_CHARACTER.search(fields) or not unicodedata.is_normalized("NFC", fields)
    ]
    if not untidy_ids:
        return rows
    collection.set_config_bool(Config.Bool.NORMALIZE_NOTE_TEXT, True)
    collection.after_note_updates(untidy_ids, mark_modified=False, generate_cards=False)
    return database_of(collection).all(_SELECT_NOTES)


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
