"""An Anki collection that lasts for one job."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from anki.collection import Collection  # isort: skip (the package's other modules need it to come first)
from anki.dbproxy import DBProxy

from deeptutor_mcp.material.decks.cards import NoteType

DAY_SECONDS = 86400
DEFAULT_DECK_ID = 1
# In the `notes` table, this character stands between a note's fields.
FIELD_SEPARATOR = "\x1f"
# In the note types that we make, the example is in an element of this class.
EXAMPLE_CLASS = "example"
# The ids of those two types. Anki knows a note type by its id, so these must not change.
OWN_CARD_TYPE_ID = 1_798_243_207
OWN_CLOZE_TYPE_ID = 1_798_243_208

# Anki counts due days from the collection's first day, and a card that is long overdue must not be due before it.
_AGE_DAYS = 30 * 365
# Anki keeps these indexes for syncing and studying. Here they would only slow each insert.
_UNUSED_INDEXES = ("ix_notes_usn", "ix_cards_usn", "ix_revlog_usn", "ix_cards_sched")


@contextmanager
def scratch_collection(folder: Path, day_starts_at_hour: int) -> Iterator[Collection]:
    with (
        tempfile.TemporaryDirectory(dir=folder) as own_folder,
        closing(Collection(str(Path(own_folder, "scratch.anki2")))) as collection,
    ):
        set_up_for_one_job(collection, day_starts_at_hour)
        collection.crt = int(time.time()) - _AGE_DAYS * DAY_SECONDS
        for index in _UNUSED_INDEXES:
            database_of(collection).execute(f"DROP INDEX IF EXISTS {index}")
        yield collection


def set_up_for_one_job(collection: Collection, day_starts_at_hour: int) -> None:
    """Make the collection fast, and have it count days as the learner does."""
    # The collection need not survive a crash, so nothing waits for the disk and nothing is written twice.
    database_of(collection).execute("PRAGMA synchronous = OFF")
    database_of(collection).execute("PRAGMA journal_mode = MEMORY")
    if collection.sched_ver() == 1:
        # Anki's first scheduler numbered some buttons and queues differently.
        collection.upgrade_to_v2_scheduler()
    preferences = collection.get_preferences()
    preferences.scheduling.rollover = day_starts_at_hour
    collection.set_preferences(preferences)


def database_of(collection: Collection) -> DBProxy:
    assert collection.db
    return collection.db


def rename_standard_note_types(collection: Collection) -> None:
    """Rename "Basic" and the other standard types. Anki would rename an imported type whose name is taken."""
    for note_type in collection.models.all():
        collection.models.update_dict(note_type | {"name": f"Scratch {note_type['name']}"})


def new_note_type(collection: Collection, name: str, fields: list[str], templates: list[tuple[str, str]]) -> NoteType:
    """Make a note type without adding it to the collection. Each template is a question and an answer."""
    models = collection.models
    note_type: NoteType = models.new(name)
    first_question = templates[0][0]
    note_type["type"] = int("{{cloze:" in first_question)
    for field in fields:
        models.add_field(note_type, models.new_field(field))
    for number, (question, answer) in enumerate(templates, 1):
        template = models.new_template("Card" if number == 1 else f"Card {number}")
        models.add_template(note_type, template | {"qfmt": question, "afmt": answer})
    return note_type
