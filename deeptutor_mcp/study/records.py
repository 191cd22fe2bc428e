"""Goals, debriefs, benchmarks and results. Each has a copy in its subject's notebook in DeepTutor, as metadata.

Learners have these stored, in DeepTutor and in the ledger. So give new fields defaults, and keep old forms readable.
A "finish" is a call of `finish_session`. A "session day" is one chat's work in one subject on one day.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

from deeptutor_mcp.study.days import WEEKDAYS
from deeptutor_mcp.study.ids import digest

USUAL_MINUTES = 30
USUAL_TARGET = 0.8
FEWEST_POINTS_IN_A_SURVEY = 3
PLACEMENT_CHECK = "Placement check"


class _Stamped(BaseModel):
    format: Literal[1] = 1
    subject: str
    client: str
    day: date
    at: FiniteFloat
    # The id of the write that stored it. None in the records of release 0.1.
    write: str | None = None
    # After a merge, the subject that the record was first saved under. Its transcript's id is made from that one.
    first_subject: str | None = None


class Debrief(_Stamped):
    kind: Literal["debrief"] = "debrief"
    session: str
    # A hash of the report and the debrief.
    content: str
    priorities: list[str] = []
    minutes: FiniteFloat | None = None
    # The latest cards that were practised, each as the start of its front, with the result.
    practised: list[tuple[str, str]] | None = None
    # A hash of the finish's results and mistakes, if all of them could be saved.
    sent: str | None = None
    came_without_id: bool = False


class Activity(_Stamped):
    """A summary of a session day that has no debrief yet. It is updated in place, and the debrief replaces it."""

    kind: Literal["activity"] = "activity"
    session: str | None = None
    # By a card's result, or "mistake".
    counts: dict[str, int] = {}
    # The last few questions, shortened, each with its result.
    latest: list[tuple[str, str]] = []
    # How many debriefs the subject had when this last changed.
    debriefs: int = 0


class GoalPhase(BaseModel):
    name: str
    until: date
    focus: str | None = None


class GoalMilestone(BaseModel):
    name: str
    date: date


class GoalTerms(BaseModel, frozen=True):
    goal: str | None = None
    deadline: date | None = None
    mission: str | None = None
    phases: list[GoalPhase] | None = None
    milestones: list[GoalMilestone] | None = None
    benchmark_weekday: str | None = None
    focus_size: Annotated[int, Field(ge=1, le=12)] | None = None
    rotation_sessions: Annotated[int, Field(ge=1)] | None = None
    rules: list[str] | None = None
    end_words: list[str] | None = None
    course_id: str | None = None
    path_id: str | None = None
    new_cards_per_day: Annotated[int, Field(ge=0)] | None = None
    retention: Annotated[float, Field(gt=0, lt=1)] | None = None
    minutes_per_day: Annotated[int, Field(ge=1, le=1440)] | None = None
    # Weekdays by name, and dates.
    days_off: list[str] | None = None
    topic_weights: dict[str, Annotated[FiniteFloat, Field(ge=0)]] | None = None
    target_score: Annotated[float, Field(gt=0, le=1)] | None = None

    @property
    def target(self) -> float:
        return self.target_score or USUAL_TARGET

    @property
    def minutes_a_day(self) -> int:
        return self.minutes_per_day or USUAL_MINUTES

    def days_left(self, today: date) -> int | None:
        """The days until the deadline, negative once that has passed. None if there is no deadline."""
        return (self.deadline - today).days if self.deadline else None

    def is_day_off(self, day: date) -> bool:
        return bool(self.days_off and {str(day), WEEKDAYS[day.weekday()]} & set(self.days_off))

    def study_days(self, first: date, end: date) -> list[date]:
        """The days that are not days off, from `first` up to the day before `end`, and for at most ten years."""
        days = (first + timedelta(days=number) for number in range(min((end - first).days, 3660)))
        return [day for day in days if not self.is_day_off(day)]


class Goal(_Stamped):
    """Each change is a new, whole record, and the latest counts."""

    kind: Literal["goal"] = "goal"
    terms: GoalTerms
    # The learner's time zone when this was saved. It holds for all of their subjects.
    timezone: str | None = None


class Score(BaseModel):
    name: str
    value: FiniteFloat | None = None
    unit: str | None = None


class Benchmark(_Stamped):
    kind: Literal["benchmark"] = "benchmark"
    session: str | None = None
    measures: list[Score]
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
    # For an answer to a check: key, client or deeptutor.
    judged_by: str | None = None
    # The rest is filled in on reading: its record's session day, and whether that record is a check's.
    session_day_id: Annotated[int | None, Field(exclude=True)] = None
    is_an_answer: Annotated[bool, Field(exclude=True)] = False
    is_from_a_survey: Annotated[bool, Field(exclude=True)] = False


class Results(_Stamped):
    """A finish's results for points, or a check's. A check's record is changed in place as its answers come."""

    kind: Literal["results"] = "results"
    session: str | None = None
    observations: list[Observation]
    check: str | None = None
    title: str | None = None
    # How many questions the check has, answered or not.
    questions: int = 0

    @property
    def points(self) -> set[tuple[str, str]]:
        """The ids of the path and the point, for each point that has a result."""
        return {(each.path, each.point) for each in self.observations}

    @property
    def is_a_survey(self) -> bool:
        """Whether this is a check that looks for gaps, as a placement check or a mock exam does, after no lesson."""
        return bool(self.check) and (len(self.points) >= FEWEST_POINTS_IN_A_SURVEY or self.title == PLACEMENT_CHECK)


class FocusPlace(BaseModel):
    card: str
    # The position of the last session day that was finished before the card came in.
    since: float
    # The learner asked for it.
    is_chosen: bool = False


class Focus(BaseModel):
    """The few cards that a subject practises in talk, by their ids."""

    places: list[FocusPlace] = []
    # Asked for, and waiting for a place.
    queued: list[str] = []
    # The cards that have had their turn and stay out for a while: the last finished session day's position then.
    resting: dict[str, float] = {}
    # Empty places go to shaky cards and new cards in turn.
    take_next: Literal["shaky", "new"] = "shaky"
    # When this was worked out. A card that has been recalled without help since then no longer counts as in focus.
    settled_at: float | None = None


RecordData = Annotated[Debrief | Goal | Benchmark | Activity | Results, Field(discriminator="kind")]


@dataclass
class Record:
    data: RecordData
    title: str
    # A debrief's summary is what the next tutor reads.
    summary: str
    text: str
    session_day_id: int | None = None
    # Orders a subject's records as they were stored, whatever the clock said.
    position: float = 0
    id: int = 0

    @property
    def key(self) -> str:
        """A key that is the same for a record and its copy in DeepTutor, even after a merge has moved them."""
        data = self.data
        if isinstance(data, Results) and data.check:
            return data.check
        # One call can save two goals, with the same time and write id, so their terms must tell them apart.
        terms = data.terms.model_dump(exclude_none=True) if isinstance(data, Goal) else None
        return digest(data.kind, data.at, data.write, terms)
