"""Keeps what chats saw of knowledge points, in the subject's notebook. None of it sets mastery."""

from collections import Counter
from collections.abc import Iterable, Sequence

from deeptutor_mcp.study.cards.rules import not_yet_seen
from deeptutor_mcp.study.store.checks import Answer, Check
from deeptutor_mcp.study.store.entries import PointKey
from deeptutor_mcp.study.store.formats import Debrief, Observation, Results
from deeptutor_mcp.study.store.ids import is_derived
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.times import is_near

_IN_WORDS = {
    "free": "right with no help",
    "with_help": "right with help",
    "partial": "partly right",
    "missed": "wrong",
    "unjudged": "not judged",
}


def observations_in(studies: Iterable[Study]) -> dict[PointKey, list[Observation]]:
    """By point, those that count, oldest first."""
    found: dict[PointKey, list[Observation]] = {}
    for each in (each for study in studies for record in study.records(Results) for each in record.observations):
        if each.result != "unjudged" and not each.is_repeat:
            found.setdefault((each.path, each.point), []).append(each)
    return {key: sorted(seen, key=lambda each: each.at) for key, seen in found.items()}


def result_of(answer: Answer) -> str:
    verdict = answer.outcome.verdict if answer.outcome else "unjudged"
    return {"correct": "with_help" if answer.had_help else "free", "incorrect": "missed"}.get(verdict, verdict)


async def save_check_results(study: Study, check: Check, answers: Sequence[Answer]) -> None:
    graded = [(each, each.outcome) for each in answers if each.outcome]
    observations = [
        Observation(
            path=each.question.path_id,
            point=each.question.point_id,
            result=result_of(each),
            at=each.said.at,
            session=check.session,
            is_assessed=outcome.graded_by == "deeptutor",
            is_repeat=outcome.is_repeat,
        )
        for each, outcome in graded
    ]
    summary = _in_words((each.question.point_name, result_of(each)) for each, _ in graded)
    for saved in study.subject.saved:
        if isinstance(saved.data, Results) and saved.data.check == check.id:
            if saved.data.observations != observations:
                await study.change(saved, saved.data.model_copy(update={"observations": observations}), summary=summary)
            return
    about = {"session": check.session, "check": check.id, "title": check.title, "questions": len(check.questions)}
    await study.add(
        Results(**study.stamp, **about, observations=observations),
        title=f"{check.title or f'{study.subject.name} check'}, {study.today}",
        summary=summary,
        text=f"A check of {len(check.questions)} question(s). {check.client} wrote them and their keys.",
    )


async def save_point_results(study: Study, debrief: Debrief, sent: Sequence[tuple[PointKey, str, str]]) -> list[bool]:
    """Takes each point, its name and its result. Returns whether each was new: a finish may repeat a check's."""
    earlier = [
        each
        for record in study.records(Results)
        if record.write != study.write_id and _may_be_of(record, debrief)
        for each in record.observations
        if study.day_of(each.at) == debrief.day or is_near(each.at, debrief.at)
    ]
    is_new: dict[int, bool] = {}
    for key in dict.fromkeys(key for key, _, _ in sent):
        places = [place for place, each in enumerate(sent) if each[0] == key]
        seen = [each.result for each in earlier if (each.path, each.point) == key]
        is_new |= zip(places, not_yet_seen([sent[place][2] for place in places], seen), strict=True)
    new = [each for place, each in enumerate(sent) if is_new[place]]
    if new and not study.has_stored(Results):
        at = study.now.timestamp() if is_near(study.now.timestamp(), debrief.at) else debrief.at
        observations = [
            Observation(path=path, point=point, result=result, at=at, session=debrief.session)
            for (path, point), _, result in new
        ]
        await study.add(
            Results(**study.stamp | {"day": debrief.day}, session=debrief.session, observations=observations),
            title=f"{study.subject.name} results, {debrief.day}",
            summary=_in_words((name, result) for _, name, result in new),
            text=f"As {study.client} reported it. DeepTutor has not assessed this.",
        )
    return [is_new[place] for place in range(len(sent))]


def _may_be_of(record: Results, debrief: Debrief) -> bool:
    is_unsure = record.session is None or (record.check is not None and is_derived(debrief.session))
    return record.session == debrief.session or (is_unsure and record.client == debrief.client)


def _in_words(results: Iterable[tuple[str, str]]) -> str:
    by_point: dict[str, Counter[str]] = {}
    for name, result in results:
        by_point.setdefault(name, Counter())[result] += 1
    return "\n".join(
        f"{name}: {', '.join(f'{count} {_IN_WORDS[result]}' for result, count in counts.items())}."
        for name, counts in by_point.items()
    )
