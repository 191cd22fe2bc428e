"""Checks: questions whose answers count towards mastery."""

import asyncio
from typing import Annotated

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, Stripped, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.study.inputs import Label, NewAnswer, NewQuestion
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.checks import answer, begin_check
from deeptutor_mcp.tools.study.params import SessionId, SubjectName
from deeptutor_mcp.widgets.data import with_questions, with_verdict
from deeptutor_mcp.widgets.documents import CALLED_BY_A_WIDGET, QUIZ

MAX_QUESTIONS = 60

_HOW_TO_GO_ON = (
    "If this app shows the questions as an interactive quiz, wait until the learner is done, and then call "
    "answer_check with only check_id. If it does not, ask the questions yourself, and pass the learner's answers to "
    "answer_check."
)

check_tools = Toolset("study", is_verbatim=True, works_offline=True)


@check_tools.write("Start a check", destructive=False, creates=True, meta=QUIZ.tool_meta)
async def start_check(
    call: Call,
    questions: Annotated[list[NewQuestion], Field(min_length=1, max_length=MAX_QUESTIONS)],
    title: Annotated[Label, about("Name a mock exam to keep its score as a benchmark")] | None = None,
    shuffle: Annotated[bool, about("false keeps the options' order")] = True,
    subject: SubjectName | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Test knowledge points, with one question or a mock exam. Only checks earn mastery. Call this before you ask,
    and keep the answers back. Three right answers to different questions master a point, or more after a miss.
    A concept needs the learner's own explanation."""
    reply = await begin_check(await StudyService.open(call, subject, session_id), questions, title, shuffle)
    return await asyncio.to_thread(with_questions, reply | {"how_to_go_on": _HOW_TO_GO_ON})


@check_tools.write("Answer a check", destructive=False, meta=CALLED_BY_A_WIDGET)
async def answer_check(
    call: Call,
    check_id: Annotated[str, Field(max_length=40), NotBlank, Stripped],
    answers: Annotated[list[NewAnswer], Field(max_length=MAX_QUESTIONS)] | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Grade the learner's own words or choices, one or all at a time. Add judged to each typed answer. Only the first
    answer counts, and a wrong one is saved as a mistake. If your key was wrong, send key: the answer is graded again.
    With no answers, shows the results so far."""
    return with_verdict(await answer(await StudyService.open(call), check_id, answers or ()))
