"""What the service asks of its deck worker, and what it answers. Each is a file in the folder that the two share."""

from dataclasses import dataclass, field
from typing import Literal

from deeptutor_mcp.decks.cards import Deck

JOB_FILE, OUTCOME_FILE = "job.json", "outcome.json"
# The file that is read or written, and the folder for the pictures and sounds that it held.
DECK_FILE, MEDIA_FOLDER = "file", "media"

Kind = Literal["cards", "document"]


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
    """With none of these, the file was written, or the one that was read is a document."""

    deck: Deck | None = None
    preview: Preview | None = None
    # The name of a Reason.
    refusal: str | None = None
