"""What a model is told of a check. A key is shown only after its answer."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.study.check_model import Answer, Check, CheckQuestion
from deeptutor_mcp.study.checks.answering import TakenAnswers
from deeptutor_mcp.study.ledger.checks import answers_to, mistake_of
from deeptutor_mcp.study.ledger.database import Transaction

_TO_JUDGE = (
    "Compare each unjudged answer with correct_answer, and send its question_id with judged: correct or incorrect."
)
_VOIDED = (
    "{} no longer counts, here or in DeepTutor, and its mistake is gone. Ask it anew with start_check if that helps."
)
_CONCEPT = (
    "No quiz masters a concept point. Ask the learner to explain it in their own words (at least 40 letters, or 14 "
    "Chinese characters), in a question with no options, and send your verdict as judged."
)
_PENDING = "DeepTutor has yet to record some. Call again with only check_id to see how that went."


def question_view(question: CheckQuestion) -> dict[str, Any]:
    return {"id": question.id, "question": question.text, "options": question.options or None}


def answers_view(ledger: Transaction, check: Check, taken: TakenAnswers) -> dict[str, Any]:
    """The results of the call's answers. If it answered nothing, all is shown, so that another chat can carry on."""
    answers = answers_to(ledger, check)
    shown = [each for each in answers if not (taken.answered or taken.voided) or each.question_id in taken.answered]
    results = [_result(ledger, check, each, is_repeated=each.question_id in taken.repeated) for each in shown]
    answered = {each.question_id for each in answers}
    left = [each for each in check.standing_questions if each.id not in answered]
    reply: dict[str, Any] = {"check_id": check.id, "results": results, "remaining": [each.id for each in left]}
    notices = list(taken.refusals)
    voided = [each.id for each in check.questions if each.is_void]
    if voided:
        reply["voided"] = voided
    if not left:
        reply["score"] = _score(check, answers)
    elif not taken.answered:
        reply["questions"] = [question_view(each) for each in left]
    if taken.voided:
        notices.append(_VOIDED.format(", ".join(taken.voided)))
    if taken.repeated:
        notices.append("The first answer stands.")
    if any(each.outcome.verdict == "unjudged" for each in answers):
        notices.append(_TO_JUDGE)
    if any(each.outcome.is_pending for each in shown):
        reply["status"] = "queued"
        notices.append(_PENDING)
    if any(_needs_an_explanation(check, each) for each in shown):
        notices.append(_CONCEPT)
    return reply | ({"notice": " ".join(notices)} if notices else {})


def _result(ledger: Transaction, check: Check, answer: Answer, *, is_repeated: bool) -> dict[str, Any]:
    question = check.question(answer.question_id)
    outcome = answer.outcome
    unassessed = "not_counted" if outcome.is_repeat else "observed"
    result = {
        "question_id": question.id,
        "verdict": outcome.verdict,
        "answer": question.options.get(answer.text, answer.text),
        "correct_answer": question.correct_answer,
        "explanation": question.explanation or None,
        "point": question.point_name,
        **({"answer_label": answer.text or None, "correct_label": question.key} if question.options else {}),
        "graded_by": outcome.graded_by,
        "kept_as": "assessed" if outcome.is_assessed else unassessed,
    }
    mistake = mistake_of(ledger, answer)
    marks = {"with_help": answer.with_help, "mistake_id": mistake and mistake.id, "repeat": is_repeated}
    grading = outcome.model_dump(include={"why", "feedback", "before", "after"}, exclude_none=True)
    return result | {name: value for name, value in marks.items() if value} | grading


def _needs_an_explanation(check: Check, answer: Answer) -> bool:
    outcome = answer.outcome
    is_unmastered = outcome.is_assessed and outcome.after is not None and not outcome.after.assessed_mastered
    return check.question(answer.question_id).is_concept and outcome.verdict == "correct" and is_unmastered


def _score(check: Check, answers: Sequence[Answer]) -> dict[str, Any]:
    by_point: dict[tuple[str, str, str], list[Answer]] = {}
    for answer in answers:
        question = check.question(answer.question_id)
        by_point.setdefault((question.path_id, question.point_id, question.point_name), []).append(answer)
    points = []
    for (_, point_id, name), own in by_point.items():
        standing = own[-1].outcome.model_dump()["after"]
        points.append({"point": name, "knowledge_point_id": point_id} | _counts(own) | {"standing": standing})
    return _counts(answers) | {"points": points}


def _counts(answers: Sequence[Answer]) -> dict[str, int]:
    """An answer with help is not among the correct, and one that awaits judgement is not in the score."""
    results = Counter(each.result for each in answers)
    others = {name: results[name] for name in ("with_help", "partial", "unjudged") if results[name]}
    return {"correct": results["free"], "of": len(answers) - results["unjudged"]} | others
