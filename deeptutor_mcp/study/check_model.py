"""Checks, their questions and the learner's answers. A check is a quiz on the knowledge points of a mastery path."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

Verdict = Literal["correct", "incorrect", "partial", "unjudged"]


class CheckQuestion(BaseModel):
    id: str
    path_id: str
    point_id: str
    point_name: str
    # The point is of a kind that DeepTutor counts as mastered only when an explanation has been judged.
    is_concept: bool
    text: str
    # By label, in the order in which they are shown.
    options: dict[str, str]
    # The right option's label, or the answer.
    key: str
    explanation: str
    # Made from the question's text and its point, so that the question is recognised in a later check.
    fingerprint: str
    # Further answers that are right.
    accepted: list[str] = []
    # The question was taken out of its check.
    is_void: bool = False
    # Its point is a unit of a course's syllabus, of which DeepTutor keeps no mastery.
    is_on_a_unit: bool = False

    @property
    def point(self) -> tuple[str, str]:
        return self.path_id, self.point_id

    @property
    def correct_answer(self) -> str:
        return self.options.get(self.key, self.key)


@dataclass
class Check:
    id: str
    # The client that wrote the questions and their keys.
    client: str
    title: str | None
    # The name is kept beside the id, since a new subject is not stored until the check's first answer.
    subject_id: str
    subject_name: str
    session: str | None
    questions: list[CheckQuestion]

    @property
    def standing_questions(self) -> list[CheckQuestion]:
        return [question for question in self.questions if not question.is_void]

    def question(self, question_id: str) -> CheckQuestion:
        return next(each for each in self.questions if each.id == question_id)


class Mastery(BaseModel):
    """A point's mastery as DeepTutor reports it."""

    status: str
    mastery: float
    # Mastered by answers, and not only because the learner said so.
    assessed_mastered: bool


class Outcome(BaseModel):
    """How an answer was judged, and what that did to its point's mastery."""

    verdict: Verdict
    # Who judged: DeepTutor's grader, a comparison with the question's `key`, or the chat's model.
    graded_by: Literal["deeptutor", "key", "client"] | None
    # DeepTutor's grader has yet to be asked.
    is_pending: bool = False
    # DeepTutor has recorded the attempt towards mastery. If `is_pending` is set too, the question's key has been
    # corrected since, and the attempt waits to be graded again.
    is_assessed: bool = False
    # Why DeepTutor did not record it.
    why: str | None = None
    feedback: str | None = None
    before: Mastery | None = None
    after: Mastery | None = None
    # The learner had answered this question before.
    is_repeat: bool = False

    @property
    def kept_as(self) -> Literal["assessed", "observed", "not_counted"]:
        """What the answer counts towards: mastery ("assessed"), only readiness ("observed"), or neither."""
        if self.is_assessed and not self.is_pending:
            return "assessed"
        return "not_counted" if self.is_repeat else "observed"


@dataclass
class Answer:
    check_id: str
    question_id: str
    fingerprint: str
    # The learner had answered this question before.
    is_repeat: bool
    # For a choice, its label. Empty if the learner gave up.
    text: str
    with_help: bool
    at: float
    outcome: Outcome
    # For a wrong answer, the id of the mistake that was logged for it.
    mistake: str | None = None
    id: int = 0

    @property
    def result(self) -> str:
        """The verdict in the words used for cards ("free" is right without help), or else "partial" or "unjudged"."""
        verdict = self.outcome.verdict
        return {"correct": "with_help" if self.with_help else "free", "incorrect": "missed"}.get(verdict, verdict)
