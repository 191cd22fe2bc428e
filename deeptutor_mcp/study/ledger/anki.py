"""What came from Anki, kept so that an export can give it back: notes, their types, review logs and settings."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from pydantic_core import from_json

from deeptutor_mcp.material.decks.cards import AnkiNote, Deck, NoteType
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.subjects import SUBJECTS, subject_by_id
from deeptutor_mcp.study.ledger.table import Insert, Table
from deeptutor_mcp.study.model import SchedulerSettings, Subject


@dataclass
class StoredNoteType:
    key: str
    definition: NoteType


class AnkiLog(NamedTuple):
    """A card's reviews in Anki."""

    item_id: str
    # The JSON text of `Progress.log`.
    log: str
    # The times of the due reviews in the weeks before the import, as JSON arrays. A report need then read no log.
    recalled_at: str
    missed_at: str
    # The latest of those times, or 0.
    last_due_review_at: int


@dataclass
class _ImportedSettings:
    """Settings that an import gave a subject. The latest are in force, and undoing that import uncovers the others."""

    import_id: str
    subject_id: str
    settings: SchedulerSettings


_IMPORTED_SETTINGS = Table("imported_settings", _ImportedSettings, key=("import_id",))
ANKI_NOTES = Table("anki_notes", AnkiNote, key=("guid",))
NOTE_TYPES = Table("anki_note_types", StoredNoteType, key=("key",))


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


def save_deck_settings(ledger: Transaction, subject: Subject, import_id: str, settings: SchedulerSettings) -> None:
    _IMPORTED_SETTINGS.save(ledger, _ImportedSettings(import_id, subject.id, settings))
    subject.deck_settings = settings
    SUBJECTS.save(ledger, subject)


def undo_deck_settings(ledger: Transaction, import_id: str) -> None:
    """Take back the settings that an import gave its subject, if it gave any."""
    undone = _IMPORTED_SETTINGS.get(ledger, import_id)
    _IMPORTED_SETTINGS.delete(ledger, "import_id = :id", id=import_id)
    subject = subject_by_id(ledger, undone.subject_id) if undone else None
    if undone and subject and subject.deck_settings == undone.settings:
        latest = _IMPORTED_SETTINGS.first(ledger, "subject_id = :id", "ORDER BY rowid DESC", id=undone.subject_id)
        subject.deck_settings = latest.settings if latest else None
        SUBJECTS.save(ledger, subject)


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


def save_anki_logs(ledger: Transaction, logs: list[AnkiLog]) -> None:
    Insert("REPLACE INTO anki_logs", "(?, ?)").run_for_all(ledger, ((each.item_id, each.log) for each in logs))
    recall = ((each.item_id, each.recalled_at, each.missed_at, each.last_due_review_at) for each in logs)
    Insert("REPLACE INTO anki_recall", "(?, ?, ?, ?)").run_for_all(ledger, recall)


def due_reviews_in_anki(ledger: Transaction, subject_id: str, since: float) -> tuple[list[int], list[int]]:
    """When due cards of the subject were recalled in Anki, and when missed, in order. Some may be before `since`."""
    # CROSS JOIN makes SQLite start from anki_recall, and not from all the subject's items.
    rows = ledger.run(
        "SELECT recalled_at, missed_at FROM anki_recall CROSS JOIN items ON id = item_id "
        "WHERE last_due_review_at >= :since AND subject_id = :subject AND kind = 'card'",
        subject=subject_id,
        since=since,
    ).fetchall()
    recalled_at = sorted(chain.from_iterable(from_json(times) for times, _ in rows))
    missed_at = sorted(chain.from_iterable(from_json(times) for _, times in rows))
    return recalled_at, missed_at
