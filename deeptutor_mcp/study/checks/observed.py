"""Stores how the learner did on knowledge points in chats. None of it sets DeepTutor's mastery.

The results come from checks (short tests), or from a "finish": the call to `finish_session` that ends a chat.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from deeptutor_mcp.study.check_model import Check
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.checks import answers_to
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import (
    RECORDS,
    record_by_key,
    records_of_session_day,
    results_in,
    save_record,
)
from deeptutor_mcp.study.model import PointKey, PointOutcome, SessionDay
from deeptutor_mcp.study.records import Observation, Record, Results
from deeptutor_mcp.study.session_days import covered_by_finish, current_session_day, which_are_new

_IN_WORDS = {
    "free": "right with no help",
    "with_help": "right with help",
    "partial": "partly right",
    "missed": "wrong",
    "unjudged": "not judged",
}


def observations_in(ledger: Transaction, subject_ids: Iterable[str]) -> dict[PointKey, list[Observation]]:
    """The subjects' results by point, oldest first, without unjudged answers and questions that were asked before."""
    found: dict[PointKey, list[Observation]] = defaultdict(list)
    for record, results in results_in(ledger, subject_ids):
        is_a_survey = results.is_a_survey
        for each in results.observations:
            if each.result != "unjudged" and not each.is_repeat:
                each.session_day_id = record.session_day_id
                each.is_an_answer = bool(results.check)
                each.is_from_a_survey = is_a_survey
                found[each.path, each.point].append(each)
    return {key: sorted(seen, key=lambda each: each.at) for key, seen in found.items()}


def save_check_results(context: StudyContext, check: Check) -> None:
    """Create, update or erase the record of the check's results, so that it matches the answers."""
    answered = [(check.question(answer.question_id), answer) for answer in answers_to(context.ledger, check)]
    record = record_by_key(context.ledger, check.id)
    if not answered:
        if record:
            RECORDS.erase(context.ledger, record)
        return
    observations = [
        Observation(
            path=question.path_id,
            point=question.point_id,
            result=answer.result,
            at=answer.at,
            session=check.session,
            is_assessed=answer.outcome.is_assessed,
            is_repeat=answer.outcome.is_repeat,
            judged_by=answer.outcome.graded_by,
        )
        for question, answer in answered
    ]
    record = record or Record(
        Results(**context.stamp, session=check.session, check=check.id, title=check.title, observations=[]),
        title=f"{check.title or f'{context.subject.name} check'}, {context.today}",
        summary="",
        text=f"Questions in this check: {len(check.questions)}. {check.client} wrote them and their keys.",
        session_day_id=current_session_day(context, is_practice=True).id,
    )
    changes = {"observations": observations, "questions": len(check.standing_questions)}
    record.data = record.data.model_copy(update=changes)
    record.summary = _in_words((question.point_name, answer.result) for question, answer in answered)
    save_record(context.ledger, record)


def save_point_results(context: StudyContext, finished: SessionDay, sent: Sequence[PointOutcome]) -> None:
    """Save the results that a finish reports, except those that a check or an earlier finish of the session saved."""
    logged: dict[PointKey, list[str]] = defaultdict(list)
    for session_day in covered_by_finish(context.ledger, finished):
        for _, results in records_of_session_day(context.ledger, session_day.id, Results):
            for seen in results.observations:
                logged[seen.path, seen.point].append(seen.result)
    are_new = which_are_new([(each.point, each.result) for each in sent], logged)
    new = [each for each, is_new in zip(sent, are_new, strict=True) if is_new]
    if not new:
        return
    observations = [
        Observation(
            path=each.point[0], point=each.point[1], result=each.result, at=context.now, session=finished.session
        )
        for each in new
    ]
    record = Record(
        Results(**context.stamp | {"day": finished.day}, session=finished.session, observations=observations),
        title=f"{context.subject.name} results, {finished.day}",
        summary=_in_words((each.name, each.result) for each in new),
        text=f"As {context.client} reported it. DeepTutor has not assessed this.",
        session_day_id=finished.id,
    )
    save_record(context.ledger, record)


def _in_words(results: Iterable[tuple[str, str]]) -> str:
    """A line for each point's name, such as "Limits: 2 right with no help, 1 wrong."."""
    by_point: dict[str, Counter[str]] = defaultdict(Counter)
    for name, result in results:
        by_point[name][result] += 1
    return "\n".join(
        f"{name}: {', '.join(f'{count} {_IN_WORDS[result]}' for result, count in counts.items())}."
        for name, counts in by_point.items()
    )
