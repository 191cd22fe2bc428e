"""Question Bank entries as typed values. Each is parsed once, with every marker in it decoded."""

from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum
from typing import Any

from deeptutor_mcp.study.store.formats import (
    MOVED_ON,
    CardNotes,
    Marks,
    MistakeNotes,
    ReviewState,
    Signature,
    material_id,
    material_subject,
)
from deeptutor_mcp.study.store.ids import time_in_key
from deeptutor_mcp.study.store.review_log import UNKNOWN_SESSION, ReviewLog, Use
from deeptutor_mcp.upstream.verbatim import as_written

SECURE_DAYS = 3
DAY_SECONDS = 86400

# A mastery path's id, and the id of a point in it.
PointKey = tuple[str, str]


class Status(StrEnum):
    NEW = "new"
    SHAKY = "shaky"
    LEARNING = "learning"
    SECURE = "secure"


@dataclass(frozen=True)
class Reviews:
    """DeepTutor's schedule for an entry, and what it shows of the last review."""

    count: int = 0
    lapses: int = 0
    version: int = 0
    # A mistake is due a day after it was made. A card has no date until its first review.
    due_at: float | None = None
    # It was missed, and is on DeepTutor's ten-minute step.
    is_relearning: bool = False
    # These three count a use before the card was due, which DeepTutor's schedule never hears of.
    last_at: float = 0
    was_last_free: bool = False
    # Different days with free use since it last needed help.
    free_days: int = 0
    log: ReviewLog = field(default_factory=ReviewLog)

    @property
    def is_attempted(self) -> bool:
        return bool(self.count or self.log.uses)

    def is_due(self, now: float) -> bool:
        return self.due_at is not None and self.due_at <= now


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Any question in the bank, whoever put it there."""

    id: int
    # Its `question_id`, by which an upsert finds it and DeepTutor's memory cites it.
    key: str = ""
    question: str = ""
    correct_answer: str = ""
    learner_answer: str = ""
    # As stored, with any markers of ours.
    explanation: str = ""
    was_answered_wrongly: bool = False
    is_marked_resolved: bool = False
    # Bookmarked, judged or followed up in DeepTutor's own app.
    was_worked_on: bool = False
    point: PointKey = ("", "")
    category_ids: tuple[int, ...] = ()
    created_at: float = 0
    # When DeepTutor's Practice calls it due. For a card that was never reviewed, that is from the start.
    queued_at: float = 0
    # By label, the choices of one of DeepTutor's own questions.
    options: dict[str, str] = field(default_factory=dict)
    reviews: Reviews = field(default_factory=Reviews)
    # For the store alone: an upsert blanks whatever it is not sent.
    row: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def status(self) -> Status:
        if not self.reviews.is_attempted:
            return Status.NEW
        if not self.reviews.was_last_free:
            return Status.SHAKY
        return Status.SECURE if self.reviews.free_days >= SECURE_DAYS else Status.LEARNING

    @property
    def is_resolved(self) -> bool:
        """Whether it was marked resolved, or later answered freely. Being corrected in the chat is not enough."""
        return self.is_marked_resolved or self.reviews.was_last_free

    @property
    def is_open_mistake(self) -> bool:
        return self.was_answered_wrongly and not self.is_resolved

    @property
    def is_weak(self) -> bool:
        return self.is_open_mistake or self.status is Status.SHAKY


@dataclass(frozen=True, kw_only=True)
class StudyEntry(Entry):
    """A card or a mistake: an entry of ours."""

    subject_id: str = ""
    # As it was when this was saved.
    subject_name: str = ""
    signature: Signature | None = None
    marks: Marks = field(default_factory=Marks)


@dataclass(frozen=True, kw_only=True)
class Card(StudyEntry):
    example: str = ""
    # The learner wants it out of focus for good.
    is_moved_on: bool = False
    # It has been practised, and its explanation still says that it has not.
    is_just_begun: bool = False

    @property
    def is_new(self) -> bool:
        return not (self.reviews.is_attempted or self.marks.anki_due_at)

    @property
    def status(self) -> Status:
        return Status.LEARNING if not (self.is_new or self.reviews.is_attempted) else super().status

    @property
    def front(self) -> str:
        return self.question

    @property
    def back(self) -> str:
        return self.correct_answer


@dataclass(frozen=True, kw_only=True)
class Mistake(StudyEntry):
    notes: MistakeNotes = field(default_factory=MistakeNotes)
    # Its section, by which DeepTutor can list the label's mistakes.
    label_id: str = ""
    hints_used: int = 0
    made_at: float = 0
    # The conversation through which it counts for a course.
    conversation_id: str = ""


def parse_entry(row: dict[str, Any]) -> Entry:
    """A Card or a Mistake if the row is one of ours."""
    judgment, early_log = ReviewLog.split(row.get("ai_judgment") or "")
    common: dict[str, Any] = {
        "id": row["id"],
        "key": row["question_id"],
        "question": as_written(row["question"]),
        "correct_answer": row["correct_answer"],
        "learner_answer": row["user_answer"],
        "explanation": row["explanation"],
        "was_answered_wrongly": not row["is_correct"] and row["result"] not in ("ungraded", "voided"),
        "is_marked_resolved": bool(row["resolved"]),
        "was_worked_on": bool(judgment)
        or any(map(row.get, ("bookmarked", "followup_session_id", "user_answer_images"))),
        "point": (row["mastery_path_id"], row["knowledge_point_id"]),
        "category_ids": tuple(category["id"] for category in row.get("categories") or ()),
        "created_at": row["created_at"],
        "queued_at": _queued_at(row),
        "options": row.get("options") or {},
        "reviews": _reviews_in(row, early_log),
        "row": row,
    }
    if (subject_id := material_subject(row["material_id"])) is None:
        return Entry(**common)
    text, signature = Signature.split(row["explanation"])
    text, marks = Marks.split(text)
    common |= {"subject_id": subject_id, "subject_name": row["material_title"], "signature": signature, "marks": marks}
    if row["material_id"] == material_id(subject_id, "cards"):
        notes = CardNotes.parse(text)
        if marks.anki_due_at and not common["reviews"].count:
            common |= {"reviews": replace(common["reviews"], due_at=marks.anki_due_at), "queued_at": marks.anki_due_at}
        is_just_begun = notes.is_new and common["reviews"].is_attempted
        return Card(
            **common, example=notes.example, is_moved_on=row["section_id"] == MOVED_ON, is_just_begun=is_just_begun
        )
    return Mistake(
        **common,
        notes=MistakeNotes.parse(text, row["section_title"]),
        label_id=row["section_id"],
        made_at=time_in_key(row["question_id"]) or row["created_at"],
        hints_used=row["hints_used"],
        conversation_id=row["session_id"] or "",
    )


def section_for(card: Entry) -> str:
    """A card's status as a value that DeepTutor can filter by."""
    return f"free-{card.reviews.free_days}" if card.status is Status.LEARNING else card.status.value


def _queued_at(row: dict[str, Any]) -> float:
    """DeepTutor's own rule, since only its queue applies it, and that lists no more than the hundred oldest."""
    practice = row.get("practice") or {}
    if (row["resolved"] or row["is_correct"]) and not practice.get("review_count"):
        return float(row.get("updated_at", 0) + 3 * DAY_SECONDS)
    return float(practice.get("due_at") or row["created_at"] + (0 if row["result"] == "ungraded" else DAY_SECONDS))


def _reviews_in(row: dict[str, Any], early_log: ReviewLog | None) -> Reviews:
    practice = row.get("practice") or {}
    count = practice.get("review_count") or 0
    if early_log and early_log.reviews == count:
        log = early_log
    else:
        log = ReviewLog.parse(practice.get("last_answer") or "") or _log_from_schedule(row, practice, early_log)
    return Reviews(
        count=count,
        lapses=practice.get("lapses") or 0,
        version=practice.get("version") or 0,
        due_at=practice.get("due_at"),
        is_relearning=practice.get("last_rating") == "again",
        last_at=log.uses[-1].at if log.uses else practice.get("last_review_at") or 0,
        was_last_free=log.free_days > 0,
        free_days=log.free_days,
        log=log,
    )


def _log_from_schedule(row: dict[str, Any], practice: dict[str, Any], early_log: ReviewLog | None) -> ReviewLog:
    """The log of an entry whose last review, if any, was in format 1 or in DeepTutor's own app."""
    if (rating := practice.get("last_rating")) is None:
        return ReviewLog()
    count, streak, at = (
        practice.get("review_count") or 0,
        practice.get("streak") or 0,
        int(practice.get("last_review_at") or 0),
    )
    result = {"again": "missed", "hard": "with_help"}.get(rating, "free")
    # DeepTutor's streak also counts seven reviews in one second, so it is only an upper bound.
    if state := ReviewState.parse(practice.get("last_answer") or ""):
        results = [*sorted(state.today & {"free", "with_help", "missed"} - {result}), result]
        counted = (state.promoted, at if state.promoted == state.day else 0) if state.promoted else None
        free_days = max(1, min(state.free_days, streak)) if result == "free" else 0
        return ReviewLog(count, free_days, counted, tuple(Use(each, at, UNKNOWN_SESSION) for each in results))
    if result != "free":
        return ReviewLog(count)
    # The section still says how far it had come with us, and so does a log with only good reviews after it.
    free_days = min({"free-2": 2, "secure": SECURE_DAYS}.get(row["section_id"], 1), streak)
    if early_log and streak >= count - early_log.reviews:
        free_days = max(free_days, early_log.free_days)
    return ReviewLog(count, max(1, free_days), (date.min, at))
