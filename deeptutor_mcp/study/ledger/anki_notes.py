"""The Anki notes that cards came from, and their types, kept so that an export can give them back."""

from dataclasses import dataclass

from deeptutor_mcp.material.decks.cards import AnkiNote, NoteType
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.table import Table


@dataclass
class StoredNoteType:
    key: str
    definition: NoteType


ANKI_NOTES = Table("anki_notes", AnkiNote, key=("learner", "guid"))
NOTE_TYPES = Table("anki_note_types", StoredNoteType, key=("learner", "key"))


def anki_note(book: Book, guid: str) -> AnkiNote | None:
    return ANKI_NOTES.first(book, "guid = :guid", guid=guid)


def erase_unused_notes(book: Book) -> None:
    ANKI_NOTES.delete(book, "guid NOT IN (SELECT note_id FROM items WHERE learner = :learner AND note_id != '')")
    NOTE_TYPES.delete(book, "key NOT IN (SELECT note_type FROM anki_notes WHERE learner = :learner)")


def media_in_use(book: Book) -> set[str]:
    """A deleted card keeps its files for as long as it can be brought back."""
    of_cards = book.column("SELECT media FROM items WHERE learner = :learner AND media != ''")
    of_notes = book.column("SELECT value FROM anki_notes, json_each(media) WHERE learner = :learner")
    return {name for names in of_cards for name in names.split()} | set(of_notes)
