"""Starting and finishing a session, and looking back on earlier ones."""

from datetime import date
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.memory.consolidation import USUAL_DOCUMENTS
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
from deeptutor_mcp.study.mistakes.misconceptions import misconceptions_in
from deeptutor_mcp.study.mistakes.saving import MistakeSaver
from deeptutor_mcp.study.sessions.activity import note_activity
from deeptutor_mcp.study.sessions.current_subject import (
    about_subject,
    home_of,
    open_study,
    place_of,
    studies_with,
    writing,
)
from deeptutor_mcp.study.sessions.finishing import Finish, Report, partial_save, session_for
from deeptutor_mcp.study.sessions.history import history
from deeptutor_mcp.study.sessions.language import learners_language
from deeptutor_mcp.study.sessions.placing import place_write
from deeptutor_mcp.study.sessions.starting import start
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.tools.study.params import Cards, SessionId, Subject
from deeptutor_mcp.tools.support.params import Text

session_tools = Toolset("study", is_verbatim=True)


@session_tools.read("Start a study session")
async def start_session(call: Call, subject: Subject | None = None, session_id: SessionId | None = None) -> JsonObject:
    """Call this first when the learner wants to study: it gives the goal, last time, open mistakes and what is due.
    Pass its session_id to every study tool. subject may be a course's or path's name, and is else the most recent."""
    return await start(call, subject, session_id)


@session_tools.write(
    "Finish a study session",
    destructive=False,
    on_arrival=place_write,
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
        names_subject=subject is not None,
        point_results=point_results or [],
    )
    async with writing(call, subject, session_id) as study:
        session = await session_for(study, whole, session_id, place_of(call).session)
        finish = Finish(study, whole, session, partial(home_of, call, study))
        await finish.run()
    if problems := [*finish.problems, *call.skipped]:
        raise partial_save(f"Session {session}. Saved: {', '.join(finish.receipt) or 'nothing'}.", problems)
    receipt = {"session_id": session} | about_subject(study, place_of(call)) | finish.receipt
    # Memory spans workspaces, so it is closed to a caller that is tied to one.
    if call.backend.settings.memory_after_session and not call.caller.workspace:
        jobs, language = call.backend.consolidations, await learners_language(call)
        jobs.start(call.api, call.caller.username, USUAL_DOCUMENTS, report_due=False, language=language)
        receipt["memory"] = "An update has been started."
    return receipt


@session_tools.write("Log a mistake", destructive=False, on_arrival=place_write)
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
    async with writing(call, subject, session_id) as study:
        saver = MistakeSaver(study, session_id)
        point = await saver.links.point_for(mistake)
        await study.ensure_notebook()
        receipt = await saver.save(mistake, point)
        if receipt["status"] == "saved" or call.is_late:
            await note_activity(study, session_id, "mistake", question)
    return about_subject(study, place_of(call)) | receipt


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
    await call.backend.courier.catch_up(call.scope)
    studies = await studies_with(call, subject, session_id or "")
    found = await history(studies, first, last, session_id)
    if session_id and not found["sessions"]:
        # A model passes the present session's id to every study tool.
        found = await history(studies, first, last, None)
        unknown = f"Nothing is saved for the session {shown(session_id)} there, so all sessions are shown."
        found["notice"] = f"{unknown} {found.get('notice', '')}".strip()
    return {"today": str(studies[0].today)} | found


@session_tools.read("List misconceptions")
async def list_misconceptions(
    call: Call,
    subject: Subject | None = None,
    status: Literal["open", "resolved"] | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """List mistakes by misconception, with what was said and how often it came back. One is resolved when review_card
    has its latest mistake as free."""
    _, study, place = await open_study(call, subject, session_id)
    found = misconceptions_in(study, await bank.mistakes(study))
    rows = [each.summary() | {"history": [one.view() for one in each.history]} for each in found]
    return about_subject(study, place) | {"misconceptions": [row for row in rows if status in (None, row["status"])]}
