"""A collection that lasts for one job."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from anki.collection import Collection  # isort: skip (the package's other modules need it to come first)
from anki import hooks, latex

from deeptutor_mcp.material.decks.cards import NoteType

DAY_SECONDS = 86400
# So that a card that is long overdue is still due on a day after the collection's first.
_AGE_DAYS = 30 * 365


@contextmanager
def scratch_collection(folder: Path, day_starts_at_hour: int) -> Iterator[Collection]:
    # It would run LaTeX on a stranger's file.
    hooks.card_did_render.remove(latex.on_card_did_render)
    with (
        tempfile.TemporaryDirectory(dir=folder) as own,
        closing(Collection(str(Path(own, "scratch.anki2")))) as collection,
    ):
        collection.crt = int(time.time()) - _AGE_DAYS * DAY_SECONDS
        preferences = collection.get_preferences()
        preferences.scheduling.rollover = day_starts_at_hour
        collection.set_preferences(preferences)
        yield collection


def free_the_standard_names(collection: Collection) -> None:
    """Anki renames a note type that comes in under a name that is taken."""
    for note_type in collection.models.all():
        collection.models.update_dict(note_type | {"name": f"Scratch {note_type['name']}"})


def new_note_type(collection: Collection, name: str, fields: list[str], templates: list[tuple[str, str]]) -> NoteType:
    """Not added yet. Each template is a question and an answer."""
    models = collection.models
    note_type: NoteType = models.new(name)
    note_type["type"] = int("{{cloze:" in templates[0][0])
    for field in fields:
        models.add_field(note_type, models.new_field(field))
    for number, (question, answer) in enumerate(templates):
        template = models.new_template(f"Card {number + 1}" if number else "Card")
        models.add_template(note_type, template | {"qfmt": question, "afmt": answer})
    return note_type
