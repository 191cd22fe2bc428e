"""Has Anki import a package, and takes the cards from the collection that results."""

import hashlib
import html
import json
import re
from dataclasses import replace
from pathlib import Path

from anki.collection import Collection, ImportAnkiPackageOptions, ImportAnkiPackageRequest
from anki.errors import BackendError
from anki.notes import Note

from deeptutor_mcp.material.decks.anki_engine.progress import SUSPENDED, Schedules
from deeptutor_mcp.material.decks.anki_engine.scratch import free_the_standard_names, scratch_collection
from deeptutor_mcp.material.decks.anki_engine.sides import sides_of
from deeptutor_mcp.material.decks.cards import MAX_CARDS, MAX_NOTE_CHARS, AnkiNote, Deck, DeckBuilder, as_anki_tag
from deeptutor_mcp.material.decks.html_fields import SOUND
from deeptutor_mcp.material.decks.jobs import MEDIA_FOLDER, ReadJob
from deeptutor_mcp.material.decks.media import MediaTaker
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

# Cards in the order of study: a new one's `due` is its place.
_CARDS = "SELECT id, nid FROM cards ORDER BY type = 0, iif(type = 0, iif(odid, odue, due), 0), nid, ord"
_PICTURE = re.compile(r"""<img\b[^>]*?\bsrc=(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)
_DEFAULT_DECK = 1


def read_package(path: Path, job: ReadJob) -> Deck:
    with scratch_collection(path.parent, job.day_starts_at_hour) as collection:
        free_the_standard_names(collection)
        options = ImportAnkiPackageOptions(with_scheduling=True, with_deck_configs=False)
        try:
            collection.import_anki_package(ImportAnkiPackageRequest(package_path=str(path), options=options))
        except BackendError:
            raise UnusableFileError(Reason.DAMAGED) from None
        builder = DeckBuilder()
        add_cards_of(
            collection, builder, MediaTaker(builder.deck, Path(collection.media.dir()), path.parent / MEDIA_FOLDER)
        )
    if not (builder.deck.cards or builder.deck.skipped):
        raise UnusableFileError(Reason.NO_CARDS)
    return builder.deck


def add_cards_of(collection: Collection, builder: DeckBuilder, media: MediaTaker) -> None:
    assert collection.db
    if collection.card_count() > MAX_CARDS:
        raise UnusableFileError(Reason.DECK_TOO_LARGE)
    numbers = {
        note_id: number for number, note_id in enumerate(collection.db.list("SELECT id FROM notes ORDER BY id"), 1)
    }
    decks = {each.id: each.name for each in collection.decks.all_names_and_ids() if each.id != _DEFAULT_DECK}
    schedules = Schedules(collection)
    logs, type_keys = schedules.logs(), {}
    for card_id, note_id in collection.db.all(_CARDS):
        card = collection.get_card(card_id)
        note = card.note()
        try:
            sides = Reason.TOO_LONG if sum(map(len, note.fields)) > MAX_NOTE_CHARS else sides_of(card, media)
        except (ValueError, LookupError, RecursionError, BackendError):
            sides = Reason.UNREADABLE
        if isinstance(sides, Reason):
            builder.skip(numbers[note_id], _name_of(note, sides), sides)
            continue
        deck = decks.get(card.odid or card.did, "")
        made = replace(
            sides,
            tags=(*note.tags, as_anki_tag(deck)),
            is_suspended=card.queue == SUSPENDED,
            note_id=note.guid,
            ordinal=card.ord,
            deck=deck,
            modified_at=card.mod,
            progress=schedules.progress_of(card, logs.get(card_id, [])),
            anki_id=schedules.id_of(card, logs.get(card_id, [])),
        )
        if builder.add(numbers[note_id], made) and note.guid not in builder.deck.notes:
            if note.mid not in type_keys:
                type_keys[note.mid] = _keep_note_type(note, builder.deck)
            builder.deck.notes[note.guid] = AnkiNote(
                note.guid, type_keys[note.mid], note.fields, note.mod, _media_of(note, media)
            )


def _keep_note_type(note: Note, deck: Deck) -> str:
    note_type = note.note_type()
    assert note_type
    key = hashlib.sha256(json.dumps(note_type, sort_keys=True).encode()).hexdigest()[:20]
    deck.note_types[key] = note_type
    return key


def _media_of(note: Note, media: MediaTaker) -> dict[str, str]:
    """Whether or not a card shows them, so that an export has them all."""
    markup = "".join(note.fields)
    pictures = {
        name: media.take("picture", name) for name in map(html.unescape, map("".join, _PICTURE.findall(markup)))
    }
    sounds = {name: media.take("sound", name) for name in map(html.unescape, SOUND.findall(markup))}
    return {name: stored for name, stored in (pictures | sounds).items() if stored}


def _name_of(note: Note, reason: Reason) -> str:
    """Some words by which the learner can tell the note. An occlusion's first field is its shapes, or an id."""
    fields = note.fields[1:] if reason is Reason.PICTURE else note.fields
    texts = (html.unescape(re.sub(r"<[^>]*>", " ", SOUND.sub("", field[:5000]))).strip() for field in fields)
    return next(filter(None, texts), "")
