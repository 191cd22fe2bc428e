"""Takes a check's answers, and files what is decided at once. DeepTutor's grader hears of each afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.check_model import Answer, Check, CheckQuestion, Outcome
from deeptutor_mcp.study.checks.observed import save_check_results
from deeptutor_mcp.study.checks.questions import is_right, label_in
from deeptutor_mcp.study.checks.voiding import void_question
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.inputs import NewAnswer, NewMistake
from deeptutor_mcp.study.ledger.changes import add_errand
from deeptutor_mcp.study.ledger.checks import ANSWERS, answers_to, check_by_id, unfinished_checks, was_answered
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.mistakes.saving import log_mistake
from deeptutor_mcp.text.spacing import trimmed


@dataclass
class TakenAnswers:
    """What became of the answers of one call."""

    # The ids of the questions that it answered, and of those among them that had an answer before.
    asked: list[str] = field(default_factory=list)
    repeated: set[str] = field(default_factory=set)
    voided: list[str] = field(default_factory=list)
    # Why an answer was not taken.
    refusals: list[str] = field(default_factory=list)


def required_check(ledger: Transaction, check_id: str) -> Check:
    if check := check_by_id(ledger, check_id):
        return check
    known = ", ".join(each.id for each, _ in unfinished_checks(ledger, 3))
    advice = f"The latest with questions left: {known}." if known else "Begin one with start_check."
    raise ToolError(Code.NOT_FOUND, f"There is no check {shown(check_id)}. {advice}", "check_id")


def take_answers(context: StudyContext, check: Check, sent: Sequence[NewAnswer], taken: TakenAnswers) -> None:
    """The first answer and the first verdict stand. One that is unclear costs only itself."""
    questions = {each.id: each for each in check.questions}
    answers = {each.question_id: each for each in answers_to(context.ledger, check)}
    changed: list[Answer] = []
    for each in sent:
        question = questions.get(f"q{each.question_id.lower().removeprefix('q')}")
        if question is None:
            taken.refusals.append(
                f"There is no question {shown(each.question_id)}; the ids are q1 to q{len(questions)}."
            )
            continue
        answer = answers.get(question.id)
        if each.void:
            void_question(context, check, question, answers.pop(question.id, None))
            changed = [other for other in changed if other is not answer]
            taken.voided.append(question.id)
            continue
        if question.is_void or (answer is None and each.answer is None):
            why = (
                "was voided. Ask it anew with start_check"
                if question.is_void
                else "has no answer yet. Send the learner's"
            )
            taken.refusals.append(f"{question.id} {why}.")
            continue
        if answer and answer.outcome.verdict == "unjudged" and each.judged:
            # Help that is owned up to only with the verdict counts too.
            answer.with_help |= each.with_help
            answer.outcome = first_outcome(question, answer.text, each.judged, is_repeat=answer.is_repeat)
            changed.append(answer)
        elif answer:
            taken.repeated |= {question.id} - set(taken.asked)
        elif (text := _as_answer_to(question, each.answer or "")) is None:
            taken.refusals.append(
                f"{question.id} is still open: {shown(each.answer)} is none of the options "
                f"{', '.join(question.options)}. Ask the learner which they mean, and send its label."
            )
            continue
        else:
            answers[question.id] = _first_answer(context, check, question, text, each)
            changed.append(answers[question.id])
        taken.asked.append(question.id)
    if taken.refusals and not (taken.asked or taken.voided):
        raise invalid("answers", " ".join(taken.refusals[:5]))
    for answer in changed:
        add_errand(context.ledger, "grade", answer.id, check.id)
    file_answers(context, check, changed)
    if taken.voided and not changed:
        save_check_results(context, check, answers_to(context.ledger, check))


def file_answers(context: StudyContext, check: Check, changed: Sequence[Answer]) -> None:
    """Store answers whose outcome has changed. A wrong one becomes a mistake, linked to its point."""
    for answer in changed:
        if answer.outcome.verdict == "incorrect" and answer.mistake is None:
            answer.mistake = _save_mistake(context, check.question(answer.question_id), answer)
        ANSWERS.save(context.ledger, answer)
    if changed:
        save_check_results(context, check, answers_to(context.ledger, check))


def _as_answer_to(question: CheckQuestion, said: str) -> str | None:
    """For a choice, the label of the option that it names, or None if it names none."""
    text = trimmed(said)
    return label_in(text, question.options) if question.options and text else text


def _first_answer(context: StudyContext, check: Check, question: CheckQuestion, text: str, sent: NewAnswer) -> Answer:
    is_repeat = was_answered(context.ledger, question.fingerprint)
    outcome = first_outcome(question, text, sent.judged, is_repeat=is_repeat)
    answer = Answer(check.id, question.id, question.fingerprint, is_repeat, text, sent.with_help, context.now, outcome)
    return ANSWERS.save(context.ledger, answer)


def first_outcome(question: CheckQuestion, text: str, judged: str | None, *, is_repeat: bool) -> Outcome:
    """The key decides what it can, and the client's verdict the rest. What is left goes to DeepTutor's model."""
    outcome = Outcome(verdict="unjudged", graded_by=None, is_pending=True, is_repeat=is_repeat)
    if (by_key := is_right(question, text)) is not None:
        outcome.verdict, outcome.graded_by = "correct" if by_key else "incorrect", "key"
    elif judged:
        outcome.verdict, outcome.graded_by = "correct" if judged == "correct" else "incorrect", "client"
    return outcome


def _save_mistake(context: StudyContext, question: CheckQuestion, answer: Answer) -> str:
    mistake = NewMistake(
        question=question.text,
        learner_answer=question.options.get(answer.text, answer.text),
        correct_answer=question.correct_answer,
        explanation=question.explanation or None,
        hints_used=1 if answer.with_help else None,
    )
    return log_mistake(context, mistake, (question.path_id, question.point_id), question.options)[0].id
