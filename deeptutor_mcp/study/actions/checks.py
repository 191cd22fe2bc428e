"""Begins a check, and takes its answers."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.study.check_model import Check, Question
from deeptutor_mcp.study.checks.answering import TakenAnswers, required_check, take_answers
from deeptutor_mcp.study.checks.questions import prepared
from deeptutor_mcp.study.checks.replies import answers_view, question_view
from deeptutor_mcp.study.courses.linking import LinkClues, Linked, linked_among, linked_to
from deeptutor_mcp.study.courses.paths import MasteryPath
from deeptutor_mcp.study.courses.points import PointFinder
from deeptutor_mcp.study.inputs import MAX_SUBJECT_CHARS, NewAnswer, NewQuestion
from deeptutor_mcp.study.ledger.checks import CHECKS, was_answered
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.subjects import active_subjects, save_session
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.study_call import Reply, StudyCall, keep_subject, with_notices
from deeptutor_mcp.study.subjects.choose_subject import named_or_new, remembered_subject
from deeptutor_mcp.study.sync.grader import Grading

# How long to wait for word on whether DeepTutor will grade. The worker goes on starting.
LOOK_SECONDS = 8


async def begin_check(opened: StudyCall, sent: Sequence[NewQuestion], title: str | None, *, may_shuffle: bool) -> Reply:
    if opened.outage:
        advice = "Meanwhile ask the questions yourself, and report them in finish_session's point_results."
        raise ToolError(opened.outage.code, f"{opened.outage.message} {advice}")
    choice, api = await opened.choice(), opened.call.api
    subject, session = choice.subject, choice.session
    clues = await opened.read(lambda book: LinkClues.of(book, subject))
    finder, questions, paths = PointFinder(api, clues), [], {}
    for number, each in enumerate(sent):
        path, point = await finder.find(each.point, f"questions[{number}].point")
        paths[path.id] = path
        questions.append(prepared(each, number, path.id, point, may_shuffle=may_shuffle))
        questions[-1].is_on_a_unit = path.is_syllabus
    is_placed = opened.name or (session and session.is_settled) or next(iter(paths.values())).is_syllabus
    if not is_placed:
        find = partial(_subject_of, latest=subject, path=next(iter(paths.values())), linked=await linked_to(api, clues))
        subject = await opened.read(find)
    session_id = opened.session_id or (session.id if session else None)
    check = Check(
        f"check-{secrets.token_hex(6)}", opened.client, title, subject.id, subject.name, session_id, questions
    )
    warnings = await _on_grading(opened, questions)

    def store(book: Book) -> Reply:
        CHECKS.save(book, check)
        if session:
            save_session(book, replace(session, subject_id=subject.id, subject_name=subject.name, is_settled=True))
        about = {
            "check_id": check.id,
            "title": title,
            "subject": subject.name,
            "paths": [each.name for each in paths.values()],
        }
        return with_notices(about, choice.doubt, _on_repeats(book, questions), *warnings)

    return await opened.commit(store) | {"questions": [question_view(each) for each in questions]}


async def answer(opened: StudyCall, check_id: str, sent: Sequence[NewAnswer]) -> Reply:
    """The answers go to their check's subject, whichever chat sends them."""
    taken = TakenAnswers()

    def take(book: Book) -> Reply:
        check = required_check(book, check_id)
        subject = remembered_subject(book, check.subject_id, check.subject_name)
        assert subject
        study = replace(opened.study(book, subject), session=check.session)
        take_answers(study, check, sent, taken)
        if taken.asked:
            keep_subject(study)
        return {"subject": subject.name}

    def view(book: Book) -> Reply:
        return answers_view(book, required_check(book, check_id), taken)

    if not sent:
        await opened.link.wait_for_grading(check_id, opened.call.seconds_left, is_away=opened.outage is not None)
        return await opened.read(lambda book: take(book) | view(book))
    return await opened.commit(take, then=view)


def _subject_of(book: Book, latest: Subject, path: MasteryPath, linked: Linked) -> Subject:
    """With no subject named, one that is linked to the path, or a new one with the path's name."""
    for subject in (latest, *active_subjects(book)):
        if path.id in linked_among(LinkClues.of(book, subject), linked.courses, linked.path_names).path_ids:
            return subject
    return named_or_new(book, path.name[:MAX_SUBJECT_CHARS].strip())


def _on_repeats(book: Book, questions: Sequence[Question]) -> str | None:
    seen, repeats = set(), []
    for question in questions:
        if question.fingerprint in seen or was_answered(book, question.fingerprint):
            repeats.append(question.id)
        seen.add(question.fingerprint)
    words = f"{', '.join(repeats)} will not count: a question's text counts once for a point, whatever its options."
    return words if repeats else None


async def _on_grading(opened: StudyCall, questions: Sequence[Question]) -> list[str]:
    """Warnings of what DeepTutor will not grade, given while the questions can still be changed."""
    call = opened.call
    grading, warnings = Grading(call.runtime, call.api), []
    with suppress(TimeoutError):
        async with asyncio.timeout(min(LOOK_SECONDS, call.seconds_left)):
            for path_id in dict.fromkeys(each.path_id for each in questions if not each.is_on_a_unit):
                if why := await grading.obstacle(path_id):
                    warnings.append(f"{why} As things stand, results count here, and earn no mastery in DeepTutor.")
    return list(dict.fromkeys(warnings))
