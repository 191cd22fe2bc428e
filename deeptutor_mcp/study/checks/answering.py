"""Saves the answers to a check (a short test), with each verdict that can be given at once.

The "key" is a question's right answer. To "void" a question is to withdraw it. An "errand" is background work: here,
telling DeepTutor's grader of an answer or of a voided question. An answer is "pending" until that errand has run, and
"assessed" once DeepTutor has counted it towards the mastery of the question's knowledge point.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.check_model import Answer, Check, CheckQuestion, Outcome
from deeptutor_mcp.study.checks.observed import save_check_results
from deeptutor_mcp.study.checks.questions import is_right, label_in
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.inputs import NewAnswer, NewMistake
from deeptutor_mcp.study.ledger import checks
from deeptutor_mcp.study.ledger.changes import add_errand
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import delete_item, save_item
from deeptutor_mcp.study.mistakes import log_mistake
from deeptutor_mcp.study.model import Mistake
from deeptutor_mcp.text.spacing import trimmed

MAX_REFUSALS_LISTED = 5


@dataclass
class TakenAnswers:
    """What became of the answers of one call, by their questions' ids."""

    answered: list[str] = field(default_factory=list)
    # The answered questions that had an answer before this call.
    answered_before: set[str] = field(default_factory=set)
    voided: list[str] = field(default_factory=list)
    # The questions for which a corrected key was sent.
    rekeyed: list[str] = field(default_factory=list)
    # For each answer that was not taken, why not.
    refusals: list[str] = field(default_factory=list)


def required_check(ledger: Transaction, check_id: str) -> Check:
    check = checks.CHECKS.get(ledger, check_id)
    if check:
        return check
    known = ", ".join(each.id for each, _ in checks.unfinished_checks(ledger, 3))
    advice = (
        f"The latest checks that have unanswered questions are: {known}." if known else "Begin one with start_check."
    )
    raise ToolError(Code.NOT_FOUND, f"There is no check {shown(check_id)}. {advice}", "check_id")


def take_answers(context: StudyContext, check: Check, sent: Sequence[NewAnswer]) -> TakenAnswers:
    """Save the answers. A question keeps its first answer.

    One bad answer does not stop the others. This raises only if all that was sent is refused.
    """
    taken = TakenAnswers()
    for each in sent:
        try:
            _take_answer(context, check, each, taken)
        except ToolError as error:
            taken.refusals.append(error.message)
    del taken.refusals[MAX_REFUSALS_LISTED:]
    was_any_taken = taken.answered or taken.voided or taken.rekeyed
    if taken.refusals and not was_any_taken:
        raise invalid("answers", " ".join(taken.refusals))
    newly_judged = set(taken.answered) - taken.answered_before
    if newly_judged or taken.voided:
        save_check_results(context, check)
    return taken


def save_answer(context: StudyContext, check: Check, answer: Answer) -> None:
    """Store an answer whose outcome has changed. A wrong answer is also logged as a mistake on its knowledge point."""
    if answer.outcome.verdict == "incorrect" and answer.mistake is None:
        question = check.question(answer.question_id)
        sent = NewMistake(
            question=question.text,
            learner_answer=question.options.get(answer.text, answer.text),
            correct_answer=question.correct_answer,
            explanation=question.explanation or None,
            hints_used=1 if answer.with_help else None,
        )
        mistake = log_mistake(context, sent).mistake
        answer.mistake = mistake.id
        if not mistake.point_id:
            linked = replace(mistake, options=question.options, path_id=question.path_id, point_id=question.point_id)
            save_item(context.ledger, linked)
    checks.ANSWERS.save(context.ledger, answer)


def provisional_outcome(question: CheckQuestion, text: str, judged: str | None, *, is_repeat: bool) -> Outcome:
    """The outcome that an answer has until DeepTutor's grader is asked.

    The key decides if it can, or else `judged`, the client's verdict. With neither, the answer is unjudged.
    """
    outcome = Outcome(verdict="unjudged", graded_by=None, is_pending=True, is_repeat=is_repeat)
    is_correct = is_right(question, text)
    if is_correct is not None:
        outcome.graded_by = "key"
        outcome.verdict = "correct" if is_correct else "incorrect"
    elif judged:
        outcome.graded_by = "client"
        outcome.verdict = "correct" if judged == "correct" else "incorrect"
    return outcome


def _take_answer(context: StudyContext, check: Check, sent: NewAnswer, taken: TakenAnswers) -> None:
    """Save one answer, verdict, key or voiding, and list it in `taken`. A bad one raises, and saves nothing."""
    question_id = f"q{sent.question_id.lower().removeprefix('q')}"
    if all(each.id != question_id for each in check.questions):
        message = f"There is no question {shown(sent.question_id)}; the ids are q1 to q{len(check.questions)}."
        raise invalid("answers", message)
    question = check.question(question_id)
    answer = checks.answer_to(context.ledger, check, question_id)
    if sent.void:
        _void_question(context, check, question, answer)
        taken.voided.append(question_id)
        return
    if question.is_void:
        raise invalid("answers", f"{question_id} was voided, so it takes no answer. Ask it again with start_check.")
    key = _key_in(sent.key, question) if sent.key else question.key
    is_only_a_key = bool(sent.key) and sent.answer is None
    if answer is None and not is_only_a_key:
        answer = _new_answer(context, check, question, sent)
    has_a_new_key = key != question.key
    if has_a_new_key:
        _replace_key(context, check, question, key, answer)
    if sent.key:
        taken.rekeyed.append(question_id)
    if answer is None:
        return
    # An answer gets its id when it is first stored.
    is_new = not answer.id
    has_a_late_verdict = answer.outcome.verdict == "unjudged" and sent.judged
    if is_new or has_a_new_key or has_a_late_verdict:
        _judge(context, check, answer, sent)
        taken.answered_before.discard(question_id)
    elif question_id not in taken.answered:
        taken.answered_before.add(question_id)
    taken.answered.append(question_id)


def _judge(context: StudyContext, check: Check, answer: Answer, sent: NewAnswer) -> None:
    """Give the answer the verdict of its key or of the client, if either has one, and have DeepTutor record it."""
    was_assessed = answer.outcome.is_assessed
    # The client may report help only later, when it sends the verdict.
    answer.with_help |= sent.with_help
    question = check.question(answer.question_id)
    answer.outcome = provisional_outcome(question, answer.text, sent.judged, is_repeat=answer.is_repeat)
    answer.outcome.is_assessed = was_assessed
    if answer.outcome.verdict != "incorrect":
        _delete_mistake(context, answer)
    save_answer(context, check, answer)
    add_errand(context.ledger, "grade", answer.id, check.id)


def _key_in(sent_key: str, question: CheckQuestion) -> str:
    """A corrected key as it is stored. For a choice, that is the label of the option that it names."""
    key = label_in(trimmed(sent_key), question.options) if question.options else trimmed(sent_key)
    if key is None:
        raise invalid(
            "answers",
            f"The key of {question.id} was not changed: {shown(sent_key)} is none of its options "
            f"{', '.join(question.options)}. If no option is right, send void instead.",
        )
    return key


def _replace_key(context: StudyContext, check: Check, question: CheckQuestion, key: str, answer: Answer | None) -> None:
    """Store the new key, in the answer's mistake too. Clear the old key's explanation and accepted answers."""
    question.key = key
    question.accepted = []
    question.explanation = ""
    checks.CHECKS.save(context.ledger, check)
    mistake = checks.mistake_of(context.ledger, answer) if answer else None
    if isinstance(mistake, Mistake):
        save_item(context.ledger, replace(mistake, back=question.correct_answer, explanation=""))


def _delete_mistake(context: StudyContext, answer: Answer) -> None:
    mistake = checks.mistake_of(context.ledger, answer)
    if mistake:
        delete_item(context.ledger, mistake, context.now)
    answer.mistake = None


def _new_answer(context: StudyContext, check: Check, question: CheckQuestion, sent: NewAnswer) -> Answer:
    """The learner's first answer, not judged yet. For a choice, its text is the label of the option that it names."""
    if sent.answer is None:
        raise invalid("answers", f"{question.id} has no answer yet. Send what the learner said as answer.")
    said = trimmed(sent.answer)
    text = label_in(said, question.options) if question.options and said else said
    if text is None:
        raise invalid(
            "answers",
            f"{question.id} is still open: {shown(sent.answer)} is none of the options {', '.join(question.options)}. "
            "Ask the learner which they mean, and send its label.",
        )
    is_repeat = checks.first_answered_at(context.ledger, question.fingerprint) is not None
    outcome = Outcome(verdict="unjudged", graded_by=None)
    return Answer(check.id, question.id, question.fingerprint, is_repeat, text, sent.with_help, context.now, outcome)


def _void_question(context: StudyContext, check: Check, question: CheckQuestion, answer: Answer | None) -> None:
    """Take the question out of its check, with its answer, its mistake and its attempt in DeepTutor."""
    question.is_void = True
    checks.CHECKS.save(context.ledger, check)
    if answer is None:
        return
    checks.ANSWERS.erase(context.ledger, answer)
    _delete_mistake(context, answer)
    if answer.outcome.is_assessed or answer.outcome.is_pending:
        details = {"question": question.id, "was_assessed": answer.outcome.is_assessed}
        add_errand(context.ledger, "void", f"{check.id} {question.id}", check.id, **details)
