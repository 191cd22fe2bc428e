"""The objects that the study tools take."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.constraints import MayBeEmpty, NotBlank, about
from deeptutor_mcp.study.days import LATEST_TIME, WEEKDAYS
from deeptutor_mcp.study.ids import digest
from deeptutor_mcp.study.model import Result
from deeptutor_mcp.text.cloze import cloze_cards, has_cloze
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.text.spacing import one_line

MAX_SUBJECT_CHARS = 60


def _iso_date(text: str) -> str:
    try:
        # Any time and zone after the date are dropped, not converted.
        return datetime.fromisoformat(text.strip()).date().isoformat()
    except ValueError:
        raise ValueError("must be a date such as 2030-06-30") from None


def _weekday_or_date(text: str) -> str:
    """A weekday's full name, for three or more of its first letters, or else a date as YYYY-MM-DD."""
    start = text.strip().lower()
    for weekday in WEEKDAYS:
        if len(start) >= 3 and weekday.startswith(start):
            return weekday
    try:
        return _iso_date(text.replace(" ", ""))
    except ValueError:
        raise ValueError("must be a weekday such as sunday, or a date such as 2030-06-30") from None


OneLine = AfterValidator(one_line)
Day = Annotated[str, Field(max_length=40), AfterValidator(_iso_date), about("YYYY-MM-DD")]
Line = Annotated[str, Field(max_length=200), NotBlank, OneLine]
DayOff = Annotated[str, Field(max_length=40), AfterValidator(_weekday_or_date)]
Passage = Annotated[str, Field(max_length=4000)]
Label = Annotated[str, Field(max_length=80), OneLine]
Misconception = Annotated[Label, about("A short label; reuse earlier ones")]
Timestamp = Annotated[float, Field(ge=0, le=LATEST_TIME)]
Hints = Annotated[int, Field(ge=0, le=100)]
Reference = Annotated[str, Field(max_length=200), OneLine]
CardName = Annotated[str, Field(max_length=500), about("Its id or front")]
IdOrName = Annotated[Line, about("Its id or name")]
Option = Annotated[str, Field(max_length=1000), NotBlank]
Front = Annotated[str, Field(max_length=500), NotBlank]
Back = Annotated[str, Field(max_length=2000)]
Tag = Annotated[str, Field(max_length=60), NotBlank, OneLine]
Tags = Annotated[list[Tag], Field(max_length=20)]
ListedStatus = Literal["new", "shaky", "learning", "secure", "due", "suspended", "deleted", "mistake"]
ListOrder = Literal["most_missed", "due", "newest"]
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class NewMistake(Arguments):
    question: Annotated[Passage, NotBlank]
    learner_answer: Passage
    correct_answer: Annotated[Passage, NotBlank]
    misconception: Misconception | None = None
    explanation: Passage | None = None
    hints_used: Hints | None = None
    corrected: bool | None = None
    path_id: Reference | None = None
    knowledge_point_id: Reference | None = None

    @property
    def names_a_point(self) -> bool:
        return bool(self.path_id or self.knowledge_point_id)


class NewCard(Arguments):
    front: Annotated[Front, about("May hold {{c1::cloze}} deletions")]
    back: Annotated[Back | None, Field(validate_default=True)] = None
    example: Back | None = None
    tags: Tags | None = None
    reverse: Annotated[bool, about("Also back to front")] = False

    @field_validator("back")
    @classmethod
    def _has_an_answer(cls, back: str | None, sent: ValidationInfo) -> str | None:
        if not back and "front" in sent.data and not has_cloze(sent.data["front"]):
            raise ValueError("is required, unless the front has a deletion such as {{c1::answer}}")
        return back

    @model_validator(mode="after")
    def _is_a_sound_cloze(self) -> Self:
        if has_cloze(self.front):
            if self.reverse:
                raise ValueError("cannot be both a cloze and reversed")
            cloze_cards(self.front)  # Raises if a deletion is malformed.
        return self


@dataclass(frozen=True)
class CardChange:
    """What to change on a card or a mistake. None leaves a field as it is, and an empty value clears it."""

    front: str | None = None
    back: str | None = None
    example: str | None = None
    misconception: str | None = None
    tags: Sequence[str] | None = None
    remove_tags: Sequence[str] = ()
    suspended: bool | None = None
    ask_tutor: bool | None = None
    move_to: str | None = None
    delete: bool = False
    restore: bool = False


@dataclass(frozen=True)
class Listing:
    query: str | None
    tag: str | None
    status: ListedStatus | None
    sort: ListOrder
    limit: int
    offset: int
    all_subjects: bool = False


@dataclass(frozen=True)
class RoundRequest:
    limit: int
    tag: str | None = None
    all_subjects: bool = False
    only: Literal["cards", "mistakes"] | None = None
    # Leave out cards that need a picture or a sound. A widget can show those, and a model cannot.
    in_words_only: bool = True
    # After what is due, go on to the items that are not.
    ahead: bool = False


class EarlierRound(Arguments):
    """The round that a widget was first drawn with."""

    cards: Annotated[list[Label], Field(max_length=100)]
    began_at: Timestamp
    # The ids of the widget's own answers begin with this.
    answer_prefix: Annotated[Label, NotBlank]


class IdentifiedAnswer(Arguments):
    """What a widget or the review page adds to a result."""

    answer_id: Annotated[Label, NotBlank]
    # Take the answer with this id back.
    undo: bool = False
    # When the learner gave the answer, if it has waited on their phone.
    given_at: Timestamp | None = None


class Relabelling(Arguments):
    old: Annotated[Label, NotBlank]
    new: Annotated[Label, NotBlank]


class CardResult(Arguments):
    # The limit is far above a front's, so that an overlong name fails as one unknown card, and not as the whole call.
    card: Annotated[Passage, about("Its id or front")]
    result: Result


class PointResult(Arguments):
    point: IdOrName
    result: Literal["free", "with_help", "missed"]


class NewQuestion(Arguments):
    point: IdOrName
    question: Annotated[Passage, NotBlank]
    options: Annotated[list[Option], Field(max_length=8)] | None = None
    answer: Annotated[Passage, NotBlank, about("The right option's text, or a short answer")]
    accept: Annotated[list[Option], Field(max_length=10), about("Further right answers")] | None = None
    explanation: Passage | None = None
    shuffle: bool | None = None


class NewAnswer(Arguments):
    question_id: Annotated[str, Field(max_length=20), OneLine]
    answer: Annotated[Passage, MayBeEmpty, about("As the learner gave it; empty if they give up")] | None = None
    with_help: bool = False
    judged: Annotated[Literal["correct", "incorrect"], about("Your verdict, where the key cannot decide")] | None = None
    key: Annotated[Passage, about("The right answer, if the one you gave start_check was wrong")] | None = None
    void: Annotated[bool, about("Withdraws a faulty question, with its answer")] = False


class Message(Arguments):
    role: Literal["user", "assistant", "learner", "tutor"]
    content: Annotated[str, Field(max_length=20_000)]


@dataclass(frozen=True)
class Report:
    """The arguments of `finish_session`. The two hashes tell whether the same call has come before."""

    report: str
    debrief: str
    priorities: list[str]
    minutes: float | None
    transcript: list[Message]
    mistakes: list[NewMistake]
    new_cards: list[NewCard]
    card_results: list[CardResult]
    point_results: list[PointResult]

    @cached_property
    def words_hash(self) -> str:
        return digest(normal(self.report), normal(self.debrief))

    @cached_property
    def results_hash(self) -> str:
        sent = (*self.mistakes, *self.card_results, *self.point_results)
        return digest(self.minutes, [each.model_dump(exclude_none=True) for each in sent])


class Phase(Arguments):
    name: Line
    until: Day
    focus: Line | None = None


class Milestone(Arguments):
    name: Line
    date: Day


class Measure(Arguments):
    name: Annotated[str, Field(max_length=80), NotBlank, OneLine]
    value: Annotated[float, Field(ge=-1e9, le=1e9), about("Omit if not measured")] | None = None
    unit: Annotated[str, Field(max_length=40)] | None = None
