"""What the service asks of the deck worker, and what the worker answers."""

from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from deeptutor_mcp.material.decks.cards import Deck
from deeptutor_mcp.material.formats import Kind

# The folder, beside the file that is read, where the worker leaves the file's pictures and sounds.
MEDIA_FOLDER = "media"

# The service can do nothing else while it parses one part of an outcome, so a part is small.
_CARDS_PER_PART = 50


@dataclass(frozen=True)
class Sides:
    """Which of a table's columns, counted from 1, make a card."""

    front: int
    back: int
    example: int | None = None
    # Whether the first row is headings. None takes the guess that the preview showed.
    has_headings: bool | None = None
    # The sheet that the choice is for, if the file has several.
    sheet: str | None = None
    skips_sheet: bool | None = None
    # Whether a line with no tab continues the back above it. None takes what the preview suggested.
    joins_lines: bool | None = None

    def fit(self, width: int) -> bool:
        """Whether these are different columns of a table with that many."""
        columns = [column for column in (self.front, self.back, self.example) if column is not None]
        return len(set(columns)) == len(columns) and all(1 <= column <= width for column in columns)


@dataclass
class Preview:
    """The first rows of a table, from which the learner must choose the sides."""

    rows: list[list[str]]
    row_count: int
    suggested: Sides
    # The file was not in Unicode, so its letters may be wrong.
    are_letters_guessed: bool = False
    # How many rows have no separator, or too many.
    misfit_count: int = 0
    # For a bank of multiple-choice questions, the front and the back that the suggestion makes of the first.
    first_card: list[str] = field(default_factory=list)


@dataclass
class ReadJob:
    suffix: str
    kind: Kind | None = None
    # What the learner has chosen so far, for one sheet each.
    choices: tuple[Sides, ...] = ()
    day_starts_at_hour: int = 4


@dataclass
class WriteJob:
    subject: str
    deck: Deck
    # When each note was last changed, by the `note_id` of its cards.
    changed_at: dict[str, float] = field(default_factory=dict)
    # Where the learner's pictures and sounds are.
    media_folder: str = ""
    day_starts_at_hour: int = 4


@dataclass
class Outcome:
    """A deck or a preview. It has neither if the file is a document."""

    deck: Deck | None = None
    preview: Preview | None = None


async def read_deck(folder: Path, job: ReadJob, timezone: str) -> Outcome:
    """Have a worker read the file in the folder. `timezone` is the learner's, in which Anki will count days."""
    # The worker loads this module too, and would spend a third of its start on asyncio and pydantic.
    from deeptutor_mcp.material.running import run_worker

    whole, *parts = await run_worker(f"{__package__}.worker", folder, job, Outcome, timezone)
    for part in parts:
        if whole.deck and part.deck:
            whole.deck.cards += part.deck.cards
            whole.deck.notes |= part.deck.notes
    return whole


async def write_deck(folder: Path, job: WriteJob | Awaitable[WriteJob], timezone: str) -> None:
    """Have a worker write an Anki package as the folder's file."""
    from deeptutor_mcp.material.running import run_worker

    await run_worker(f"{__package__}.anki_engine.writing", folder, job, type(None), timezone)


def split_outcome(outcome: Outcome) -> Iterator[Outcome]:
    """Yield the outcome without its cards and notes, and then those, a few at a time. `read_deck` joins the parts."""
    deck = outcome.deck
    if deck is None:
        yield outcome
        return
    yield Outcome(replace(deck, cards=[], notes={}))
    notes = list(deck.notes.items())
    for start in range(0, max(len(deck.cards), len(notes)), _CARDS_PER_PART):
        part = slice(start, start + _CARDS_PER_PART)
        yield Outcome(Deck(deck.cards[part], dict(notes[part])))
