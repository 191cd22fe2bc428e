"""What we store in DeepTutor. This is the learner's data: add with defaults, or raise FORMAT and keep reading these.

DeepTutor's memory reads an item's text and none of its metadata. So the meaning is always in the text, and what is
here only lets us find our way.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

FORMAT = 1
METADATA_KEY = "deeptutor_mcp"
ORIGIN_REF = f"deeptutor-mcp-study-{FORMAT}"
NOT_ATTEMPTED = "This is a new flashcard that the learner has not attempted yet. It is not a mistake."
MOVED_ON = "moved-on"
SUSPENDED = "suspended"

_NOTEBOOK_MARK = re.compile(r"\[study-1:([0-9a-f]{10})\]")
_ALIASES = re.compile(r" ?\[study-aliases: (\[.*\])\]")
_FIRST_DAY = re.compile(r"First practised on (\d{4}-\d\d-\d\d)\.")
_FROM_ANKI = re.compile(r"The learner has studied this in Anki, where it was next due at (\S{20,32})\.")
_IS_SUSPENDED = "The learner has suspended this."
_TEXTS = TypeAdapter(tuple[str, ...])
_MATERIAL_ID = re.compile(r"study-([0-9a-f]{10})-(?:cards|mistakes)")
# The last line of each of our notebook records, which says who reported it. A search leaves it out.
RECORD_SIGNATURE = re.compile(r"Session .* reported it\.|Set through .*|As .* reported it\..*|A check of .*")
_SIGNATURE = re.compile(r"Reported by (\S+) on (\d{4}-\d\d-\d\d)(?: in session (.+))?\.")
_REVIEW_STATE = re.compile(r"\[study-1 day=(\S+) promoted=(\S*) free_days=(\d{1,5}) today=(\S*) unsessioned=(\S*)\]$")


def notebook_mark(subject_id: str) -> str:
    return f"[study-1:{subject_id}]"


def marked_subject(description: str | None) -> str | None:
    match = _NOTEBOOK_MARK.search(description or "")
    return match[1] if match else None


def aliases_in(description: str) -> tuple[str, ...]:
    match = _ALIASES.search(description)
    return _texts_in(match[1]) if match else ()


def with_aliases(description: str, aliases: Sequence[str]) -> str:
    """They are in the notebook's description, because DeepTutor's list shows that without a further request."""
    mark = f" [study-aliases: {json.dumps(aliases, ensure_ascii=False)}]" if aliases else ""
    return _ALIASES.sub("", description) + mark


def without_marks(description: str) -> str:
    return _NOTEBOOK_MARK.sub("", with_aliases(description, ())).strip()


def _texts_in(json_text: str) -> tuple[str, ...]:
    try:
        return _TEXTS.validate_json(json_text)
    except ValidationError:
        return ()


def material_id(subject_id: str, kind: Literal["cards", "mistakes"]) -> str:
    """The id by which a subject's entries are found. Unlike a category, it cannot be renamed or deleted."""
    return f"study-{subject_id}-{kind}"


def material_subject(material: str) -> str | None:
    match = _MATERIAL_ID.fullmatch(material)
    return match[1] if match else None


@dataclass(frozen=True)
class Signature:
    """The last line of a card's or mistake's explanation."""

    client: str
    day: date
    session: str | None

    def __str__(self) -> str:
        return f"Reported by {self.client} on {self.day}{f' in session {self.session}' if self.session else ''}."

    @classmethod
    def split(cls, explanation: str) -> tuple[str, Self | None]:
        before, _, last = explanation.rpartition("\n")
        match = _SIGNATURE.fullmatch(last)
        try:
            return (
                (before.rstrip(), cls(match[1], date.fromisoformat(match[2]), match[3]))
                if match
                else (explanation, None)
            )
        except ValueError:
            return explanation, None


@dataclass(frozen=True)
class Marks:
    """The lines of a card's or mistake's explanation between its notes and its signature."""

    # The learner's day of a card's first review. None before it, and for one that was reviewed in the first release.
    first_day: date | None = None
    tags: tuple[str, ...] = ()
    is_suspended: bool = False
    # For an imported card that Anki had scheduled. It counts until DeepTutor has a review of it.
    anki_due_at: float | None = None

    def __str__(self) -> str:
        due = self.anki_due_at and datetime.fromtimestamp(int(self.anki_due_at), UTC).isoformat()
        lines = (
            due and f"The learner has studied this in Anki, where it was next due at {due}.",
            self.first_day and f"First practised on {self.first_day}.",
            self.tags and f"Tags: {json.dumps(self.tags, ensure_ascii=False)}",
            self.is_suspended and _IS_SUSPENDED,
        )
        return "\n".join(str(line) for line in lines if line)

    @classmethod
    def split(cls, text: str) -> tuple[str, Self]:
        lines, first_day, due_at = ["", *text.split("\n")], None, None
        if is_suspended := lines[-1] == _IS_SUSPENDED:
            lines.pop()
        if tags := _texts_in(lines[-1].removeprefix("Tags: ")) if lines[-1].startswith("Tags: ") else ():
            lines.pop()
        if match := _FIRST_DAY.fullmatch(lines[-1]):
            with suppress(ValueError):
                first_day = date.fromisoformat(match[1])
                lines.pop()
        if match := _FROM_ANKI.fullmatch(lines[-1]):
            with suppress(ValueError):
                due_at = datetime.fromisoformat(match[1]).timestamp()
                lines.pop()
        return "\n".join(lines[1:]), cls(first_day, tags, is_suspended, due_at)


def explanation_of(notes: object, marks: Marks, signature: Signature | None) -> str:
    return "\n".join(filter(None, (str(notes), str(marks), str(signature or ""))))


@dataclass(frozen=True)
class CardNotes:
    """The start of a card's explanation."""

    example: str = ""
    is_new: bool = True

    def __str__(self) -> str:
        return "\n".join(
            filter(None, (self.example and f"Example: {self.example}", NOT_ATTEMPTED if self.is_new else ""))
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(text.removesuffix(NOT_ATTEMPTED).removeprefix("Example: ").rstrip(), text.endswith(NOT_ATTEMPTED))


@dataclass(frozen=True)
class MistakeNotes:
    """The start of a mistake's explanation."""

    explanation: str = ""
    misconception: str = ""
    corrected: bool | None = None

    def __str__(self) -> str:
        label = self.misconception and f"Misconception: {self.misconception}"
        corrected = "" if self.corrected is None else f"Corrected in the chat: {'yes' if self.corrected else 'no'}"
        return "\n".join(filter(None, (self.explanation, label, corrected)))

    @classmethod
    def parse(cls, text: str, label: str) -> Self:
        """`label` is the entry's section title: an explanation may itself end in a line that looks like one."""
        lines = text.split("\n")
        corrected = {"Corrected in the chat: yes": True, "Corrected in the chat: no": False}.get(lines[-1])
        lines = lines if corrected is None else lines[:-1]
        lines = lines[:-1] if label and lines[-1:] == [f"Misconception: {label}"] else lines
        return cls("\n".join(lines), label, corrected)


@dataclass(frozen=True)
class ReviewState:
    """The marker that ends the answer of a format 1 review. See `ReviewLog` for today's."""

    day: date = date.min
    promoted: date | None = None
    # Different days with free use since it last needed help.
    free_days: int = 0
    # The results on `day`, and those of them that came with no session id.
    today: frozenset[str] = frozenset()
    unsessioned: frozenset[str] = frozenset()

    def __str__(self) -> str:
        today, unsessioned = (",".join(sorted(results)) for results in (self.today, self.unsessioned))
        return (
            f"[study-1 day={self.day} promoted={self.promoted or ''} free_days={self.free_days} today={today} "
            f"unsessioned={unsessioned}]"
        )

    @classmethod
    def parse(cls, answer: str) -> Self | None:
        if (match := _REVIEW_STATE.search(answer[-300:])) is None:
            return None
        today, unsessioned = (frozenset(filter(None, match[group].split(","))) for group in (4, 5))
        try:
            promoted = date.fromisoformat(match[2]) if match[2] else None
            return cls(date.fromisoformat(match[1]), promoted, int(match[3]), today, unsessioned)
        except ValueError:
            return None


class _Record(BaseModel):
    """What every record of ours holds under METADATA_KEY in a notebook record's metadata."""

    format: Literal[1] = 1
    subject: str
    client: str
    day: date
    at: FiniteFloat
    # The id of the write that stored it, by which a second attempt knows. None in the first release's records.
    write: str | None = None
    # Set if a merge brought it here: the subject that it was saved under, by whose id its transcript is found.
    first_subject: str | None = None

    def as_metadata(self) -> dict[str, Any]:
        fields = self.model_dump(mode="json", exclude_none=True)
        return {METADATA_KEY: fields}


class Debrief(_Record):
    kind: Literal["debrief"] = "debrief"
    session: str
    # A hash of the report and the debrief.
    content: str
    priorities: list[str] = []
    minutes: FiniteFloat | None = None
    # The latest cards that were practised, each as the start of its front or as its id, with the result.
    practised: list[tuple[str, str]] | None = None


class Activity(_Record):
    """What a session did on one day. It is changed in place, and goes when that day's debrief comes."""

    kind: Literal["activity"] = "activity"
    session: str | None = None
    # By a card's result, or "mistake".
    counts: dict[str, int] = {}
    # The start of each latest question, with its result.
    latest: list[tuple[str, str]] = []
    # How many debriefs the subject had when this last changed.
    debriefs: int = 0


class StoredPhase(BaseModel):
    name: str
    until: date
    focus: str | None = None


class StoredMilestone(BaseModel):
    name: str
    date: date


class GoalTerms(BaseModel):
    goal: str | None = None
    deadline: date | None = None
    mission: str | None = None
    phases: list[StoredPhase] | None = None
    milestones: list[StoredMilestone] | None = None
    benchmark_weekday: str | None = None
    focus_size: Annotated[int, Field(ge=1, le=12)] | None = None
    rotation_sessions: Annotated[int, Field(ge=1)] | None = None
    rules: list[str] | None = None
    end_words: list[str] | None = None
    course_id: str | None = None
    path_id: str | None = None
    new_cards_per_day: Annotated[int, Field(ge=0)] | None = None


class Goal(_Record):
    """A subject's goal. Each change is a new, whole record, and the latest counts."""

    kind: Literal["goal"] = "goal"
    terms: GoalTerms


class StoredMeasure(BaseModel):
    name: str
    value: FiniteFloat | None = None
    unit: str | None = None


class Benchmark(_Record):
    kind: Literal["benchmark"] = "benchmark"
    session: str | None = None
    measures: list[StoredMeasure]
    note: str | None = None


class Observation(BaseModel):
    """How a chat saw one knowledge point go."""

    path: str
    point: str
    # As for a card, or "partial", or "unjudged" for an answer that nobody has judged yet.
    result: str
    at: FiniteFloat
    session: str | None = None
    # DeepTutor's grader has recorded it too.
    is_assessed: bool = False
    # The learner had answered that question before, so it counts only in its check's score.
    is_repeat: bool = False


class Results(_Record):
    """A finish's results for points, or a check's. A check's record is changed in place as its answers come."""

    kind: Literal["results"] = "results"
    session: str | None = None
    observations: list[Observation]
    check: str | None = None
    title: str | None = None
    # How many the check has in all.
    questions: int = 0


# What DeepTutor's database can look up.
RowId = Annotated[int, Field(ge=0, lt=2**63)]


class FocusPlace(BaseModel):
    card: RowId
    # The `at` of the last session that was finished before the card came in.
    since: float
    # The card's number of reviews then.
    reviews: int
    # The learner asked for it.
    is_chosen: bool = False


class Focus(BaseModel):
    places: list[FocusPlace] = []
    # Asked for, and waiting for a place.
    queued: list[RowId] = []
    # By card, the `at` of the last finished session when it left.
    resting: dict[int, float] = {}
    take_next: Literal["shaky", "new"] = "shaky"
    # When this was worked out. A card that has been used freely since has left.
    settled_at: float | None = None


class Bookkeeping(_Record):
    """The focus cards and category ids. It is changed in place, and losing it loses no learning."""

    kind: Literal["bookkeeping"] = "bookkeeping"
    # By role, so that a renamed category is still found.
    categories: dict[str, int] = {}
    focus: Focus = Focus()
    # While true, the focus category is known to have matched, so a difference is the learner's doing.
    filed: bool = True


StudyRecord = Debrief | Goal | Benchmark | Bookkeeping | Activity | Results
_ANY_RECORD: TypeAdapter[StudyRecord] = TypeAdapter(Annotated[StudyRecord, Field(discriminator="kind")])


def parse_record(record: dict[str, Any]) -> StudyRecord | None:
    """Our data in a notebook record. None for the learner's own, and for ours if damaged or from a later release."""
    ours = metadata.get(METADATA_KEY) if isinstance(metadata := record.get("metadata"), dict) else None
    try:
        return _ANY_RECORD.validate_python(ours) if ours else None
    except ValidationError:
        return None
