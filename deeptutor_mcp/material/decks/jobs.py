"""What the service asks of its deck worker, and what it answers."""

from dataclasses import dataclass, field
from pathlib import Path

from deeptutor_mcp.material.decks.cards import Deck
from deeptutor_mcp.material.formats import Kind as Kind
from deeptutor_mcp.material.running import run_worker

# Beside the file that is read, the folder for the pictures and sounds that it held.
MEDIA_FOLDER = "media"


@dataclass(frozen=True)
class Sides:
    """Which of a table's columns, counted from 1, make a card."""

    front: int
    back: int
    example: int | None = None
    # None leaves it as the preview has it.
    has_headings: bool | None = None

    def fit(self, width: int) -> bool:
        columns = [each for each in (self.front, self.back, self.example) if each is not None]
        return len(set(columns)) == len(columns) and all(1 <= each <= width for each in columns)


@dataclass
class Preview:
    """The start of a table that the learner must look at first."""

    rows: list[list[str]]
    row_count: int
    suggested: Sides
    # The file was not in Unicode, so its letters may be wrong.
    are_letters_guessed: bool = False


@dataclass
class ReadJob:
    suffix: str
    kind: Kind | None = None
    sides: Sides | None = None
    day_starts_at_hour: int = 4


@dataclass
class WriteJob:
    subject: str
    deck: Deck
    # By a card's note id, when it was last changed.
    changed_at: dict[str, float] = field(default_factory=dict)
    # Where the learner's pictures and sounds are.
    media_folder: str = ""
    day_starts_at_hour: int = 4


@dataclass
class Job:
    read: ReadJob | None = None
    write: WriteJob | None = None


@dataclass
class Outcome:
    """With no deck and no preview, a file was written, or the one that was read is a document."""

    deck: Deck | None = None
    preview: Preview | None = None


async def run_deck_worker(folder: Path, job: Job, timezone: str) -> Outcome:
    """Anki counts days in the worker's time zone."""
    return await run_worker(f"{__package__}.worker", folder, job, Outcome, timezone)
