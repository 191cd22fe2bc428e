"""What needs DeepTutor's mastery paths: grading an answer, and finding points that were named while it was away."""

from dataclasses import replace
from functools import partial

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.study.check_model import Answer, Check, Mastery
from deeptutor_mcp.study.checks.answering import file_answers
from deeptutor_mcp.study.checks.observed import save_point_results
from deeptutor_mcp.study.context import Study
from deeptutor_mcp.study.courses.linking import LinkClues
from deeptutor_mcp.study.courses.points import PointFinder
from deeptutor_mcp.study.ledger.checks import ANSWERS, check_by_id
from deeptutor_mcp.study.ledger.database import Book, Origin
from deeptutor_mcp.study.ledger.items import item_by_id, save_item
from deeptutor_mcp.study.ledger.learners import calendar_of
from deeptutor_mcp.study.ledger.outbox import Operation
from deeptutor_mcp.study.ledger.sittings import closed_by, sitting_by_id
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.study.model import PointKey, PointOutcome
from deeptutor_mcp.study.subjects.choose_subject import remembered_subject
from deeptutor_mcp.study.sync.grader import WHY, Graded, Grading
from deeptutor_mcp.study.sync.mirror import Mirror


async def push_answer(mirror: Mirror, operation: Operation, grading: Grading) -> None:
    """Have DeepTutor's grader record an answer, and judge it if nobody has."""
    found = await mirror.read(partial(_answer_and_check, answer_id=operation.details["answer"]))
    if found is None or not found[0].outcome.is_pending:
        return
    answer, check = found
    question, verdict = check.question(answer.question_id), answer.outcome.verdict
    before = None if question.is_on_a_unit else await grading.mastery_of(question)
    if answer.is_repeat or before is None:
        graded = Graded(why=WHY["repeat" if answer.is_repeat else "unit" if question.is_on_a_unit else "no_point"])
    elif verdict == "unjudged" and answer.text.casefold() == question.key.casefold():
        graded = Graded(why=WHY["case"])
    else:
        graded = await grading.grade(check, answer, None if verdict == "unjudged" else verdict == "correct")
    after = await grading.mastery_of(question) if graded.verdict else before
    note = partial(_note_graded, asked=answer, graded=graded, before=before, after=after)
    await mirror.write(note, _origin_of(operation), is_durable=True)


async def push_voiding(mirror: Mirror, operation: Operation, grading: Grading) -> None:
    check = await mirror.read(partial(check_by_id, check_id=operation.details["check"]))
    question = check.question(operation.details["question"]) if check else None
    # The grader checks no rights, so the point is read first.
    if not (check and question) or question.is_on_a_unit or await grading.mastery_of(question) is None:
        return
    if (why := await grading.void(check, question)) and operation.details["was_assessed"]:
        raise ToolError(Code.CONFLICT, f"The attempt could not be taken back. {why}")


async def find_points(mirror: Mirror, operation: Operation) -> None:
    """A name that fits no point fails the operation, after the others are saved."""
    details = operation.details
    clues = await mirror.read(partial(_clues_for, operation=operation))
    if clues is None:
        return
    finder, origin = PointFinder(mirror.api, clues), _origin_of(operation)
    if "item" in details:
        point = await finder.for_a_mistake(details["path"], details["point"])
        await mirror.write(partial(_link_mistake, item_id=details["item"], point=point), origin)
        return
    outcomes, problems = await finder.outcomes_of([(each["point"], each["result"]) for each in details["results"]])
    await mirror.write(partial(_save_outcomes, operation=operation, outcomes=outcomes), origin)
    if problems:
        raise problems[0][1]


def _origin_of(operation: Operation) -> Origin:
    """What follows from an operation belongs to the same call."""
    return Origin(operation.write_id, operation.client, operation.tool, operation.at)


def _answer_and_check(book: Book, answer_id: int) -> tuple[Answer, Check] | None:
    answer = ANSWERS.first(book, "id = :id", id=answer_id)
    check = answer and check_by_id(book, answer.check_id)
    return (answer, check) if answer and check else None


def _note_graded(book: Book, asked: Answer, graded: Graded, before: Mastery | None, after: Mastery | None) -> None:
    if (found := _answer_and_check(book, asked.id)) is None:
        return
    answer, check = found
    outcome = answer.outcome
    if outcome.verdict not in (asked.outcome.verdict, graded.verdict):
        # The client has judged it meanwhile, and that verdict is on its way.
        return
    if graded.verdict and outcome.verdict == "unjudged":
        outcome.verdict, outcome.graded_by = graded.verdict, "deeptutor"
    if outcome.graded_by == "deeptutor":
        outcome.feedback = graded.feedback or None
    outcome.is_pending, outcome.is_assessed, outcome.why = False, graded.verdict is not None, graded.why
    outcome.before, outcome.after, outcome.is_repeat = before, after, graded.why == WHY["repeat"]
    subject = remembered_subject(book, check.subject_id, check.subject_name)
    assert subject and book.origin  # noqa: PT018 (not a test)
    file_answers(Study(book, subject, book.origin.client, answer.at, calendar_of(book), check.session), check, [answer])


def _clues_for(book: Book, operation: Operation) -> LinkClues | None:
    details = operation.details
    owner = item_by_id(book, details["item"]) if "item" in details else sitting_by_id(book, details["sitting"])
    subject = owner and subject_by_id(book, owner.subject_id)
    return LinkClues.of(book, subject) if subject else None


def _link_mistake(book: Book, item_id: int, point: PointKey | None) -> None:
    if point and (mistake := item_by_id(book, item_id)):
        save_item(book, replace(mistake, path_id=point[0], point_id=point[1]))


def _save_outcomes(book: Book, operation: Operation, outcomes: list[PointOutcome]) -> None:
    sitting = sitting_by_id(book, operation.details["sitting"])
    if sitting and (subject := subject_by_id(book, sitting.subject_id)):
        study = Study(book, subject, operation.client, operation.at, calendar_of(book), sitting.session)
        save_point_results(study, [*closed_by(book, sitting), sitting], outcomes)
