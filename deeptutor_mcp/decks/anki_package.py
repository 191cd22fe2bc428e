"""Reads an .apkg, in any of its three formats. Nothing in it is trusted."""

import json
import sqlite3
import time
import zipfile
import zlib
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

import zstandard

from deeptutor_mcp.decks.anki_notes import Sides, Template, cloze_sides, plain_sides
from deeptutor_mcp.decks.archives import MAX_UNPACKED_BYTES
from deeptutor_mcp.decks.cards import MAX_NOTE_CHARS, DeckCard, FileDeck
from deeptutor_mcp.decks.html_fields import count_media
from deeptutor_mcp.decks.reasons import Reason, UnusableFileError

# The newest first: beside it, the oldest is a stub that asks for a newer Anki.
COLLECTIONS = ("collection.anki21b", "collection.anki21", "collection.anki2")
MAX_VALUE_BYTES = 16 * 1024 * 1024

_SUSPENDED, _NEW = -1, 0
# Above this, a due date is a time, and below it a number of days.
_A_TIME = 1_000_000_000
_LATEST = 4_000_000_000
_CARDS = f"""
SELECT notes.id, mid, substr(flds, 1, {MAX_NOTE_CHARS + 1}), substr(notes.tags, 1, 20000), ord, type, queue,
    CASE WHEN odid AND odue THEN odue ELSE due END
FROM notes LEFT JOIN cards ON nid = notes.id ORDER BY notes.id, ord
"""


class NoteType(NamedTuple):
    fields: list[str]
    templates: dict[int, Template]


def read_package(archive: zipfile.ZipFile, scratch: Path) -> FileDeck:
    """`scratch` is a folder on disk."""
    name, deck = next(each for each in COLLECTIONS if each in archive.namelist()), FileDeck()
    try:
        # Other methods unpack a block whole, however large.
        if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnusableFileError(Reason.DAMAGED)
        with archive.open(name) as packed:
            unpacker = zstandard.ZstdDecompressor(max_window_size=1 << 26)
            _unpack(unpacker.stream_reader(packed) if name.endswith("b") else packed, scratch / "collection")
        uri = f"{(scratch / 'collection').absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as db:
            _read_collection(db, deck)
    except (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, sqlite3.Error, EOFError, RuntimeError):
        raise UnusableFileError(Reason.TOO_SLOW if time.monotonic() > deck.deadline else Reason.DAMAGED) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UnusableFileError(Reason.DAMAGED) from None
    return deck


def _unpack(source: IO[bytes], path: Path) -> None:
    with path.open("wb") as file:
        while chunk := source.read(1 << 20):
            if file.tell() == 0 and not chunk.startswith(b"SQLite format 3"):
                raise UnusableFileError(Reason.DAMAGED)
            if file.tell() + len(chunk) > MAX_UNPACKED_BYTES:
                raise UnusableFileError(Reason.UNPACKS_TOO_LARGE)
            file.write(chunk)


def _read_collection(db: sqlite3.Connection, deck: FileDeck) -> None:
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    db.set_progress_handler(lambda: time.monotonic() > deck.deadline, 10_000)
    db.create_collation("unicase", lambda one, other: (one > other) - (one < other))
    db.text_factory = lambda data: data.decode(errors="replace")
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    # A view could compute anything.
    if not {"col", "notes", "cards"} <= tables:
        raise UnusableFileError(Reason.DAMAGED)
    created, models = db.execute("SELECT crt, models FROM col").fetchone()
    types = _types_in_tables(db) if {"fields", "templates"} <= tables else _types_in_json(models)
    for number, (_, rows) in enumerate(groupby(db.execute(_CARDS), key=lambda row: row[0]), 1):
        clozes = None
        for place, (_, type_id, fields, tags, ordinal, stage, queue, due) in enumerate(rows):
            if place == 0:
                count_media(deck, fields)
            sides, clozes = _sides(types.get(type_id), fields, ordinal, clozes)
            if isinstance(sides, Reason):
                deck.skip(number, "" if sides is Reason.PICTURE else fields.partition("\x1f")[0], sides)
            else:
                due_at = None if stage == _NEW else due if due > _A_TIME else created + due * 86400
                due_at = None if due_at is None else min(max(due_at, _A_TIME), _LATEST)
                deck.add(number, DeckCard(*sides, tuple(tags.split()), queue == _SUSPENDED, due_at))


def _sides(
    note_type: NoteType | None, text: str, ordinal: int | None, clozes: dict[int, Sides] | None
) -> tuple[Sides, dict[int, Sides] | None]:
    """A card's sides, and its note's cloze cards, which are worked out once."""
    if len(text) > MAX_NOTE_CHARS:
        return Reason.TOO_LONG, None
    if note_type is None or ordinal is None:
        return Reason.UNREADABLE, None
    fields = dict(zip(note_type.fields, text.split("\x1f"), strict=False))
    try:
        if note_type.templates[0].is_cloze:
            clozes = clozes or cloze_sides(note_type.templates[0], fields)
            return clozes.get(ordinal + 1, Reason.NO_DELETION), clozes
        return plain_sides(note_type.templates[ordinal], fields), None
    except (ValueError, LookupError, RecursionError):
        return Reason.UNREADABLE, None


def _types_in_json(models: str) -> dict[int, NoteType]:
    return {
        int(type_id): NoteType(
            [field["name"] for field in model["flds"]],
            {place: Template(each["qfmt"], each["afmt"]) for place, each in enumerate(model["tmpls"])},
        )
        for type_id, model in json.loads(models).items()
    }


def _types_in_tables(db: sqlite3.Connection) -> dict[int, NoteType]:
    types: dict[int, NoteType] = {}
    for type_id, name in db.execute("SELECT ntid, substr(name, 1, 200) FROM fields ORDER BY ntid, ord LIMIT 100000"):
        types.setdefault(type_id, NoteType([], {})).fields.append(name)
    size = 0
    for type_id, ordinal, config in db.execute("SELECT ntid, ord, config FROM templates"):
        if (size := size + len(config) + 100) > MAX_VALUE_BYTES:
            raise UnusableFileError(Reason.DECK_TOO_LARGE)
        types[type_id].templates[ordinal] = Template(*_first_two_texts(config))
    return types


def _first_two_texts(message: bytes) -> list[str]:
    """Fields 1 and 2 of a protobuf message, which is all that is needed of one."""
    texts, place = [], 0
    for number in (1, 2):
        length = shift = 0
        if message[place : place + 1] == bytes([number << 3 | 2]):
            while (byte := message[(place := place + 1)]) > 127:
                length, shift = length | (byte & 127) << shift, shift + 7
            length, place = length | byte << shift, place + 1
        texts.append(message[place : place + length].decode(errors="replace"))
        place += length
    return texts
