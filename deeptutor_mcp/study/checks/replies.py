"""What a model is told of a check. A key is shown only after its answer."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.study.checks.observed import result_of
from deeptutor_mcp.study.checks.questions import is_right
from deeptutor_mcp.study.store.checks import Answer, Check, Question

_TO_JUDGE = (
    "Compare each unjudged answer with correct_answer, and send it again with judged set to correct or incorrect."
)
_CONCEPT = (
    "No quiz masters a concept point. Ask the learner to explain it in their own words, in a question with no options."
)
_BARRED = "This account is barred from notebooks, so only DeepTutor's grades and the mistakes are kept."


def question_view(question: Question) -> dict[str, Any]:
    return {"id": question.id, "question": question.text, "options": question.options or None}


def answers_view(check: Check, answers: Sequence[Answer], taken: dict[str, Any], *, is_barred: bool) -> dict[str, Any]:
    """`taken` is what `take_answers` gave. If nothing was asked, all is shown, so that another chat can carry on."""
    shown = [each for each in answers if not taken["asked"] or each.question.id in taken["asked"]]
    results = [_result(each) | ({"repeat": True} if each.question.id in taken["had_one"] else {}) for each in shown]
    answered = {each.question.id for each in answers}
    left = [each for each in check.questions if each.id not in answered]
    reply: dict[str, Any] = {"check_id": check.id, "results": results, "remaining": [each.id for each in left]}
    if not left:
        reply["score"] = _score(answers)
    elif not taken["asked"]:
        reply["questions"] = [question_view(each) for each in left]
    notices = [
        *taken["not_taken"][:5],
        any("repeat" in each for each in results) and "The first answer stands.",
        any(each.outcome and each.outcome.verdict == "unjudged" for each in answers) and _TO_JUDGE,
        any(map(_needs_an_explanation, shown)) and _CONCEPT,
        is_barred and _BARRED,
    ]
    return reply | ({"notice": notice} if (notice := " ".join(str(each) for each in notices if each)) else {})


def provisional_view(check: Check, answers: Sequence[Answer], taken: dict[str, Any]) -> dict[str, Any]:
    """For when DeepTutor is down or slow: the verdicts that the key alone gives."""
    verdicts = {True: "correct", False: "incorrect", None: "pending"}
    results = [
        _with_key(each, each.outcome.verdict if each.outcome else verdicts[is_right(each.question, each.said.text)])
        for each in answers
        if each.question.id in taken["asked"]
    ]
    advice = "The answers are kept, and DeepTutor will grade them. Call again with only check_id to see how that went."
    return {"check_id": check.id, "results": results, "notice": " ".join([advice, *taken["not_taken"][:5]])}


def _with_key(answer: Answer, verdict: str) -> dict[str, Any]:
    question = answer.question
    return {
        "question_id": question.id,
        "verdict": verdict,
        "answer": question.options.get(answer.said.text, answer.said.text),
        "correct_answer": question.correct_answer,
        "explanation": question.explanation or None,
        "point": question.point_name,
    } | ({"answer_label": answer.said.text or None, "correct_label": question.key} if question.options else {})


def _result(answer: Answer) -> dict[str, Any]:
    if (outcome := answer.outcome) is None:
        return _with_key(answer, "pending")
    details = outcome.model_dump(include={"why", "feedback", "before", "after", "mistake_id"}, exclude_none=True)
    kept_as = "assessed" if outcome.graded_by == "deeptutor" else "not_counted" if outcome.is_repeat else "observed"
    helped = {"with_help": True} if answer.had_help else {}
    return _with_key(answer, outcome.verdict) | {"graded_by": outcome.graded_by, "kept_as": kept_as} | helped | details


def _needs_an_explanation(answer: Answer) -> bool:
    outcome = answer.outcome
    is_graded = outcome and outcome.graded_by == "deeptutor" and outcome.verdict == "correct"
    return bool(
        answer.question.is_concept and outcome and is_graded and outcome.after and not outcome.after.assessed_mastered
    )


def _score(answers: Sequence[Answer]) -> dict[str, Any]:
    by_point: dict[tuple[str, str], list[Answer]] = {}
    for each in answers:
        by_point.setdefault((each.question.path_id, each.question.point_id), []).append(each)
    points = [
        {"point": own[0].question.point_name, "knowledge_point_id": point_id}
        | _counts(own)
        | {"standing": last.after.model_dump() if (last := own[-1].outcome) and last.after else None}
        for (_, point_id), own in by_point.items()
    ]
    return _counts(answers) | {"points": points}


def _counts(answers: Sequence[Answer]) -> dict[str, int]:
    """An answer with help is not among the correct."""
    results = Counter(map(result_of, answers))
    others = {name: results[name] for name in ("with_help", "partial", "unjudged") if results[name]}
    return {"correct": results["free"], "of": len(answers)} | others
