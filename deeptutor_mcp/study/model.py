"""Subjects, sessions, cards, mistakes and reviews, as plain typed values. `records.py` has goals and debriefs."""

from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import Literal

from deeptutor_mcp.material.decks.cards import LogDetails
from deeptutor_mcp.study.ids import new_local_id
from deeptutor_mcp.study.records import Focus
from deeptutor_mcp.text.media_marks import needs_media

DEFAULT_SUBJECT = "General"
SECURE_DAYS = 3

Result = Literal["free", "with_help", "missed", "easy"]
# A question is one of DeepTutor's own, which keeps DeepTutor's schedule.
Kind = Literal["card", "mistake", "question"]
# A mastery path's id, and the id of a point in it.
PointKey = tuple[str, str]


def is_unaided(result: str | None) -> bool:
    return result in ("free", "easy")


class Status(StrEnum):
    NEW = "new"
    SHAKY = "shaky"
    LEARNING = "learning"
    SECURE = "secure"


@dataclass
class Subject:
    id: str
    name: str
    aliases: tuple[str, ...] = ()
    # Orders subjects by their last write. 0 until something is saved under it.
    written_at: float = 0
    last_client: str = ""
    # It stays after a merge, because session ids and upload links name it.
    merged_into: str | None = None
    focus: Focus = field(default_factory=Focus)
    is_archived: bool = False

    @property
    def all_names(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @property
    def is_stored(self) -> bool:
        return self.written_at > 0


@dataclass
class Session:
    """A chat, for as long as it decides which subject a call is for."""

    client: str
    id: str
    # By id and by name, since a chat can begin on a subject that does not exist yet.
    subject_id: str | None = None
    subject_name: str | None = None
    # Its place in the order of starts, which no clock can upset. 0 if it was never started.
    started: int = 0
    started_at: float = 0
    used_at: float = 0
    # Its subject was named, or something was saved under it.
    is_settled: bool = False
    is_open: bool = False


@dataclass
class Sitting:
    """One day's work in one session and subject. A chat that never ends keeps its session id for many."""

    subject_id: str
    # None if the client sent no id, and no finish has claimed it yet.
    session: str | None
    client: str
    day: date
    at: float
    # Orders a subject's sittings by their finish, or else by their latest work, whatever the clock said.
    position: float = 0
    is_finished: bool = False
    # It counts from 1 among the subject's finished sittings, for titles.
    number: int = 0
    minutes: float | None = None
    # More was done in it than adding cards, so its day is a study day.
    has_practice: bool = False
    # For an unfinished one on another day or subject, the sitting whose finish spoke for it.
    closed_by: int | None = None
    # Known only from DeepTutor's copy, which names the latest results and has not the reviews themselves.
    is_pulled: bool = False
    reported: list[tuple[str, str]] = field(default_factory=list)
    reported_counts: dict[str, int] = field(default_factory=dict)
    # DeepTutor may hold a transcript of it that the ledger has not looked for.
    has_unread_transcript: bool = False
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
    # Different days with free use since it last needed help, and the last of them.
    free_days: int = 0
    free_day: date | None = None
    free_at: float = 0
    first_day: date | None = None
    reviews: int = 0
    lapses: int = 0

    @property
    def status(self) -> Status:
        if self.last_result is None:
            return Status.NEW if self.stability is None else Status.LEARNING
        if not is_unaided(self.last_result):
            return Status.SHAKY
        return Status.SECURE if self.free_days >= SECURE_DAYS else Status.LEARNING

    def is_due(self, now: float) -> bool:
        return self.due_at is not None and self.due_at <= now


@dataclass
class Review:
    item_id: int
    result: Result | None
    at: float
    # The reviewer's calendar, as text, so that a replay finds the same days.
    calendar: str
    # Where it was made. A snapshot stands for earlier reviews: Anki's, or some of which only the outcome is known.
    source: Literal["chat", "deeptutor", "anki", "snapshot"] = "chat"
    snapshot: Schedule | None = None
    anki_log: LogDetails | None = None
    # It was due after a day or more, so its result is a fair test of memory.
    was_due: bool = False
    session: str | None = None
    sitting_id: int | None = None
    # With `id`, the order of replay.
    position: int = 0
    # A correction has replaced it.
    is_void: bool = False
    id: int = 0


@dataclass(frozen=True)
class AnkiOrigin:
    """How Anki had a card at its last import. By this, what has changed there is told from what has changed here."""

    deck: str
    tags: tuple[str, ...]
    is_suspended: bool
    modified_at: float
    # The id under which Anki has the card's history, or 0. Release 0.3 did not keep it.
    card_id: int = 0


@dataclass(kw_only=True)
class Item:
    """Anything that can be asked and falls due: a card, a mistake, or one of DeepTutor's own questions."""

    kind: Kind
    # Empty for one of DeepTutor's own questions.
    subject_id: str = ""
    # Its `question_id` in DeepTutor.
    key: str = ""
    # A mistake's question and correct answer are its front and back.
    front: str = ""
    back: str = ""
    # A card's example, or a mistake's explanation.
    note: str = ""
    options: dict[str, str] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    is_suspended: bool = False
    # The learner wants this card out of focus for good.
    is_moved_on: bool = False
    # Where another card has the same front: `as_in` an example, or `not_meant`, the other meanings.
    sense: dict[str, str] = field(default_factory=dict)

    # Cards that were made of one text, as a cloze's or a reversed pair, share the first and differ in the second.
    note_id: str = ""
    ordinal: int = 0
    # A cloze's whole text: with its deletions marked, unless it is from Anki.
    cloze: str = ""
    anki: AnkiOrigin | None = None
    # When its words or tags were last changed, here or in DeepTutor.
    edited_at: float = 0

    was_answered_wrongly: bool = False
    learner_answer: str = ""
    misconception: str = ""
    corrected: bool | None = None
    hints_used: int = 0
    path_id: str = ""
    point_id: str = ""
    is_marked_resolved: bool = False

    client: str = ""
    # The session or import that brought it.
    session: str | None = None
    sitting_id: int | None = None
    day: date = date.min
    made_at: float = 0
    # Among so many at once that it was not talked of in the chat.
    came_in_bulk: bool = False

    # For a mistake, when it falls due before any review. For a question, when DeepTutor has it due.
    given_due_at: float | None = None
    schedule: Schedule = field(default_factory=Schedule)
    # The time of the last review, even of one that changed nothing.
    used_at: float = 0
    deleted_at: float | None = None

    id: int = 0
    local_id: str = field(default_factory=new_local_id)
    # Its entry's id in DeepTutor, and the one that it had in a DeepTutor whose data was lost.
    number: int | None = None
    former_number: int | None = None

    @property
    def public_id(self) -> str:
        return self.local_id if self.number is None else str(self.number)

    @property
    def point(self) -> PointKey:
        return self.path_id, self.point_id

    @property
    def status(self) -> Status:
        return self.schedule.status

    @property
    def due_at(self) -> float | None:
        """None for a new card, and for what is suspended or, as a mistake of ours, marked resolved."""
        if self.is_suspended or (self.kind == "mistake" and self.is_marked_resolved):
            return None
        if self.kind == "question":
            return self.given_due_at or self.schedule.due_at
        return self.schedule.due_at or self.given_due_at

    @property
    def needs_media(self) -> bool:
        return needs_media(self.front, self.back)

    @property
    def is_waiting(self) -> bool:
        """Whether it is a card that waits for its first review."""
        return self.kind == "card" and self.status is Status.NEW and not (self.is_suspended or self.is_moved_on)

    @property
    def is_met(self) -> bool:
        """Whether the learner has tried it, so that it falls due as a review."""
        return self.status is not Status.NEW or self.was_answered_wrongly

    @property
    def is_resolved(self) -> bool:
        """Whether it was marked resolved, or later answered freely. Being corrected in the chat is not enough."""
        return self.is_marked_resolved or is_unaided(self.schedule.last_result)

    @property
    def is_open_mistake(self) -> bool:
        return self.was_answered_wrongly and not (self.is_resolved or self.is_suspended)

    @property
    def is_weak(self) -> bool:
        return self.is_open_mistake or self.status is Status.SHAKY

    def note_change(self, field_name: str, now: float) -> None:
        """What was worked out from its sides no longer holds once one of them has changed."""
        if field_name in ("front", "back", "note", "tags"):
            self.edited_at = now
        if field_name in ("front", "back"):
            self.cloze, self.sense = "", {}


@dataclass
class TranscriptPart:
    """The lines that one finish added. DeepTutor owns conversations, so only their hashes stay once it has them."""

    session: str
    # The subject that it was saved under, which a merge does not change.
    first_subject: str
    number: int
    at: float
    client: str
    title: str
    conversation_id: str
    line_hashes: list[str]
    # Each is a role, and what was said.
    undelivered_lines: list[tuple[str, str]] | None = None
    id: int = 0


@dataclass(frozen=True)
class PointOutcome:
    """How a finish says that a knowledge point went."""

    point: PointKey
    name: str
    result: str
