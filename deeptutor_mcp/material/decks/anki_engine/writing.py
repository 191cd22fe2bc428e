"""The worker that fills a collection with a subject's cards, a table at a time, and has Anki export it."""

import re
import time
import unicodedata
from functools import cache
from itertools import count
from pathlib import Path

from anki.collection import Collection, ExportAnkiPackageOptions
from anki.notes import NoteId
from anki.utils import from_json_bytes

from deeptutor_mcp.material.decks.anki_engine.notes import NoteMaker, OutgoingNote, tags_of
from deeptutor_mcp.material.decks.anki_engine.presets import give_preset_to_every_deck
from deeptutor_mcp.material.decks.anki_engine.progress import (
    LOG_SHIFT_MS,
    NEW,
    SUSPENDED,
    AnkiSchedule,
    ProgressWriter,
    own_card_id,
)
from deeptutor_mcp.material.decks.anki_engine.scratch import (
    FIELD_SEPARATOR,
    database_of,
    rename_standard_note_types,
    scratch_collection,
)
from deeptutor_mcp.material.decks.jobs import WriteJob
from deeptutor_mcp.material.decks.media import with_media_renamed
from deeptutor_mcp.material.serving import serve_one_job

_MAX_NAME_BYTES = 120
# A sign that some system forbids, or one of Windows's names for a device.
_UNPORTABLE_NAME = re.compile(r'[][<>:"/?*^\\|\x00-\x1f\x7f\xa0]|^(con|prn|aux|nul|com[1-9]|lpt[1-9])\.', re.IGNORECASE)

_INSERT_NOTE = """
INSERT INTO notes (id, guid, mid, mod, tags, flds, usn, sfld, csum, flags, data)
VALUES (?, ?, ?, ?, ?, ?, -1, '', 0, 0, '')
"""
_INSERT_CARD = """
INSERT INTO cards (
    id, nid, did, ord, mod, queue, type, due, ivl, factor, reps, lapses, data, usn, left, odue, odid, flags
) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, -1, 0, 0, 0, 0)
"""


def write_package(job: WriteJob, path: Path) -> list[None]:
    with scratch_collection(path.parent, job.day_starts_at_hour) as collection:
        rename_standard_note_types(collection)
        # The export reads the whole log, and does so faster in the order of time than card by card.
        database_of(collection).execute("DROP INDEX IF EXISTS ix_revlog_cid")
        notes = list(NoteMaker(collection, job).make_all())
        _add_media(notes, Path(job.media_folder), Path(collection.media.dir()))
        # An id is the time at which the note was added.
        note_by_id = dict(enumerate(notes, int(time.time() * 1000) - len(notes)))
        database_of(collection).transact(lambda: _add_notes_and_cards(collection, note_by_id, job))
        preset = job.deck.preset
        if preset:
            give_preset_to_every_deck(collection, preset, f"{job.subject} (DeepTutor)")
        options = ExportAnkiPackageOptions(
            with_scheduling=True, with_deck_configs=bool(preset), with_media=True, legacy=True
        )
        collection.export_anki_package(out_path=str(path), options=options, limit=None)
    return []


def _add_media(notes: list[OutgoingNote], stored_folder: Path, anki_folder: Path) -> None:
    """Link each stored file into Anki's media folder, under the name that the notes use.

    A note gets the stored name instead if Anki would refuse its own, or if an earlier note has that for another file.
    """
    stored_by_name: dict[str, str] = {}
    for note in notes:
        new_names = {}
        for name, stored in note.media.items():
            if not _is_allowed_in_anki(name) or stored_by_name.setdefault(name, stored) != stored:
                new_names[name] = stored
                stored_by_name[stored] = stored
        if new_names:
            note.fields = [with_media_renamed(field, new_names) for field in note.fields]
    for name, stored in stored_by_name.items():
        link = anki_folder / name
        if (stored_folder / stored).is_file() and not link.exists():
            link.symlink_to((stored_folder / stored).absolute())


def _is_allowed_in_anki(name: str) -> bool:
    """Whether a file's name works on every system. A package that Anki did not make may have any name."""
    is_short = len(name.encode()) <= _MAX_NAME_BYTES
    return is_short and unicodedata.is_normalized("NFC", name) and not _UNPORTABLE_NAME.search(name)


def _add_notes_and_cards(collection: Collection, note_by_id: dict[int, OutgoingNote], job: WriteJob) -> None:
    database = database_of(collection)
    database.executemany(_INSERT_NOTE, [_note_row(note_id, note, job) for note_id, note in note_by_id.items()])
    # Anki tidies the tags, works out each note's sort field and checksum, and makes the cards that the note can have.
    collection.after_note_updates(list(map(NoteId, note_by_id)), mark_modified=False, generate_cards=True)
    possible_cards = {(note_id, ordinal) for note_id, ordinal in database.all("SELECT nid, ord FROM cards")}
    for note_id, note in note_by_id.items():
        note.cards = [card for card in note.cards if (note_id, card.ordinal) in possible_cards]
    database.execute("DELETE FROM cards")
    _add_cards(collection, note_by_id, job)
    database.execute("DELETE FROM notes WHERE id NOT IN (SELECT nid FROM cards)")


def _note_row(note_id: int, note: OutgoingNote, job: WriteJob) -> tuple[int | str, ...]:
    # Anki's import updates an existing note only if ours is newer.
    changed_at = int(job.changed_at[note.cards[0].note_id])
    tags = " ".join(tags_of(note.cards))
    return note_id, note.guid, note.note_type["id"], changed_at, f" {tags} ", FIELD_SEPARATOR.join(note.fields)


def _add_cards(collection: Collection, note_by_id: dict[int, OutgoingNote], job: WriteJob) -> None:
    now = int(time.time())
    deck_id_of = cache(collection.decks.id)
    place_by_object_id = {id(card): place for place, card in enumerate(job.deck.cards)}
    progress_writer = ProgressWriter(collection, job.deck.preset)
    fresh_ids = count(now * 1000)
    row_by_id: dict[int, tuple[int | str | None, ...]] = {}
    for note_id, note in note_by_id.items():
        for card in note.cards:
            reviews = from_json_bytes(card.progress.log) if card.progress else []
            # Anki skips imported reviews whose times it has already, so a card with a new id gets shifted times.
            card_id = card.anki_id
            shift_ms = 0
            if reviews and (not card_id or card_id in row_by_id):
                card_id = own_card_id(note.guid, card.ordinal, reviews[0][0])
                shift_ms = LOG_SHIFT_MS
            while not card_id or card_id in row_by_id:
                card_id = next(fresh_ids)
            if card.progress:
                schedule = progress_writer.add(card_id, card.progress, reviews, shift_ms)
            else:
                # A new card's `due` is its place in the order of study.
                schedule = AnkiSchedule(NEW, due=place_by_object_id[id(card)])
            queue = SUSPENDED if card.is_suspended else schedule.type
            deck_id = deck_id_of(card.deck or job.subject)
            row_by_id[card_id] = (card_id, note_id, deck_id, card.ordinal, now, queue, *schedule)
    progress_writer.flush()
    database_of(collection).executemany(_INSERT_CARD, row_by_id.values())


if __name__ == "__main__":
    serve_one_job(write_package)
