"""Subjects, sessions, cards, mistakes and reviews, as plain typed values. `records.py` has goals and debriefs.

A "finish" is a call of `finish_session`. A subject's "focus" is the
few cards that the tutor works into the conversation. Deleted items are in "the bin" until they are erased.
"""

from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import ClassVar, Literal

from deeptutor_mcp.courses.model import PointKey as PointKey
from deeptutor_mcp.courses.model import PointOutcome as PointOutcome
from deeptutor_mcp.study.records import Focus
from deeptutor_mcp.text.likeness import identity_of
from deeptutor_mcp.text.media_marks import needs_media

DEFAULT_SUBJECT = "General"
# An item is secure after recall without help on this many different days.
SECURE_DAYS = 3
# The share of due cards that a learner should still know, unless they or their deck say otherwise.
USUAL_RETENTION = 0.9

# "free" is recalled without help. "hard" and "easy" are too, with much effort and with none.
Result = Literal["free", "hard", "easy", "with_help", "missed"]
Kind = Literal["card", "mistake", "question"]


def is_unaided(result: str | None) -> bool:
    return result in ("free", "hard", "easy")


class Status(StrEnum):
    NEW = "new"
    SHAKY = "shaky"
    LEARNING = "learning"
    SECURE = "secure"


@dataclass(frozen=True)
class SchedulerSettings:
    """What FSRS is told, besides a card's reviews."""

    retention: float = USUAL_RETENTION
    # FSRS 6's 21 parameters. None stands for its defaults.
    parameters: tuple[float, ...] | None = None


@dataclass
class Subject:
    id: str
    name: str
    aliases: tuple[str, ...] = ()
    # Orders subjects by their last write. 0 until something is saved under the subject.
    written_at: float = 0
    last_client: str = ""
    # A merged subject keeps its row, because session ids and upload links name it.
    merged_into: str | None = None
    focus: Focus = field(default_factory=Focus)
    is_archived: bool = False
    # For a subject that the owner has assigned: the id of the owner's subject, and the name that it had then.
    assigned_from: str = ""
    assigned_name: str = ""
    # The settings that an Anki deck brought. A retention in the learner's goal overrides the deck's.
    deck_settings: SchedulerSettings | None = None

    @property
    def all_names(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @property
    def is_stored(self) -> bool:
        return self.written_at > 0


@dataclass
class Session:
    """A chat, and the subject that its calls go to if they name none."""

    client: str
    id: str
    # The name is kept beside the id, since a chat can begin on a subject that does not exist yet.
    subject_id: str | None = None
    subject_name: str | None = None
    # The session's place in the order of starts, which no clock can upset. 0 if start_session was never called.
    started: int = 0
    started_at: float = 0
    used_at: float = 0
    # The chat has named its subject, or has saved something under it.
    is_settled: bool = False
    is_open: bool = False


@dataclass
class SessionDay:
    """One day's work in one session and subject. A chat that never ends keeps its session id for many days."""

    subject_id: str
    # None if the client sent no session id. A later finish may give this day its own id.
    session: str | None
    client: str
    day: date
    at: float
    # Orders a subject's session days by their finish, or else by their latest work, whatever the clock said.
    position: float = 0
    is_finished: bool = False
    # Counts from 1 among the subject's finished session days, for titles such as "3rd session".
    number: int = 0
    minutes: float | None = None
    # The learner practised, and did not only add cards. Only then does an unfinished day count as studied.
    has_practice: bool = False
    # Set if a finish on another day, or in another subject, has ended this one too: that finish's session day id.
    closed_by: int | None = None
    # This day was rebuilt from its record in DeepTutor, which has a summary of the results in place of the reviews.
    is_imported: bool = False
    # That summary: the last few questions (shortened) with their results, and how often each result came.
    reported: list[tuple[str, str]] = field(default_factory=list)
    reported_counts: dict[str, int] = field(default_factory=dict)
    # For each knowledge point that was named and that DeepTutor does not have, what the next tutor is told.
    unknown_points: list[str] = field(default_factory=list)
    id: int = 0


@dataclass(frozen=True)
class Schedule:
    """What follows from an item's reviews."""

    due_at: float | None = None
    # FSRS's memory state, and the time that it dates from.
    stability: float | None = None
    difficulty: float | None = None
    reviewed_at: float | None = None
    last_result: Result | None = None
    # On how many days the item was recalled without help since it was last missed or helped.
    free_days: int = 0
    first_day: date | None = None
    reviews: int = 0
    # How often the item was missed or needed help.
    lapses: int = 0

    @property
    def status(self) -> Status:
        if self.last_result is None:
            return Status.NEW if self.stability is None else Status.LEARNING
        if not is_unaided(self.last_result):
            return Status.SHAKY
        return Status.SECURE if self.free_days >= SECURE_DAYS else Status.LEARNING


@dataclass
class Review:
    item_id: str
    result: Result | None
    at: float
    # The reviewer's calendar, as text, so that a replay finds the same days.
    calendar: str
    # Where the review was made. A snapshot stands for earlier reviews of which only the outcome is known.
    source: Literal["chat", "deeptutor", "snapshot"] = "chat"
    snapshot: Schedule | None = None
    # The subject's settings at the time, so that a replay finds the same dates. None stands for the defaults.
    settings: SchedulerSettings | None = None
    # The item was due after a day or more, so the result is a fair test of memory.
    was_due: bool = False
    # The client that reported a chat's review, and its session.
    client: str = ""
    session: str | None = None
    session_day_id: int | None = None
    # The id that the sender gave this answer, if any. An answer that comes again under that id is a repeat.
    answer_id: str | None = None
    # A schedule is worked out by replaying the item's reviews in the order of `position`, and then of `id`.
    position: int = 0
    # For a correction, the id of the review that it has voided.
    replaces: int | None = None
    is_void: bool = False
    id: int = 0


@dataclass(frozen=True)
class AnkiOrigin:
    """A card's state in Anki at its last import. The next import compares with this, to see what changed in Anki."""

    deck: str
    tags: tuple[str, ...]
    is_suspended: bool
    modified_at: float
    # The id under which Anki has the card's history, or 0. Release 0.3 did not keep it.
    card_id: int = 0


@dataclass(kw_only=True)
class Item:
    """Anything that can be asked and falls due: a Card, a Mistake or a BankQuestion."""

    kind: ClassVar[Kind]

    id: str
    # Empty for a BankQuestion, which belongs to no subject.
    subject_id: str = ""
    # The question, and the right answer.
    front: str = ""
    back: str = ""
    # For a card, this is its example.
    explanation: str = ""
    # For a choice, each option's text by its label.
    options: dict[str, str] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    is_suspended: bool = False
    # The learner wants the tutor to explain this item. Every briefing lists it until the mark is taken off.
    ask_tutor: bool = False
    # When the words or tags were last changed.
    edited_at: float = 0

    # Who added the item, in which session or import, and when.
    client: str = ""
    session: str | None = None
    session_day_id: int | None = None
    day: date = date.min
    made_at: float = 0

    schedule: Schedule = field(default_factory=Schedule)
    # The time of the last review, even of one that changed nothing.
    used_at: float = 0
    # Set while the item is in the bin.
    deleted_at: float | None = None
    # The item's place in the order of adding. 0 until it is stored.
    position: int = 0

    @property
    def status(self) -> Status:
        return self.schedule.status

    @property
    def due_at(self) -> float | None:
        """When the item falls due. None for a new card, and for an item that is left out of the rounds."""
        return None if self.is_suspended else self.schedule.due_at

    @property
    def needs_media(self) -> bool:
        return needs_media(self.front, self.back)

    @property
    def point(self) -> PointKey:
        """The knowledge point that the item is linked to. Both ids are empty if there is none."""
        return "", ""

    @property
    def is_waiting(self) -> bool:
        """Whether the item is a card that waits for its first review."""
        return False

    @property
    def is_met(self) -> bool:
        """Whether the learner has tried the item, so that it falls due as a review."""
        return self.status is not Status.NEW

    @property
    def is_resolved(self) -> bool:
        return is_unaided(self.schedule.last_result)

    @property
    def is_open_mistake(self) -> bool:
        return False

    @property
    def is_weak(self) -> bool:
        return self.is_open_mistake or self.status is Status.SHAKY

    def reword(self, front: str, back: str, now: float) -> None:
        self.front = front
        self.back = back
        self.edited_at = now


@dataclass(kw_only=True)
class Card(Item):
    kind: ClassVar[Kind] = "card"

    # The subject that the card was added to. A second import into that subject finds the card after it was moved.
    first_subject_id: str = ""
    # The card was imported, or added in a large batch, so the learner has not seen it in the chat.
    came_in_bulk: bool = False
    # The learner has asked that this card never come into the focus again.
    is_moved_on: bool = False
    # If another card has the same front, a hint that tells them apart: `as_in` (an example) or `not_meant` (backs).
    sense: dict[str, str] = field(default_factory=dict)
    # Cards that were made of one text, as a cloze's or a reversed pair, share a note id and differ in the ordinal.
    note_id: str = ""
    ordinal: int = 0
    # A cloze's whole text. Its deletions are marked, unless the card is from Anki.
    cloze: str = ""
    anki: AnkiOrigin | None = None
    # The identity of each earlier wording, with spaces between. A file still has those after the card is deleted.
    former_identities: str = ""
    # For a copy that the owner has assigned: the ids of the owner's subject and card.
    assigned_from: str = ""
    original_id: str = ""
    # The copy is in the bin because the owner has deleted or suspended the original, and not by the learner's wish.
    is_withdrawn: bool = False
    # When the learner last asked to practise the card. It is due from then until its next review.
    chosen_at: float = 0

    @property
    def due_at(self) -> float | None:
        scheduled = super().due_at
        if scheduled is not None and self.chosen_at > self.used_at:
            return min(scheduled, self.chosen_at)
        return scheduled

    @property
    def is_waiting(self) -> bool:
        return self.status is Status.NEW and not (self.is_suspended or self.is_moved_on)

    def reword(self, front: str, back: str, now: float) -> None:
        """Change the sides, and drop the cloze and the sense that were worked out from the old ones."""
        identity = identity_of(self.front, self.back)
        if identity not in self.former_identities:
            self.former_identities += f" {identity}"
        super().reword(front, back, now)
        self.cloze = ""
        self.sense = {}


@dataclass(kw_only=True)
class AskedQuestion(Item):
    """What a Mistake and a BankQuestion share: the learner's answer, and a link to a knowledge point."""

    learner_answer: str = ""
    was_answered_wrongly: bool = True
    path_id: str = ""
    point_id: str = ""
    is_marked_resolved: bool = False
    # For a Mistake, when it falls due before any review. For a BankQuestion, when DeepTutor has it due.
    given_due_at: float | None = None

    @property
    def point(self) -> PointKey:
        return self.path_id, self.point_id

    @property
    def is_met(self) -> bool:
        return self.was_answered_wrongly or super().is_met

    @property
    def is_resolved(self) -> bool:
        """Whether the item was marked resolved, or its last review needed no help. `corrected` does not count."""
        return self.is_marked_resolved or super().is_resolved

    @property
    def is_open_mistake(self) -> bool:
        return self.was_answered_wrongly and not (self.is_resolved or self.is_suspended)


@dataclass(kw_only=True)
class Mistake(AskedQuestion):
    """A wrong answer that was given in a chat."""

    kind: ClassVar[Kind] = "mistake"

    misconception: str = ""
    corrected: bool | None = None
    hints_used: int = 0

    @property
    def due_at(self) -> float | None:
        if self.is_suspended or self.is_marked_resolved:
            return None
        return self.schedule.due_at or self.given_due_at


@dataclass(kw_only=True)
class BankQuestion(AskedQuestion):
    """One of DeepTutor's own questions. DeepTutor owns its words and its schedule."""

    kind: ClassVar[Kind] = "question"

    @property
    def due_at(self) -> float | None:
        return self.given_due_at or self.schedule.due_at


@dataclass
class TranscriptPart:
    """The lines that one finish added to a session's transcript."""

    session: str
    # The subject that the part was saved under, which a merge does not change.
    first_subject: str
    number: int
    at: float
    client: str
    title: str
    conversation_id: str
    # Each is a role, and what was said.
    lines: list[tuple[str, str]]
    # A hash of each line, to recognise lines that are sent again. A part from an earlier release may have only these.
    line_hashes: list[str]
    id: int = 0
