"""Takes a check's answers, grades them and files the results. Every step can be repeated."""

import time
from collections.abc import Sequence
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.checks.observed import save_check_results
from deeptutor_mcp.study.checks.questions import is_right, label_in
from deeptutor_mcp.study.inputs import NewAnswer, NewMistake
from deeptutor_mcp.study.mistakes.saving import MistakeSaver
from deeptutor_mcp.study.store import checks
from deeptutor_mcp.study.store.checks import Answer, Check, Outcome, Question, Said, Standing
from deeptutor_mcp.study.store.grading import WHY, Graded, Grading
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.text.spacing import trimmed


async def required_check(call: Call, check_id: str) -> Check:
    if check := await checks.find_check(call, check_id):
        return check
    known = ", ".join(each.id for each, _ in await checks.unfinished_checks(call, 3))
    advice = f"The latest with questions left: {known}." if known else "Begin one with start_check."
    raise ToolError(Code.NOT_FOUND, f"There is no check {shown(check_id)}. {advice}", "check_id")


async def take_answers(call: Call, check: Check, sent: Sequence[NewAnswer]) -> dict[str, Any]:
    """Keep the first answers as they arrive, whether or not DeepTutor is up. One that is unclear costs only itself."""
    questions, now = {each.id: each for each in check.questions}, time.time()
    answered = {each.question.id: each.outcome for each in await checks.answers_to(call, check)}
    decided = {name for name, outcome in answered.items() if outcome and outcome.verdict != "unjudged"}
    taken: list[tuple[Question, Said, str | None]] = []
    not_taken = []
    for each in sent:
        question = questions.get(f"q{each.question_id.lower().removeprefix('q')}")
        text = trimmed(each.answer)
        if question is None:
            not_taken.append(f"There is no question {shown(each.question_id)}; the ids are q1 to q{len(questions)}.")
            continue
        label = label_in(text, question.options) if question.options and text else text
        if label is None and question.id not in answered:
            not_taken.append(
                f"{question.id} is still open: {shown(text)} is none of the options {', '.join(question.options)}. "
                "Ask the learner which they mean, and send its label."
            )
        else:
            # Help that is owned up to only with the verdict counts too.
            judged = "with_help" if each.judged == "correct" and each.with_help else each.judged
            said = Said(text=label or "", with_help=each.with_help, at=now)
            taken.append((question, said, None if question.id in decided else judged))
    if not_taken and not taken:
        raise invalid("answers", " ".join(not_taken[:5]))
    had_one = await checks.keep_first(call, check, taken)
    repeats = {question.id for question, _, judged in taken if question.id in had_one & answered.keys() and not judged}
    asked = list(dict.fromkeys(question.id for question, _, _ in taken))
    return {"asked": asked, "had_one": sorted(repeats), "not_taken": not_taken}


async def settle(call: Call, study: Study, check: Check) -> list[Answer]:
    """Grade and file whatever is waiting. Returns all of the check's answers."""
    answers, grading = await checks.answers_to(call, check), Grading(call)
    standings: dict[tuple[str, str], Standing | None] = {}
    for answer in answers:
        if answer.outcome is None or (answer.outcome.verdict == "unjudged" and answer.judged):
            key = (answer.question.path_id, answer.question.point_id)
            before = standings[key] if key in standings else await grading.standing(answer.question)
            answer.outcome = await _outcome(grading, check, answer, before)
            is_assessed = answer.outcome.graded_by == "deeptutor"
            standings[key] = answer.outcome.after = await grading.standing(answer.question) if is_assessed else before
            await checks.save_outcomes(call, check, [answer])
    if unfiled := [(each, each.outcome) for each in answers if each.outcome and not each.outcome.is_filed]:
        await study.ensure_notebook()
        saver = MistakeSaver(study, check.session)
        for answer, outcome in unfiled:
            if outcome.verdict == "incorrect":
                outcome.mistake_id = await _save_mistake(saver, answer, is_linked=outcome.before is not None)
            outcome.is_filed = True
        if not study.subject.barred:
            await save_check_results(study, check, answers)
        await checks.save_outcomes(call, check, [answer for answer, _ in unfiled])
    return answers


async def _outcome(grading: Grading, check: Check, answer: Answer, before: Standing | None) -> Outcome:
    by_key = is_right(answer.question, answer.said.text)
    if answer.is_repeat or before is None:
        graded = Graded(why=WHY["repeat" if answer.is_repeat else "no_point"])
    else:
        graded = await _by_deeptutor(grading, check, answer, by_key)
    common: dict[str, Any] = {"before": before, "why": graded.why, "is_repeat": graded.why == WHY["repeat"]}
    if graded.verdict:
        feedback = graded.feedback if by_key is None or answer.question.is_concept else None
        return Outcome(verdict=graded.verdict, graded_by="deeptutor", feedback=feedback or None, **common)
    if by_key is not None:
        return Outcome(verdict="correct" if by_key else "incorrect", graded_by="key", **common)
    if answer.judged:
        return Outcome(verdict="incorrect" if answer.judged == "incorrect" else "correct", graded_by="client", **common)
    return Outcome(verdict="unjudged", graded_by=None, **common)


async def _by_deeptutor(grading: Grading, check: Check, answer: Answer, by_key: bool | None) -> Graded:
    if answer.outcome:
        graded = Graded(why=answer.outcome.why)
    elif by_key is None and answer.said.text.casefold() == answer.question.key.casefold():
        graded = Graded(why=WHY["case"])
    else:
        graded = await grading.grade(check, answer, by_key)
    if graded.verdict is None and by_key is None and answer.judged == "incorrect":
        # If only exact answers reached DeepTutor, three of them among twenty wrong ones would master a point.
        return await grading.grade(check, answer, False)
    return graded


async def _save_mistake(saver: MistakeSaver, answer: Answer, *, is_linked: bool) -> str:
    question = answer.question
    mistake = NewMistake(
        question=question.text,
        learner_answer=question.options.get(answer.said.text, answer.said.text),
        correct_answer=question.correct_answer,
        explanation=question.explanation or None,
        hints_used=1 if answer.had_help else None,
    )
    point = (question.path_id, question.point_id) if is_linked else None
    return str((await saver.save(mistake, point, question.options))["entry_id"])
