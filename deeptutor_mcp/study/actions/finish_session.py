"""Finishes a session: asks DeepTutor about what the finish names, and then saves all of it at once."""

from dataclasses import replace
from functools import partial

from deeptutor_mcp.courses.points import PointFinder
from deeptutor_mcp.errors import Code, Problem, ToolError
from deeptutor_mcp.study.actions.questions import look_for_questions
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.session_days import session_days_of_session
from deeptutor_mcp.study.ledger.subjects import SESSIONS, subject_by_id
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.sessions.claiming import Report, session_for, session_repeated_by
from deeptutor_mcp.study.sessions.finishing import Finish, FoundPoints, partial_save
from deeptutor_mcp.study.subjects.choose_subject import Choice


async def finish(service: StudyService, report: Report) -> Reply:
    points = await _points_in(service, report)
    await look_for_questions(service, [each.card for each in report.card_results])
    problems: list[Problem] = []

    def save(context: StudyContext) -> Reply:
        session = (
            _repeated(service, report, context.ledger)
            or service.session_id
            or session_for(context, report, service.choose(context.ledger).session)
        )
        flags = {"came_without_id": service.session_id is None, "is_subject_named": service.name is not None}
        saving = Finish(replace(context, session=session), report, **flags)
        receipt = {"session_id": session} | saving.save(points)
        problems.extend(saving.problems)
        return receipt

    receipt = await service.save(save, partial(_choose, service, report), ends_the_session=True)
    if problems := [*problems, *service.call.skipped]:
        parts = ("debrief", "transcript", "mistakes", "new_cards", "card_results", "point_results")
        saved = ", ".join(name for name in parts if receipt.get(name))
        raise partial_save(f"Session {receipt['session_id']}. Saved: {saved}.", problems)
    return receipt


def _repeated(service: StudyService, report: Report, ledger: Transaction) -> str | None:
    return session_repeated_by(
        ledger, service.client, report, service.session_id, service.name, service.now, service.calendar
    )


def _choose(service: StudyService, report: Report, ledger: Transaction) -> Choice:
    """A repeat goes where the first sending went, and ends no other chat."""
    repeated = _repeated(service, report, ledger)
    session_days = [each for each in session_days_of_session(ledger, repeated) if each.is_finished]
    if subject := subject_by_id(ledger, session_days[-1].subject_id) if session_days else None:
        return Choice(subject, SESSIONS.first(ledger, "id = :id", id=service.session_id))
    return service.choose(ledger)


async def _points_in(service: StudyService, report: Report) -> FoundPoints | None:
    """None if DeepTutor is away."""
    if not (report.point_results or any(each.path_id or each.knowledge_point_id for each in report.mistakes)):
        return FoundPoints()
    clues = await service.read(lambda ledger: link_clues(ledger, _choose(service, report, ledger).subject))
    finder = PointFinder(service.call.api, clues)

    async def find() -> FoundPoints:
        found = FoundPoints()
        for place, mistake in enumerate(report.mistakes):
            try:
                if point := await finder.for_a_mistake(mistake.path_id, mistake.knowledge_point_id):
                    found.links[place] = point
            except ToolError as error:
                if error.code not in (Code.NOT_FOUND, Code.INVALID_ARGUMENT, Code.FORBIDDEN):
                    raise
                found.problems.append((f"the link of mistakes[{place}], which itself is saved", error))
        found.outcomes, problems = await finder.outcomes_of((each.point, each.result) for each in report.point_results)
        found.problems += problems
        return found

    return await service.from_deeptutor("knowledge points", find)
