"""Begins a check, and takes its answers."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from deeptutor_mcp.courses.linking import linked_to
from deeptutor_mcp.courses.model import LinkClues, Linked, MasteryPath, PathPoint, linked_among
from deeptutor_mcp.courses.points import PointFinder
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.publish.grader import Grading
from deeptutor_mcp.study.check_model import Check, CheckQuestion
from deeptutor_mcp.study.checks.answering import TakenAnswers, required_check, take_answers
from deeptutor_mcp.study.checks.questions import prepared
from deeptutor_mcp.study.checks.replies import answers_view, question_view
from deeptutor_mcp.study.inputs import MAX_SUBJECT_CHARS, NewAnswer, NewQuestion
from deeptutor_mcp.study.ledger.changes import is_being_graded
from deeptutor_mcp.study.ledger.checks import CHECKS, was_answered
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.subjects import active_subjects, save_session
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.subjects.choose_subject import named_or_new, remembered_subject

# How long to wait for word on whether DeepTutor will grade. The worker goes on starting.
OBSTACLE_SECONDS = 8
# How long to wait for DeepTutor's grader, which may ask its model.
GRADING_SECONDS = 25


async def begin_check(service: StudyService, sent: list[NewQuestion], title: str | None, may_shuffle: bool) -> Reply:
    """Store the questions with their keys, and return them without."""
    choice = await service.choice()
    session = choice.session
    clues = await service.read(lambda ledger: link_clues(ledger, choice.subject))
    found = await _points_of(service, clues, sent)
    questions = []
    for number, (path, point) in enumerate(found):
        questions.append(prepared(sent[number], number, path.id, point, may_shuffle=may_shuffle))
        questions[-1].is_on_a_unit = path.is_syllabus
    paths = list({path.id: path for path, _ in found}.values())
    subject = choice.subject
    if not (service.name or (session and session.is_settled) or paths[0].is_syllabus):
        linked = await linked_to(service.call.api, clues)
        subject = await service.read(lambda ledger: _subject_for(ledger, paths[0], choice.subject, linked))
    check_id = f"check-{secrets.token_hex(6)}"
    session_id = service.session_id or (session.id if session else None)
    warnings = await _grading_warnings(service, paths)

    def store(ledger: Transaction) -> Reply:
        CHECKS.save(ledger, Check(check_id, service.client, title, subject.id, subject.name, session_id, questions))
        if session:
            save_session(ledger, replace(session, subject_id=subject.id, subject_name=subject.name, is_settled=True))
        about = {"check_id": check_id, "title": title, "subject": subject.name, "paths": [each.name for each in paths]}
        return with_notices(about, choice.doubt, _repeat_warning(ledger, questions), *warnings)

    return await service.commit(store) | {"questions": [question_view(each) for each in questions]}


async def answer(service: StudyService, check_id: str, sent: Sequence[NewAnswer]) -> Reply:
    """Save the answers under their check's subject, whichever chat sends them, and wait for DeepTutor's grader."""

    def take(ledger: Transaction) -> tuple[str, TakenAnswers]:
        check = required_check(ledger, check_id)
        subject = remembered_subject(ledger, check.subject_id, check.subject_name)
        assert subject
        context = replace(service.context(ledger, subject), session=check.session)
        taken = take_answers(context, check, sent)
        if taken.answered:
            context.mark_written()
        return subject.name, taken

    subject_name, taken = await (service.commit(take) if sent else service.read(take))
    seconds = min(GRADING_SECONDS, service.call.seconds_left)
    await service.publisher.wait_for_errands(lambda ledger: is_being_graded(ledger, check_id), seconds)
    view = await service.read(lambda ledger: answers_view(ledger, required_check(ledger, check_id), taken))
    return {"subject": subject_name} | view


async def _points_of(
    service: StudyService, clues: LinkClues, sent: list[NewQuestion]
) -> list[tuple[MasteryPath, PathPoint]]:
    """The point that each question is on. Only DeepTutor knows the points, so this raises if it does not answer."""
    finder = PointFinder(service.call.api, clues)

    async def find() -> list[tuple[MasteryPath, PathPoint]]:
        return [await finder.find(each.point, f"questions[{number}].point") for number, each in enumerate(sent)]

    found = await service.from_deeptutor("knowledge points", find)
    if service.outage:
        advice = "Meanwhile ask the questions yourself, and report them in finish_session's point_results."
        raise ToolError(service.outage.code, f"{service.outage.message} {advice}")
    return found or []


def _subject_for(ledger: Transaction, path: MasteryPath, latest: Subject, linked: Linked) -> Subject:
    """The subject for a check that names none: one that is linked to the path, or a new one with the path's name."""
    for subject in (latest, *active_subjects(ledger)):
        if path.id in linked_among(link_clues(ledger, subject), linked.courses, linked.path_names).path_ids:
            return subject
    return named_or_new(ledger, path.name[:MAX_SUBJECT_CHARS].strip())


def _repeat_warning(ledger: Transaction, questions: Sequence[CheckQuestion]) -> str | None:
    repeats = [
        question.id
        for place, question in enumerate(questions)
        if was_answered(ledger, question.fingerprint)
        or any(each.fingerprint == question.fingerprint for each in questions[:place])
    ]
    words = f"{', '.join(repeats)} will not count: a question's text counts once for a point, whatever its options."
    return words if repeats else None


async def _grading_warnings(service: StudyService, paths: list[MasteryPath]) -> list[str]:
    """Warnings of what DeepTutor will not grade, given while the questions can still be changed."""
    grading = Grading(service.call.runtime, service.call.api)
    obstacles = []
    with suppress(TimeoutError):
        async with asyncio.timeout(min(OBSTACLE_SECONDS, service.call.seconds_left)):
            for path in paths:
                if not path.is_syllabus:
                    obstacles.append(await grading.obstacle(path.id))
    consequence = "As things stand, results count here, and earn no mastery in DeepTutor."
    return [f"{why} {consequence}" for why in dict.fromkeys(obstacles) if why]
