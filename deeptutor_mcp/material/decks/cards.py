"""The cards of one file, on their way in or out. These values travel between the service and the deck worker."""

import hashlib
import string
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.text.likeness import distinct, identity_of, side_key
from deeptutor_mcp.text.media_marks import in_words
from deeptutor_mcp.text.spacing import one_line, trimmed
from deeptutor_mcp.text.superscripts import without_sup_and_sub_tags

MAX_CARDS = 20_000
MAX_REVIEWS = 1_000_000
MAX_CHARS = 16_000_000
MAX_SIDE_CHARS = 50_000
# A note is counted with its markup, which can be most of it.
MAX_NOTE_CHARS = 10 * MAX_SIDE_CHARS
MAX_TAGS = 50
MAX_TAG_CHARS = 200
# How much of a skipped card's text the learner is shown.
EXCERPT_CHARS = 60
# The tag of a mistake in an export.
MISTAKE_TAG = "mistake"

# A note type as Anki's package gives it, with its fields, templates and style.
NoteType = dict[str, Any]

_GUID_DIGITS = string.ascii_letters + string.digits + "!#$%&()*+,-./:;<=>?@[]^_`{|}~"


@dataclass
class Progress:
    """A card's schedule and reviews. A new card has no progress."""

    due_at: float
    reviewed_at: float
    # 0 for a card that is due again on the day of its last review.
    interval_days: int
    stability: float | None = None
    difficulty: float | None = None
    lapses: int = 0
    # The reviews in time order, as a JSON array of rows [at_ms, button, ivl, last_ivl, factor, time_ms, type]. The
    # buttons go from 1 for Again to 4 for Easy. The last five values are null for a review that was made here.
    # The log is text because a million reviews as objects would take hundreds of megabytes.
    log: str = "[]"

    @property
    def review_count(self) -> int:
        # Each row opens one bracket, and so does the array around them.
        return self.log.count("[") - 1

    @property
    def last_button(self) -> int | None:
        last_row = self.log.rpartition("[")[2]
        return int(last_row.split(",")[1]) if "," in last_row else None


@dataclass(frozen=True)
class Preset:
    """FSRS's settings for a deck, as the file has them. They may be invalid."""

    retention: float
    # Empty for FSRS's defaults, and None if the file does not say. A value that is not a number is None.
    parameters: tuple[float | None, ...] | None
    # How many of the deck's cards have other settings.
    cards_with_another: int = 0


@dataclass
class AnkiNote:
    """A note as it came from Anki, kept so that an export can give it back."""

    guid: str
    # The key of its type in the deck's `note_types`.
    note_type: str
    fields: list[str]
    modified_at: float
    # For each picture and sound in the fields, its name in Anki and the name under which we store it.
    media: dict[str, str] = field(default_factory=dict)


@dataclass
class DeckCard:
    front: str
    back: str
    example: str = ""
    tags: tuple[str, ...] = ()
    is_suspended: bool = False
    # A fill-in-the-blank card's whole text, with {{c1::…}} around the answers unless the card is from Anki.
    cloze: str = ""
    # The cards of one note share `note_id` and differ in `ordinal`. For a card from Anki, `note_id` is the guid.
    note_id: str = ""
    ordinal: int = 0
    # The card's deck in Anki, with :: between the levels.
    deck: str = ""
    # When Anki last changed the card. A change to its note does not count. 0 if the file has no scheduling.
    modified_at: float = 0
    # When the card was reset or given a due date in Anki, if that was after its last review there. Otherwise 0.
    rescheduled_at: float = 0
    progress: Progress | None = None
    # The id under which Anki has the card's history, or 0. An export must use it again.
    anki_id: int = 0
    # The file asks for a reverse card too.
    is_both_ways: bool = False
    # The card is a mistake in an export of ours. Its example then ends with the misconception and the wrong answer.
    is_mistake: bool = False


class Skipped(NamedTuple):
    """A note or a row that did not become a card."""

    # The number of the note or row within the file.
    number: int
    text: str
    # The name of a Reason.
    reason: str


@dataclass(kw_only=True)
class FileCounts:
    """What the reader of a file has to tell the learner, besides its cards."""

    # A table's rows that are not blank, and those of them that are headings.
    rows: int = 0
    heading_rows: int = 0
    # How many rows or notes repeated an earlier card's sides, and only added an example to that card.
    merged: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    images_left_out: int = 0
    sounds_left_out: int = 0


@dataclass
class Deck(FileCounts):
    cards: list[DeckCard] = field(default_factory=list)
    # The notes by guid. A card whose note is not among them did not come from Anki.
    notes: dict[str, AnkiNote] = field(default_factory=dict)
    note_types: dict[str, NoteType] = field(default_factory=dict)
    preset: Preset | None = None


def guid_for(key: str) -> str:
    """Make the guid by which Anki knows a note of ours. Earlier exports have these guids, so never change the rule."""
    number = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8])
    guid = ""
    while number:
        number, digit = divmod(number, len(_GUID_DIGITS))
        guid = _GUID_DIGITS[digit] + guid
    return guid


@lru_cache(1024)
def as_anki_tag(name: str) -> str:
    """Replace the spaces in a name, which Anki's tags cannot have."""
    return "_".join(name.split())


def with_example(example: str, another: str) -> str:
    """Add another example on a line of its own, unless it is there already."""
    if f"\n{without_sup_and_sub_tags(another)}\n" in f"\n{without_sup_and_sub_tags(example)}\n":
        return example
    return "\n".join(filter(None, (example, another)))


class DeckBuilder:
    """Collects a file's cards within the limits, and lists what it must leave out."""

    def __init__(self) -> None:
        self.deck = Deck()
        # The cards that were changed after they were added, by a duplicate that was merged into them.
        self.changed_cards: list[DeckCard] = []
        self._card_by_front: dict[object, DeckCard] = {}
        self._card_by_identity: dict[str, DeckCard] = {}
        self._char_count = 0
        self._review_count = 0

    def add(self, number: int, card: DeckCard) -> bool:
        """Tidy the card in place and add it. Returns False if it was skipped, or merged with an equal card.

        `number` is that of the card's note or row in the file.
        """
        card.front = _tidy_side(card.front)
        card.back = _tidy_side(card.back)
        card.example = _tidy_side(card.example)
        card.tags = _tidy_tags(card.tags)
        self._char_count += sum(map(len, (card.front, card.back, card.example, card.cloze, *card.tags)))
        fault = _fault_of(card)
        if fault:
            self.skip(number, card.front or card.back, fault)
            return False
        first = self._first_equal_to(card)
        if first is card:
            self.deck.cards.append(card)
            self._review_count += card.progress.review_count if card.progress else 0
        else:
            self._merge(number, first, card)
        self._check_limits()
        return first is card

    def skip(self, number: int, text: str, reason: Reason) -> None:
        excerpt = one_line(in_words(text[:MAX_SIDE_CHARS]))
        if len(excerpt) > EXCERPT_CHARS:
            excerpt = f"{excerpt[: EXCERPT_CHARS - 1]}…"
        self.deck.skipped.append(Skipped(number, excerpt, reason.name))
        self._check_limits()

    def _first_equal_to(self, card: DeckCard) -> DeckCard:
        """Remember the card, and return the first card that had the same sides. That may be this card itself."""
        # Most fronts come only once, so the slower key of both sides is made only for cards that share a front.
        same_front = self._card_by_front.setdefault(side_key(card.front), card)
        if same_front is card:
            return card
        self._card_by_identity.setdefault(identity_of(same_front.front, same_front.back), same_front)
        return self._card_by_identity.setdefault(identity_of(card.front, card.back), card)

    def _merge(self, number: int, first: DeckCard, duplicate: DeckCard) -> None:
        """Give the first card what its duplicate adds. A duplicate that adds no example is listed as skipped."""
        example = with_example(first.example, duplicate.example)
        if example == first.example or len(example) > MAX_SIDE_CHARS:
            self.skip(number, duplicate.front, Reason.TWICE)
        else:
            first.example = example
            self.deck.merged += 1
        first.tags = distinct((*first.tags, *duplicate.tags))[:MAX_TAGS]
        first.progress = first.progress or duplicate.progress
        self.changed_cards.append(first)

    def _check_limits(self) -> None:
        card_count = len(self.deck.cards) + len(self.deck.skipped)
        if card_count > MAX_CARDS or self._char_count > MAX_CHARS or self._review_count > MAX_REVIEWS:
            raise UnusableFileError(Reason.DECK_TOO_LARGE)


def _tidy_side(side: str) -> str:
    return trimmed(side.replace("\0", ""))


@lru_cache(256)
def _tidy_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    return distinct(one_line(tag)[:MAX_TAG_CHARS] for tag in tags if tag.strip())[:MAX_TAGS]


def _fault_of(card: DeckCard) -> Reason | None:
    if not card.front:
        return Reason.NO_FRONT
    if not card.back:
        return Reason.NO_BACK
    if max(len(card.front), len(card.back), len(card.example)) > MAX_SIDE_CHARS:
        return Reason.TOO_LONG
    return None
