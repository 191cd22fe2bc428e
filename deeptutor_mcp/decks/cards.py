"""The cards of one file, as it is being read."""

import hashlib
import time
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from deeptutor_mcp.decks.reasons import Reason, UnusableFileError
from deeptutor_mcp.text.likeness import distinct, likeness_key
from deeptutor_mcp.text.maths import with_dollars
from deeptutor_mcp.text.spacing import one_line, trimmed

MAX_CARDS = 20_000
MAX_CHARS = 16_000_000
MAX_SIDE_CHARS = 50_000
# With its markup, which can be most of it.
MAX_NOTE_CHARS = 10 * MAX_SIDE_CHARS
MAX_TAGS, MAX_TAG_CHARS = 50, 200
READING_SECONDS = 120
NAME_CHARS = 60


class DeckCard(NamedTuple):
    front: str
    back: str
    example: str = ""
    tags: tuple[str, ...] = ()
    is_suspended: bool = False
    # When Anki would show it next. None for a new card.
    due_at: float | None = None

    @property
    def identity(self) -> str:
        """Both sides count, since one word can have two meanings."""
        sides = [likeness_key(with_dollars(side)) for side in (self.front, self.back)]
        return hashlib.sha256(ascii(sides).encode()).hexdigest()[:20]


class Skipped(NamedTuple):
    # Its number among the file's notes or rows.
    number: int
    text: str
    reason: Reason


@dataclass
class FileDeck:
    cards: list[DeckCard] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    images: int = 0
    sounds: int = 0
    # If the file's encoding was a guess, some words by which the learner can tell whether it was right.
    guessed_text: str = ""
    deadline: float = field(default_factory=lambda: time.monotonic() + READING_SECONDS)
    _chars: int = 0
    _seen: set[str] = field(default_factory=set)

    def add(self, number: int, card: DeckCard) -> None:
        front, back, example = (trimmed(side.replace("\0", "")) for side in card[:3])
        tags = distinct(one_line(tag)[:MAX_TAG_CHARS] for tag in card.tags if tag.strip())[:MAX_TAGS]
        card = card._replace(front=front, back=back, example=example, tags=tags)
        if not (front and back):
            self.skip(number, front or back, Reason.NO_BACK if front else Reason.NO_FRONT)
        elif max(map(len, card[:3])) > MAX_SIDE_CHARS:
            self.skip(number, front, Reason.TOO_LONG)
        elif (identity := card.identity) in self._seen:
            self.skip(number, front, Reason.TWICE)
        else:
            self._seen.add(identity)
            self.cards.append(card)
            self._chars += sum(map(len, (front, back, example, *tags)))
            self._check_limits()

    def skip(self, number: int, text: str, reason: Reason) -> None:
        self.skipped.append(Skipped(number, one_line(text[: 4 * NAME_CHARS])[:NAME_CHARS], reason))
        self._check_limits()

    def note_guess(self) -> None:
        words = (word for card in self.cards for text in (*card[:3], *card.tags) for word in text.split())
        self.guessed_text = " ".join(islice((word for word in words if not word.isascii()), 5))[:NAME_CHARS]

    def _check_limits(self) -> None:
        if len(self.cards) + len(self.skipped) > MAX_CARDS or self._chars > MAX_CHARS:
            raise UnusableFileError(Reason.DECK_TOO_LARGE)
        if time.monotonic() > self.deadline:
            raise UnusableFileError(Reason.TOO_SLOW)
