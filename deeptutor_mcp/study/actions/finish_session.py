"""Finishes a session: asks DeepTutor about what the finish names, and then saves all of it at once."""

from dataclasses import replace
from functools import partial

from deeptutor_mcp.errors import Code, Problem, ToolError
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.courses.linking import LinkClues
from deeptutor_mcp.study.courses.points import PointFinder
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.sittings import latest_finished, sittings_of_session
from deeptutor_mcp.study.ledger.subjects import SESSIONS, subject_by_id
from deeptutor_mcp.study.sessions.claiming import Report, session_for, session_repeated_by
from deeptutor_mcp.study.sessions.finishing import Finish, FoundPoints, partial_save
from deeptutor_mcp.study.study_call import Reply, StudyCall
from deeptutor_mcp.study.subjects.choose_subject import Choice
from deeptutor_mcp.study.sync.transcripts import pull_transcript


async def finish(opened: StudyCall, report: Report) -> Reply:
    points = await _points_in(opened, report)
    await opened.look_for(each.card for each in report.card_results)
    for session in await opened.read(partial(_sessions_it_may_continue, opened, report)):
        await opened.from_deeptutor("earlier transcripts", partial(pull_transcript, opened.mirror, session))
    problems: list[Problem] = []

    def save(study: Study) -> Reply:
        session = (
            _repeated(opened, report, study.book)
            or opened.session_id
            or session_for(study, report, opened.choose(study.book).session)
        )
        flags = {"came_without_id": opened.session_id is None, "is_subject_named": opened.name is not None}
        saving = Finish(replace(study, session=session), report, **flags)
        receipt = {"session_id": session} | saving.save(points)
        problems.extend(saving.problems)
        return receipt

    receipt = await opened.save(save, partial(_choose, opened, report))
    if problems := [*problems, *opened.call.skipped]:
        parts = ("debrief", "transcript", "mistakes", "new_cards", "card_results", "point_results")
        saved = ", ".join(name for name in parts if receipt.get(name))
        raise partial_save(f"Session {receipt['session_id']}. Saved: {saved}.", problems)
    return receipt


def _repeated(opened: StudyCall, report: Report, book: Book) -> str | None:
    return session_repeated_by(book, opened.client, report, opened.session_id, opened.name, opened.now, opened.calendar)


def _choose(opened: StudyCall, report: Report, book: Book) -> Choice:
    """A repeat goes where the first sending went, and ends no other chat."""
    repeated = _repeated(opened, report, book)
    sittings = [each for each in sittings_of_session(book, repeated) if each.is_finished]
    if subject := subject_by_id(book, sittings[-1].subject_id) if sittings else None:
        return Choice(subject, SESSIONS.first(book, "id = :id", id=opened.session_id))
    return opened.choose(book)


def _sessions_it_may_continue(opened: StudyCall, report: Report, book: Book) -> set[str]:
    """The sessions that this finish may continue, and whose transcript the ledger has not seen."""
    if not report.transcript:
        return set()
    sittings = sittings_of_session(book, _repeated(opened, report, book) or opened.session_id)
    if opened.session_id is None:
        sittings += latest_finished(book, _choose(opened, report, book).subject.id, 1)
    return {each.session for each in sittings if each.session and each.has_unread_transcript}


async def _points_in(opened: StudyCall, report: Report) -> FoundPoints | None:
    """None if DeepTutor is away."""
    if not (report.point_results or any(each.path_id or each.knowledge_point_id for each in report.mistakes)):
        return FoundPoints()
    clues = await opened.read(lambda book: LinkClues.of(book, _choose(opened, report, book).subject))
    finder = PointFinder(opened.call.api, clues)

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

    return await opened.from_deeptutor("knowledge points", find)
