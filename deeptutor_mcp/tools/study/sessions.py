"""Starting and finishing a session, and looking back on earlier ones."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study import inputs
from deeptutor_mcp.study.inputs import CardResult, Day, Line, Message, NewMistake, Passage, PointResult, Reference
from deeptutor_mcp.study.service import sessions
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.reports import history
from deeptutor_mcp.tools.study.params import Cards, SessionId, SubjectName
from deeptutor_mcp.tools.support.params import Text

session_tools = Toolset("study", is_verbatim=True, works_offline=True)


@session_tools.read("Start a study session")
async def start_session(
    call: Call,
    subject: SubjectName | None = None,
    minutes: Annotated[int, Field(ge=1, le=600), about("The time the learner has now, if they say")] | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Call this first when the learner wants to study. It gives the goal, the last session, open mistakes and what is
    due. Pass its session_id to every study tool. subject may also be a course's or path's name. Without it, the most
    recent subject is used."""
    return await sessions.start(await StudyService.open(call, subject, session_id), minutes)


@session_tools.write(
    "Finish a study session",
    destructive=False,
    forgiving_lists=("next_priorities", "transcript", "mistakes", "new_cards", "card_results", "point_results"),
)
async def finish_session(
    call: Call,
    report: Annotated[Text, NotBlank, about("What was done and how it went")],
    debrief: Annotated[Passage, NotBlank, about("What the next tutor should know")],
    session_id: SessionId | None = None,
    subject: SubjectName | None = None,
    next_priorities: Annotated[list[Line], Field(max_length=3)] | None = None,
    transcript: Annotated[list[Message], Field(max_length=1000)] | None = None,
    mistakes: Annotated[list[NewMistake], Field(max_length=50)] | None = None,
    new_cards: Cards | None = None,
    card_results: Annotated[list[CardResult], Field(max_length=100)] | None = None,
    minutes_observed: Annotated[float, Field(ge=0, le=1440), about("Only if measured")] | None = None,
    point_results: Annotated[
        list[PointResult], Field(max_length=100), about("How knowledge points went outside checks")
    ]
    | None = None,
) -> JsonObject:
    """Save a whole study session in one call when it ends. Safe to repeat, and to include what was already logged:
    nothing is saved twice."""
    whole = inputs.Report(
        report,
        debrief,
        next_priorities or [],
        minutes_observed,
        transcript or [],
        mistakes or [],
        new_cards or [],
        card_results or [],
        point_results or [],
    )
    return await sessions.finish(await StudyService.open(call, subject, session_id), whole)


@session_tools.write("Log a mistake", destructive=False)
async def log_mistake(
    call: Call,
    question: Annotated[Passage, NotBlank],
    learner_answer: Passage,
    correct_answer: Annotated[Passage, NotBlank],
    misconception: inputs.Misconception | None = None,
    explanation: Passage | None = None,
    hints_used: inputs.Hints | None = None,
    corrected: bool | None = None,
    path_id: Reference | None = None,
    knowledge_point_id: Annotated[Reference, about("An id or name from get_mastery_path")] | None = None,
    subject: SubjectName | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Save a wrong answer as it happens, in the learner's words, so that it returns in practice."""
    mistake = NewMistake(**{name: value for name, value in locals().items() if name in NewMistake.model_fields})
    return await sessions.log_mistake(await StudyService.open(call, subject, session_id), mistake)


@session_tools.read("Get study history")
async def get_study_history(
    call: Call,
    subject: SubjectName | None = None,
    since: Day | None = None,
    until: Day | None = None,
    session_id: Annotated[SessionId, about("An earlier session, for its transcript")] | None = None,
) -> JsonObject:
    """Answer "what did we do last Tuesday?": each session's report, debrief, mistakes and cards, in all subjects
    unless one is named."""
    first = date.fromisoformat(since) if since else None
    last = date.fromisoformat(until) if until else None
    if first and last and first > last:
        raise invalid("since", "since must not be after until.")
    return await history(await StudyService.open(call, subject, session_id), first, last)


@session_tools.read("List misconceptions")
async def list_misconceptions(
    call: Call,
    subject: SubjectName | None = None,
    status: Literal["open", "resolved"] | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """List mistakes grouped by misconception, with the learner's answers and how often each came back. A misconception
    is resolved once its latest mistake is reviewed as free with review_card."""
    return await sessions.list_misconceptions(await StudyService.open(call, subject, session_id), status)
