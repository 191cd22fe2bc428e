"""Starting and finishing a session, and looking back on earlier ones."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.courses.points import PointFinder
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.memory.consolidation import USUAL_DOCUMENTS
from deeptutor_mcp.study.actions.finish_session import finish
from deeptutor_mcp.study.actions.start_session import start
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.inputs import (
    CardResult,
    Day,
    Hints,
    Line,
    Message,
    Misconception,
    NewMistake,
    Passage,
    PointResult,
    Reference,
)
from deeptutor_mcp.study.ledger.items import items_in
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.mistakes import saving
from deeptutor_mcp.study.mistakes.misconceptions import misconceptions_in, mistake_view
from deeptutor_mcp.study.model import Mistake
from deeptutor_mcp.study.reports.history import history
from deeptutor_mcp.study.reports.language import learners_language
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.sessions.claiming import Report
from deeptutor_mcp.tools.study.params import Cards, SessionId, Subject
from deeptutor_mcp.tools.support.params import Text

COPY_SECONDS = 120

session_tools = Toolset("study", is_verbatim=True, works_offline=True)


@session_tools.read("Start a study session")
async def start_session(call: Call, subject: Subject | None = None, session_id: SessionId | None = None) -> JsonObject:
    """Call this first when the learner wants to study: it gives the goal, last time, open mistakes and what is due.
    Pass its session_id to every study tool. subject may be a course's or path's name, and is else the most recent."""
    return await start(await StudyService.open(call, subject, session_id))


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
    subject: Subject | None = None,
    next_priorities: Annotated[list[Line], Field(max_length=3)] | None = None,
    transcript: Annotated[list[Message], Field(max_length=1000)] | None = None,
    mistakes: Annotated[list[NewMistake], Field(max_length=50)] | None = None,
    new_cards: Cards | None = None,
    card_results: Annotated[list[CardResult], Field(max_length=100)] | None = None,
    minutes_observed: Annotated[float, Field(ge=0, le=1440), about("Only if measured")] | None = None,
    point_results: Annotated[list[PointResult], Field(max_length=100), about("How a path's points went")] | None = None,
) -> JsonObject:
    """Save a whole study session in one call when it ends. Safe to repeat, and to include what was already logged:
    nothing is saved twice."""
    whole = Report(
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
    service = await StudyService.open(call, subject, session_id)
    receipt = await finish(service, whole)
    # Memory spans workspaces, so it is closed to a caller that is tied to one.
    if call.runtime.settings.memory_after_session and not call.caller.workspace:
        call.runtime.jobs.start(("memory after", call.scope, receipt["session_id"]), lambda: _update_memory(service))
        receipt["memory"] = "An update has been started."
    return receipt


@session_tools.write("Log a mistake", destructive=False)
async def log_mistake(
    call: Call,
    question: Annotated[Passage, NotBlank],
    learner_answer: Passage,
    correct_answer: Annotated[Passage, NotBlank],
    misconception: Misconception | None = None,
    explanation: Passage | None = None,
    hints_used: Hints | None = None,
    corrected: bool | None = None,
    path_id: Reference | None = None,
    knowledge_point_id: Annotated[Reference, about("An id or name from get_mastery_path")] | None = None,
    subject: Subject | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Save a wrong answer as it happens, in the learner's words, so that it returns in practice."""
    mistake = NewMistake(
        question=question,
        learner_answer=learner_answer,
        correct_answer=correct_answer,
        misconception=misconception,
        explanation=explanation,
        hints_used=hints_used,
        corrected=corrected,
        path_id=path_id,
        knowledge_point_id=knowledge_point_id,
    )

    def log(context: StudyContext) -> Reply:
        saved, receipt = saving.log_mistake(context, mistake, point)
        if point is None:
            saving.link_later(context, saved, mistake)
        return receipt

    service, point = await StudyService.open(call, subject, session_id), None
    if path_id or knowledge_point_id:
        finder = PointFinder(
            call.api, await service.read(lambda ledger: link_clues(ledger, service.choose(ledger).subject))
        )
        point = await service.from_deeptutor("points", lambda: finder.for_a_mistake(path_id, knowledge_point_id))
    return await service.save(log)


@session_tools.read("Get study history")
async def get_study_history(
    call: Call,
    subject: Subject | None = None,
    since: Day | None = None,
    until: Day | None = None,
    session_id: Annotated[SessionId, about("An earlier session, for its transcript")] | None = None,
) -> JsonObject:
    """Answer "what did we do last Tuesday?": each session's debrief, mistakes and cards, in all subjects unless one is
    named."""
    first, last = (date.fromisoformat(day) if day else None for day in (since, until))
    if first and last and first > last:
        raise invalid("since", "since must not be after until.")
    return await history(await StudyService.open(call, subject, session_id), first, last)


@session_tools.read("List misconceptions")
async def list_misconceptions(
    call: Call,
    subject: Subject | None = None,
    status: Literal["open", "resolved"] | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """List mistakes by misconception, with what was said and how often it came back. One is resolved when review_card
    has its latest mistake as free."""

    def misconceptions(context: StudyContext) -> Reply:
        found = misconceptions_in(context, items_in(context.ledger, context.subject.id, Mistake))
        rows = [each.summary() | {"history": list(map(mistake_view, each.history))} for each in found]
        return {"misconceptions": [row for row in rows if status in (None, row["status"])]}

    return await (await StudyService.open(call, subject, session_id)).report(misconceptions)


async def _update_memory(service: StudyService) -> None:
    """Have DeepTutor fold the finished session into its memory, once it has its copy of that session."""
    call = service.call
    await service.publisher.catch_up(COPY_SECONDS)
    language = await learners_language(call)
    call.runtime.consolidations.start(call.api, call.learner.user, USUAL_DOCUMENTS, report_due=False, language=language)
