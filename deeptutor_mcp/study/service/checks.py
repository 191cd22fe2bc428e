"""Begins a check, which is a quiz on knowledge points, and takes its answers. A key is shown only after its answer."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from deeptutor_mcp.courses.model import LinkClues, Linked, MasteryPath, PathPoint, linked_among
from deeptutor_mcp.courses.paths import PointFinder, linked_to
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.publish.grader import Grading
from deeptutor_mcp.study.check_model import Answer, Check, CheckQuestion, Mastery
from deeptutor_mcp.study.checks.answering import TakenAnswers, required_check, take_answers
from deeptutor_mcp.study.checks.questions import prepared
from deeptutor_mcp.study.inputs import MAX_SUBJECT_CHARS, NewAnswer, NewQuestion
from deeptutor_mcp.study.ledger.changes import is_being_graded
from deeptutor_mcp.study.ledger.checks import CHECKS, answers_to, first_answered_at, mistake_of
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.links import link_clues
from deeptutor_mcp.study.ledger.subjects import active_subjects, save_session
from deeptutor_mcp.study.model import PointKey, Subject
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.subjects.choose_subject import close_name_warning, named_or_new, remembered_subject
from deeptutor_mcp.study.views import unless_empty

# How long to wait to learn whether DeepTutor can grade. After that, the grader's process goes on starting unwatched.
OBSTACLE_SECONDS = 8
# How long to wait for DeepTutor's grader, which may ask its model.
GRADING_SECONDS = 25

_TO_JUDGE = (
    "Some answers are unjudged. Compare each with its correct_answer, and call answer_check again with its "
    "question_id and with judged set to correct or incorrect."
)
_VOIDED = (
    "Withdrawn: {}. A withdrawn question is out of the score, its mistake is deleted, and it does not count towards "
    "mastery. You can ask it again with start_check."
)
_REKEYED = "Key corrected for {}. The results, the score and the saved mistakes follow the corrected key."
_ANSWERED_BEFORE = (
    "Already answered: {}. Only the first answer counts, so the result is unchanged. If your key was wrong, send the "
    "question_id again with the right answer as key."
)
_CONCEPT = (
    "Quiz answers cannot master a concept, such as {}. Ask the learner to explain it in their own words (at least "
    "40 letters, or 14 Chinese characters), in a question with no options, and send your verdict as judged."
)
_PENDING = (
    "Everything is saved, but DeepTutor has not updated its mastery yet. To see that later, call answer_check with "
    "only check_id."
)


async def begin_check(service: StudyService, sent: list[NewQuestion], title: str | None, may_shuffle: bool) -> Reply:
    """Store the questions with their answer keys, and return the questions without the keys."""
    choice = await service.choice()
    session = choice.session
    clues = await service.read(lambda ledger: link_clues(ledger, choice.subject))
    found = await _points_of(service, clues, sent)
    questions = [
        prepared(sent[number], number, path, point, may_shuffle=may_shuffle)
        for number, (path, point) in enumerate(found)
    ]
    paths = list({path.id: path for path, _ in found}.values())
    subject = choice.subject
    is_subject_known = service.name or (session and session.is_settled) or paths[0].is_syllabus
    if not is_subject_known:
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
        close_name = close_name_warning(ledger, subject)
        return with_notices(about, choice.doubt, close_name, _repeat_warning(ledger, questions), *warnings)

    return await service.commit(store) | {"questions": [_question_view(each) for each in questions]}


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
    await service.publisher.errands.wait_while(lambda ledger: is_being_graded(ledger, check_id), seconds)
    view = await service.read(lambda ledger: _answers_view(ledger, required_check(ledger, check_id), taken))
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
        if first_answered_at(ledger, question.fingerprint) is not None
        or any(each.fingerprint == question.fingerprint for each in questions[:place])
    ]
    words = (
        f"Asked before: {', '.join(repeats)}. A question counts once for its point, even with other options, so these "
        "will not count towards mastery or readiness. Write new questions if they should."
    )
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
    consequence = "While that is so, results count towards readiness, but earn no mastery in DeepTutor."
    return [f"{why} {consequence}" for why in dict.fromkeys(obstacles) if why]


def _question_view(question: CheckQuestion) -> Reply:
    return {"id": question.id, "question": question.text, "options": question.options or None}


def _answers_view(ledger: Transaction, check: Check, taken: TakenAnswers) -> Reply:
    """The results of this call's answers. A call with none gets the whole check, so that another chat can carry on."""
    answers = answers_to(ledger, check)
    is_whole = not (taken.answered or taken.voided or taken.rekeyed)
    shown = [each for each in answers if is_whole or each.question_id in taken.answered]
    is_one_of_many = len(shown) > 1
    results = [
        _result(ledger, check, each, is_short=is_one_of_many)
        | unless_empty(repeat=each.question_id in taken.answered_before)
        for each in shown
    ]
    answered = {each.question_id for each in answers}
    left = [each for each in check.standing_questions if each.id not in answered]
    reply: Reply = {"check_id": check.id, "results": results, "remaining": [each.id for each in left]}
    notices = list(taken.refusals)
    voided = [each.id for each in check.questions if each.is_void]
    if voided:
        reply["voided"] = voided
    if not left:
        reply["score"] = _score(check, answers)
    elif not taken.answered:
        reply["questions"] = [_question_view(each) for each in left]
    if taken.voided:
        notices.append(_VOIDED.format(", ".join(taken.voided)))
    if taken.rekeyed:
        notices.append(_REKEYED.format(", ".join(taken.rekeyed)))
    repeated = [each.question_id for each in shown if each.question_id in taken.answered_before - set(taken.rekeyed)]
    if repeated:
        notices.append(_ANSWERED_BEFORE.format(", ".join(repeated)))
    if any(each.outcome.verdict == "unjudged" for each in answers):
        notices.append(_TO_JUDGE)
    if any(each.outcome.is_pending for each in shown) or (taken.voided and is_being_graded(ledger, check.id)):
        reply["status"] = "queued"
        notices.append(_PENDING)
    concepts = [check.question(each.question_id).point_name for each in shown if _needs_an_explanation(check, each)]
    if concepts:
        notices.append(_CONCEPT.format(repr(concepts[0])))
    return with_notices(reply, *notices)


def _result(ledger: Transaction, check: Check, answer: Answer, *, is_short: bool) -> Reply:
    """An answer's verdict and what followed from it. A short result leaves out what the model knows already."""
    question = check.question(answer.question_id)
    outcome = answer.outcome
    mistake = mistake_of(ledger, answer)
    result: Reply = {"question_id": question.id, "verdict": outcome.verdict}
    if not (is_short and outcome.verdict == "correct"):
        result["answer"] = question.options.get(answer.text, answer.text)
        result["correct_answer"] = question.correct_answer
        result["explanation"] = question.explanation or None
        result["point"] = question.point_name
        if question.options:
            result["correct_label"] = question.key
    if question.options and not is_short:
        result["answer_label"] = answer.text or None
    result["graded_by"] = outcome.graded_by
    result["kept_as"] = outcome.kept_as
    if is_short:
        result = {name: value for name, value in result.items() if value is not None}
    return result | unless_empty(
        with_help=answer.with_help,
        mistake_id=mistake and mistake.id,
        why=outcome.why,
        feedback=outcome.feedback,
        before=_mastery_view(outcome.before, is_short=is_short),
        after=_mastery_view(outcome.after, is_short=is_short),
    )


def _mastery_view(mastery: Mastery | None, *, is_short: bool = False) -> Reply | None:
    if mastery is None:
        return None
    level = {"mastery": round(mastery.mastery, 2)}
    if is_short:
        return level | unless_empty(assessed_mastered=mastery.assessed_mastered)
    return mastery.model_dump() | level


def _needs_an_explanation(check: Check, answer: Answer) -> bool:
    """Whether a right answer has left a concept unmastered, so that the learner should be asked to explain it."""
    outcome = answer.outcome
    is_unmastered = outcome.is_assessed and outcome.after is not None and not outcome.after.assessed_mastered
    return check.question(answer.question_id).is_concept and outcome.verdict == "correct" and is_unmastered


def _score(check: Check, answers: Sequence[Answer]) -> Reply:
    by_point: dict[PointKey, list[Answer]] = {}
    for answer in answers:
        by_point.setdefault(check.question(answer.question_id).point, []).append(answer)
    points = []
    for own in by_point.values():
        question = check.question(own[-1].question_id)
        point = {"point": question.point_name, "knowledge_point_id": question.point_id}
        points.append(point | _counts(own) | {"standing": _mastery_view(own[-1].outcome.after)})
    return _counts(answers) | {"points": points}


def _counts(answers: Sequence[Answer]) -> dict[str, int]:
    """The score, as `correct` out of `of`. An answer with help is not correct, and an unjudged one is in neither."""
    results = Counter(each.result for each in answers)
    others = {name: results[name] for name in ("with_help", "partial", "unjudged") if results[name]}
    return {"correct": results["free"], "of": len(answers) - results["unjudged"]} | others
