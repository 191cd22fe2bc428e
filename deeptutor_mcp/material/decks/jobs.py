"""What the service asks of the deck worker, and what the worker answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from deeptutor_mcp.material.decks.cards import Deck, DeckBuilder, DeckCard
from deeptutor_mcp.material.formats import Kind

READING_WORKER = f"{__package__}.worker"
WRITING_WORKER = f"{__package__}.anki_engine.writing"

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
class DeckOutcome:
    """A deck or a preview. It has neither if the file is a document."""

    deck: Deck | None = None
    preview: Preview | None = None
    # Set if this is a part of an outcome that has only some cards and their notes: the first card's place in the deck.
    first_place: int | None = None


def split_outcome(outcome: DeckOutcome) -> Iterator[DeckOutcome]:
    """Yield the outcome's cards a few at a time, and then the rest of it."""
    deck = outcome.deck
    if deck:
        yield from (_part_of(deck, start) for start in range(0, len(deck.cards), _CARDS_PER_PART))
        outcome = _without_cards(deck)
    yield outcome


def parts_while_reading(builder: DeckBuilder, added_cards: Iterable[DeckCard]) -> Iterator[DeckOutcome]:
    """Yield what `split_outcome` does, while `added_cards` is still filling the builder's deck."""
    deck = builder.deck
    sent = 0
    for _ in added_cards:
        if len(deck.cards) == sent + _CARDS_PER_PART:
            yield _part_of(deck, sent)
            sent = len(deck.cards)
    yield _part_of(deck, sent)
    # A card that has changed since it was sent is sent again, and replaces the first.
    changed = set(map(id, builder.changed_cards))
    yield from (_part_of(deck, place, size=1) for place in range(sent) if id(deck.cards[place]) in changed)
    yield _without_cards(deck)


def join_parts(parts: Iterable[DeckOutcome]) -> DeckOutcome:
    *with_cards, whole = parts
    for part in with_cards:
        if whole.deck and part.deck and part.first_place is not None:
            whole.deck.cards[part.first_place : part.first_place + len(part.deck.cards)] = part.deck.cards
            whole.deck.notes |= part.deck.notes
    return whole


def _part_of(deck: Deck, start: int, size: int = _CARDS_PER_PART) -> DeckOutcome:
    cards = deck.cards[start : start + size]
    notes = {card.note_id: deck.notes[card.note_id] for card in cards if card.note_id in deck.notes}
    return DeckOutcome(Deck(cards, notes), first_place=start)


def _without_cards(deck: Deck) -> DeckOutcome:
    return DeckOutcome(replace(deck, cards=[], notes={}))
