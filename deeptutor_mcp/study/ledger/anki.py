"""The Anki notes that cards came from, their types and their review logs, kept so that an export can give them back."""

from collections.abc import Mapping
from dataclasses import dataclass

from deeptutor_mcp.material.decks.cards import AnkiNote, Deck, NoteType
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.table import Table


@dataclass
class StoredNoteType:
    key: str
    definition: NoteType


ANKI_NOTES = Table("anki_notes", AnkiNote, key=("guid",))
NOTE_TYPES = Table("anki_note_types", StoredNoteType, key=("key",))


def anki_note(ledger: Transaction, guid: str) -> AnkiNote | None:
    return ANKI_NOTES.first(ledger, "guid = :guid", guid=guid)


def anki_notes_in(ledger: Transaction, subject_id: str) -> dict[str, AnkiNote]:
    """The notes of a subject's cards, by guid."""
    condition = "guid IN (SELECT note_id FROM items WHERE subject_id = :subject)"
    return {note.guid: note for note in ANKI_NOTES.each(ledger, condition, subject=subject_id)}


def save_notes(ledger: Transaction, deck: Deck) -> None:
    """Store a deck's notes and their types, but never over a newer note. Call this after storing the deck's cards."""
    NOTE_TYPES.save_all(ledger, [StoredNoteType(key, definition) for key, definition in deck.note_types.items()])
    stored_at = dict(ledger.run("SELECT guid, modified_at FROM anki_notes"))
    ANKI_NOTES.save_all(
        ledger, [note for note in deck.notes.values() if stored_at.get(note.guid, 0) <= note.modified_at]
    )
    erase_unused_notes(ledger)


def erase_unused_notes(ledger: Transaction) -> None:
    ANKI_NOTES.delete(ledger, "guid NOT IN (SELECT note_id FROM items WHERE note_id != '')")
    NOTE_TYPES.delete(ledger, "key NOT IN (SELECT note_type FROM anki_notes)")


def media_in_use(ledger: Transaction) -> set[str]:
    """The names of the files that any card or note uses. Cards in the bin count too."""
    of_cards = ledger.column("SELECT media FROM items WHERE media != ''")
    of_notes = ledger.column("SELECT value FROM anki_notes, json_each(media)")
    return {name for names in of_cards for name in names.split()} | set(of_notes)


def anki_log_of(ledger: Transaction, item_id: str) -> str:
    """The card's review log from Anki, as the JSON text of `Progress.log`."""
    return str(ledger.value("SELECT log FROM anki_logs WHERE item_id = :id", id=item_id) or "[]")


def anki_logs_in(ledger: Transaction, subject_id: str) -> dict[str, str]:
    query = "SELECT item_id, log FROM items JOIN anki_logs ON item_id = id WHERE subject_id = :subject"
    return dict(ledger.run(query, subject=subject_id).fetchall())


def save_anki_logs(ledger: Transaction, logs_by_item: Mapping[str, str]) -> None:
    ledger.db.executemany("REPLACE INTO anki_logs VALUES (?, ?)", logs_by_item.items())
