"""Checks as the state folder keeps them. This is the learner's data: add fields with defaults."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.state.checks import AnswerToKeep
from deeptutor_mcp.state.database import JournalError

Value = TypeVar("Value")
Verdict = Literal["correct", "incorrect", "partial", "unjudged"]


class Question(BaseModel):
    id: str
    path_id: str
    point_id: str
    point_name: str
    is_concept: bool
    text: str
    # By label, in the order in which they are shown.
    options: dict[str, str]
    # The right option's label, or the answer.
    key: str
    explanation: str
    fingerprint: str

    @property
    def correct_answer(self) -> str:
        return self.options.get(self.key, self.key)


class Check(BaseModel):
    id: str
    # The one that wrote the questions and their keys.
    client: str
    title: str | None
    subject: str
    subject_id: str
    session: str | None
    questions: list[Question]


class Said(BaseModel):
    # For a choice, its label. Empty if the learner gave up.
    text: str
    with_help: bool
    at: float


class Standing(BaseModel):
    status: str
    mastery: float
    assessed_mastered: bool


class Outcome(BaseModel):
    verdict: Verdict
    graded_by: Literal["deeptutor", "key", "client"] | None
    # Why DeepTutor did not grade it.
    why: str | None = None
    feedback: str | None = None
    before: Standing | None = None
    after: Standing | None = None
    mistake_id: str | None = None
    is_repeat: bool = False
    # Its mistake and its observation are in DeepTutor.
    is_filed: bool = False


@dataclass
class Answer:
    question: Question
    said: Said
    is_repeat: bool
    # The client's verdict: correct, with_help or incorrect.
    judged: str | None
    outcome: Outcome | None

    @property
    def had_help(self) -> bool:
        return self.said.with_help or self.judged == "with_help"


async def save_check(call: Call, check: Check) -> None:
    add, body = call.backend.checks.add, check.model_dump_json()
    await _on_disk(add, call.scope, check.id, check.session, len(check.questions), body)


async def find_check(call: Call, check_id: str) -> Check | None:
    body = await _on_disk(call.backend.checks.body_of, call.scope, check_id)
    return Check.model_validate_json(body) if body else None


async def unfinished_checks(call: Call, most: int) -> list[tuple[Check, int]]:
    """The latest, each with how many questions are left."""
    try:
        rows = await asyncio.to_thread(call.backend.checks.unfinished, call.scope, most)
    except JournalError:
        return []
    return [(Check.model_validate_json(body), left) for body, left in rows]


async def answered_before(call: Call, questions: Sequence[Question]) -> set[str]:
    """The fingerprints of those that the learner has answered in any check."""
    return await _on_disk(call.backend.checks.were_answered, call.scope, [each.fingerprint for each in questions])


async def keep_first(call: Call, check: Check, answers: Sequence[tuple[Question, Said, str | None]]) -> set[str]:
    """Keep answers, each with any verdict of the client's. Returns the ids of the questions that had one already."""
    rows = [AnswerToKeep(each.id, each.fingerprint, said.model_dump_json(), judged) for each, said, judged in answers]
    return await _on_disk(call.backend.checks.take_answers, call.scope, check.id, rows) if rows else set()


async def answers_to(call: Call, check: Check) -> list[Answer]:
    questions = {each.id: each for each in check.questions}
    return [
        Answer(
            questions[row.question_id],
            Said.model_validate_json(row.said),
            bool(row.is_repeat),
            row.judged,
            Outcome.model_validate_json(row.outcome) if row.outcome else None,
        )
        for row in await _on_disk(call.backend.checks.answers, check.id)
    ]


async def save_outcomes(call: Call, check: Check, answers: Sequence[Answer]) -> None:
    outcomes = {each.question.id: each.outcome.model_dump_json() for each in answers if each.outcome}
    await _on_disk(call.backend.checks.settle, check.id, outcomes)


async def forget_checks(call: Call, session: str) -> list[str]:
    return await _on_disk(call.backend.checks.forget, call.scope, session)


async def _on_disk(work: Callable[..., Value], *arguments: Any) -> Value:
    try:
        return await asyncio.to_thread(work, *arguments)
    except JournalError:
        message = f"Checks cannot be kept just now. Tell the owner to run `{MANAGE} doctor`."
        raise ToolError(Code.INTERNAL_ERROR, message) from None
