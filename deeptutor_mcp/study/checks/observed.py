"""Keeps what chats saw of knowledge points. None of it sets DeepTutor's mastery."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from deeptutor_mcp.study.check_model import Answer, Check
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.records import RECORDS, erase_record, record_by_key, records_of_session_day, save_record
from deeptutor_mcp.study.ledger.table import AMONG, as_list
from deeptutor_mcp.study.model import PointKey, PointOutcome, SessionDay
from deeptutor_mcp.study.records import Observation, Record, Results
from deeptutor_mcp.study.repeats import which_are_new
from deeptutor_mcp.study.session_days import current_session_day

_IN_WORDS = {
    "free": "right with no help",
    "with_help": "right with help",
    "partial": "partly right",
    "missed": "wrong",
    "unjudged": "not judged",
}


def observations_in(ledger: Transaction, subject_ids: Iterable[str]) -> dict[PointKey, list[Observation]]:
    """By point, those that count, oldest first."""
    found: dict[PointKey, list[Observation]] = {}
    for record in RECORDS.each(ledger, f"subject_id IN {AMONG} AND kind = 'results'", among=as_list(subject_ids)):
        for each in record.data.observations if isinstance(record.data, Results) else ():
            if each.result != "unjudged" and not each.is_repeat:
                each.session_day_id, each.is_an_answer = (
                    record.session_day_id,
                    bool(getattr(record.data, "check", None)),
                )
                found.setdefault((each.path, each.point), []).append(each)
    return {key: sorted(seen, key=lambda each: each.at) for key, seen in found.items()}


def save_check_results(context: StudyContext, check: Check, answers: Sequence[Answer]) -> None:
    """A check has one record, which is changed in place as its answers come."""
    questions = [check.question(each.question_id) for each in answers]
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
        for question, answer in zip(questions, answers, strict=True)
    ]
    summary = _in_words(
        (question.point_name, answer.result) for question, answer in zip(questions, answers, strict=True)
    )
    size, record = len(check.standing_questions), record_by_key(context.ledger, check.id)
    if not observations:
        if record:
            erase_record(context.ledger, record)
        return
    if record:
        record.data = record.data.model_copy(update={"observations": observations, "questions": size})
        record.summary = summary
        save_record(context.ledger, record)
        return
    about = {"session": check.session, "check": check.id, "title": check.title, "questions": size}
    record = Record(
        Results(**context.stamp, **about, observations=observations),
        title=f"{check.title or f'{context.subject.name} check'}, {context.today}",
        summary=summary,
        text=f"A check of {len(check.questions)} question(s). {check.client} wrote them and their keys.",
        session_day_id=current_session_day(context, is_practice=True).id,
    )
    save_record(context.ledger, record)


def save_point_results(
    context: StudyContext, session_days: Sequence[SessionDay], sent: Sequence[PointOutcome]
) -> list[dict[str, Any]]:
    """Save a finish's results under the last of `session_days`, without what their checks said. Return receipts."""
    records = [data for each in session_days for _, data in records_of_session_day(context.ledger, each.id, Results)]
    earlier = [each for record in records for each in record.observations]
    is_new: dict[int, bool] = {}
    for point in dict.fromkeys(each.point for each in sent):
        places = [place for place, each in enumerate(sent) if each.point == point]
        seen = [each.result for each in earlier if (each.path, each.point) == point]
        is_new |= zip(places, which_are_new([sent[place].result for place in places], seen), strict=True)
    if new := [each for place, each in enumerate(sent) if is_new[place]]:
        _add_results(context, session_days[-1], new)
    return [
        {"point": each.name, "path_id": each.point[0], "knowledge_point_id": each.point[1], "counted": is_new[place]}
        | ({} if is_new[place] else {"why": "This session's checks or an earlier finish have it already."})
        for place, each in enumerate(sent)
    ]


def _add_results(context: StudyContext, session_day: SessionDay, outcomes: Sequence[PointOutcome]) -> None:
    observations = [
        Observation(
            path=each.point[0], point=each.point[1], result=each.result, at=context.now, session=session_day.session
        )
        for each in outcomes
    ]
    record = Record(
        Results(**context.stamp | {"day": session_day.day}, session=session_day.session, observations=observations),
        title=f"{context.subject.name} results, {session_day.day}",
        summary=_in_words((each.name, each.result) for each in outcomes),
        text=f"As {context.client} reported it. DeepTutor has not assessed this.",
        session_day_id=session_day.id,
    )
    save_record(context.ledger, record)


def _in_words(results: Iterable[tuple[str, str]]) -> str:
    by_point: dict[str, Counter[str]] = {}
    for name, result in results:
        by_point.setdefault(name, Counter())[result] += 1
    return "\n".join(
        f"{name}: {', '.join(f'{count} {_IN_WORDS[result]}' for result, count in counts.items())}."
        for name, counts in by_point.items()
    )
