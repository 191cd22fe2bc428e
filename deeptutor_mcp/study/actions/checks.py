"""Begins a check, and takes its answers."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from deeptutor_mcp.courses.linking import linked_to
from deeptutor_mcp.courses.model import Linked, MasteryPath, linked_among
from deeptutor_mcp.courses.points import PointFinder
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.publish.grader import Grading
from deeptutor_mcp.study.check_model import Check, CheckQuestion
from deeptutor_mcp.study.checks.answering import TakenAnswers, required_check, take_answers
from deeptutor_mcp.study.checks.questions import prepared
from deeptutor_mcp.study.checks.replies import answers_view, question_view
from deeptutor_mcp.study.inputs import MAX_SUBJECT_CHARS, NewAnswer, NewQuestion
from deeptutor_mcp.study.ledger.checks import CHECKS, was_answered
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.subjects import active_subjects, save_session
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.subjects.choose_subject import named_or_new, remembered_subject

# How long to wait for word on whether DeepTutor will grade. The worker goes on starting.
LOOK_SECONDS = 8
# How long to wait for DeepTutor's grader, which may ask its model.
GRADING_SECONDS = 25


async def begin_check(
    service: StudyService, sent: Sequence[NewQuestion], title: str | None, *, may_shuffle: bool
) -> Reply:
    choice, api = await service.choice(), service.call.api
    subject, session = choice.subject, choice.session
    clues = await service.read(lambda ledger: link_clues(ledger, subject))
    finder, questions, paths = PointFinder(api, clues), [], {}

    async def find_points() -> bool:
        for number, each in enumerate(sent):
            path, point = await finder.find(each.point, f"questions[{number}].point")
            paths[path.id] = path
            questions.append(prepared(each, number, path.id, point, may_shuffle=may_shuffle))
            questions[-1].is_on_a_unit = path.is_syllabus
        return True

    if not await service.from_deeptutor("knowledge points", find_points):
        assert service.outage
        advice = "Meanwhile ask the questions yourself, and report them in finish_session's point_results."
        raise ToolError(service.outage.code, f"{service.outage.message} {advice}")
    is_placed = service.name or (session and session.is_settled) or next(iter(paths.values())).is_syllabus
    if not is_placed:
        find = partial(_subject_of, latest=subject, path=next(iter(paths.values())), linked=await linked_to(api, clues))
        subject = await service.read(find)
    session_id = service.session_id or (session.id if session else None)
    check = Check(
        f"check-{secrets.token_hex(6)}", service.client, title, subject.id, subject.name, session_id, questions
    )
    warnings = await _on_grading(service, questions)

    def store(ledger: Transaction) -> Reply:
        CHECKS.save(ledger, check)
        if session:
            save_session(ledger, replace(session, subject_id=subject.id, subject_name=subject.name, is_settled=True))
        about = {
            "check_id": check.id,
            "title": title,
            "subject": subject.name,
            "paths": [each.name for each in paths.values()],
        }
        return with_notices(about, choice.doubt, _on_repeats(ledger, questions), *warnings)

    return await service.commit(store) | {"questions": [question_view(each) for each in questions]}


async def answer(service: StudyService, check_id: str, sent: Sequence[NewAnswer]) -> Reply:
    """The answers go to their check's subject, whichever chat sends them."""
    taken = TakenAnswers()

    def take(ledger: Transaction) -> Reply:
        check = required_check(ledger, check_id)
        subject = remembered_subject(ledger, check.subject_id, check.subject_name)
        assert subject
        context = replace(service.context(ledger, subject), session=check.session)
        take_answers(context, check, sent, taken)
        if taken.asked:
            context.mark_written()
        return {"subject": subject.name}

    def view(ledger: Transaction) -> Reply:
        return answers_view(ledger, required_check(ledger, check_id), taken)

    receipt = await (service.commit(take) if sent else service.read(take))
    await service.publisher.wait_for_grading(check_id, min(GRADING_SECONDS, service.call.seconds_left))
    return receipt | await service.read(view)


def _subject_of(ledger: Transaction, latest: Subject, path: MasteryPath, linked: Linked) -> Subject:
    """With no subject named, one that is linked to the path, or a new one with the path's name."""
    for subject in (latest, *active_subjects(ledger)):
        if path.id in linked_among(link_clues(ledger, subject), linked.courses, linked.path_names).path_ids:
            return subject
    return named_or_new(ledger, path.name[:MAX_SUBJECT_CHARS].strip())


def _on_repeats(ledger: Transaction, questions: Sequence[CheckQuestion]) -> str | None:
    seen, repeats = set(), []
    for question in questions:
        if question.fingerprint in seen or was_answered(ledger, question.fingerprint):
            repeats.append(question.id)
        seen.add(question.fingerprint)
    words = f"{', '.join(repeats)} will not count: a question's text counts once for a point, whatever its options."
    return words if repeats else None


async def _on_grading(service: StudyService, questions: Sequence[CheckQuestion]) -> list[str]:
    """Warnings of what DeepTutor will not grade, given while the questions can still be changed."""
    call = service.call
    grading, warnings = Grading(call.runtime, call.api), []
    with suppress(TimeoutError):
        async with asyncio.timeout(min(LOOK_SECONDS, call.seconds_left)):
            for path_id in dict.fromkeys(each.path_id for each in questions if not each.is_on_a_unit):
                if why := await grading.obstacle(path_id):
                    warnings.append(f"{why} As things stand, results count here, and earn no mastery in DeepTutor.")
    return list(dict.fromkeys(warnings))
