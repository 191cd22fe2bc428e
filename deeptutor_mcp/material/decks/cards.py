"""The cards of one file, on their way in or out. These values travel between the service and its worker as JSON."""

import hashlib
import string
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.text.likeness import distinct, likeness_key
from deeptutor_mcp.text.maths import with_dollars
from deeptutor_mcp.text.media_marks import in_words
from deeptutor_mcp.text.spacing import one_line, trimmed

MAX_CARDS = 20_000
MAX_REVIEWS = 1_000_000
MAX_CHARS = 16_000_000
MAX_SIDE_CHARS = 50_000
# With its markup, which can be most of it.
MAX_NOTE_CHARS = 10 * MAX_SIDE_CHARS
MAX_TAGS, MAX_TAG_CHARS = 50, 200
NAME_CHARS = 60

# As Anki's package gives one: its fields, templates and style.
NoteType = dict[str, Any]
# The rest of a row of Anki's review log, kept to be given back: ivl, lastIvl, factor, time and type.
LogDetails = tuple[int, int, int, int, int]

_GUID_DIGITS = string.ascii_letters + string.digits + "!#$%&()*+,-./:;<=>?@[]^_`{|}~"


@dataclass
class Progress:
    """How far a card has come. A new card has none."""

    due_at: float
    reviewed_at: float
    # 0 for a card that is due again within its day.
    interval_days: int
    stability: float | None = None
    difficulty: float | None = None
    lapses: int = 0
    # The reviews in time order, as a JSON array of rows [at_ms, button, ivl, last_ivl, factor, time_ms, type]. The
    # buttons go from 1 for Again to 4 for Easy. The last five values are null for a review that was made here.
    # It is text because a million reviews as objects would take hundreds of megabytes.
    log: str = "[]"

    @property
    def review_count(self) -> int:
        return self.log.count("[") - 1


@dataclass
class AnkiNote:
    guid: str
    # Its type's key in the deck's `note_types`.
    note_type: str
    fields: list[str]
    modified_at: float
    # The files that it names, and what each is called here.
    media: dict[str, str] = field(default_factory=dict)


@dataclass
class DeckCard:
    front: str
    back: str
    example: str = ""
    tags: tuple[str, ...] = ()
    is_suspended: bool = False
    # Of a cloze, its whole text: with its deletions marked, unless Anki has filled them in.
    cloze: str = ""
    # The cards of one note share the first, and differ in the second. From Anki, it is the note's guid.
    note_id: str = ""
    ordinal: int = 0
    # In Anki, with :: between its levels.
    deck: str = ""
    # When Anki last changed the card, apart from its note.
    modified_at: float = 0
    progress: Progress | None = None
    # The id under which Anki has the card's history, or 0. An export must use it again.
    anki_id: int = 0


class Skipped(NamedTuple):
    # Its number among the file's notes or rows.
    number: int
    text: str
    # The name of a Reason.
    reason: str


@dataclass
class Deck:
    cards: list[DeckCard] = field(default_factory=list)
    # By guid. A card with no note here did not come from Anki.
    notes: dict[str, AnkiNote] = field(default_factory=dict)
    note_types: dict[str, NoteType] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    images_left_out: int = 0
    sounds_left_out: int = 0


def identity_of(front: str, back: str) -> str:
    """Both sides count, since one word can have two meanings."""
    sides = [likeness_key(with_dollars(side)) for side in (front, back)]
    return hashlib.sha256(ascii(sides).encode()).hexdigest()[:20]


def guid_for(key: str) -> str:
    """What Anki knows a note of ours by. Exports are in learners' collections, so this must not change."""
    number, guid = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]), ""
    while number:
        number, digit = divmod(number, len(_GUID_DIGITS))
        guid = _GUID_DIGITS[digit] + guid
    return guid


def as_anki_tag(name: str) -> str:
    """Anki's tags have no spaces."""
    return "_".join(name.split())


def with_example(example: str, another: str) -> str:
    return example if f"\n{another}\n" in f"\n{example}\n" else "\n".join(filter(None, (example, another)))


class DeckBuilder:
    """Takes cards one by one, within the limits, and lists those that it cannot."""

    def __init__(self) -> None:
        self.deck = Deck()
        self._by_identity: dict[str, DeckCard] = {}
        self._chars = self._reviews = 0

    def add(self, number: int, card: DeckCard) -> bool:
        """Whether it is a card of its own now."""
        front, back, example = (trimmed(side.replace("\0", "")) for side in (card.front, card.back, card.example))
        tags = distinct(one_line(tag)[:MAX_TAG_CHARS] for tag in card.tags if tag.strip())[:MAX_TAGS]
        card = replace(card, front=front, back=back, example=example, tags=tags)
        self._chars += sum(map(len, (front, back, example, card.cloze, *tags)))
        if not (front and back):
            self.skip(number, front or back, Reason.NO_BACK if front else Reason.NO_FRONT)
        elif max(map(len, (front, back, example))) > MAX_SIDE_CHARS:
            self.skip(number, front, Reason.TOO_LONG)
        elif (first := self._by_identity.setdefault(identity_of(front, back), card)) is not card:
            self._join(number, first, card)
        else:
            self.deck.cards.append(card)
            self._reviews += card.progress.review_count if card.progress else 0
            self._check_limits()
            return True
        return False

    def skip(self, number: int, text: str, reason: Reason) -> None:
        name = one_line(in_words(text[:MAX_SIDE_CHARS]))
        name = name if len(name) <= NAME_CHARS else f"{name[: NAME_CHARS - 1]}…"
        self.deck.skipped.append(Skipped(number, name, reason.name))
        self._check_limits()

    def _join(self, number: int, first: DeckCard, twin: DeckCard) -> None:
        example = with_example(first.example, twin.example)
        if example == first.example or len(example) > MAX_SIDE_CHARS:
            self.skip(number, twin.front, Reason.TWICE)
        else:
            first.example = example
        first.tags, first.progress = distinct((*first.tags, *twin.tags))[:MAX_TAGS], first.progress or twin.progress
        self._check_limits()

    def _check_limits(self) -> None:
        count = len(self.deck.cards) + len(self.deck.skipped)
        if count > MAX_CARDS or self._chars > MAX_CHARS or self._reviews > MAX_REVIEWS:
            raise UnusableFileError(Reason.DECK_TOO_LARGE)
