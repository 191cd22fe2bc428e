"""Begins a check, and places its answers under its subject."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.checks.answering import required_check, take_answers
from deeptutor_mcp.study.checks.points import PointFinder
from deeptutor_mcp.study.checks.questions import prepared
from deeptutor_mcp.study.checks.replies import provisional_view, question_view
from deeptutor_mcp.study.inputs import MAX_SUBJECT_CHARS, NewQuestion
from deeptutor_mcp.study.sessions.current_subject import about_subject, open_study, study_at, study_of
from deeptutor_mcp.study.sessions.placing import Place, change_session
from deeptutor_mcp.study.store import checks
from deeptutor_mcp.study.store.checks import Check, Question
from deeptutor_mcp.study.store.courses import linked_among, linked_to
from deeptutor_mcp.study.store.grading import Grading
from deeptutor_mcp.study.store.paths import MasteryPath
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.study.store.subject_index import SubjectIndex

# For word on whether DeepTutor will grade. The worker goes on starting after that.
LOOK_SECONDS = 8
MAX_SUBJECTS = 20


async def begin_check(
    call: Call, sent: Sequence[NewQuestion], title: str | None, name: str | None, session_id: str | None
) -> dict[str, Any]:
    index, study, place = await open_study(call, name, session_id)
    finder, questions, paths = PointFinder(study), [], {}
    for number, each in enumerate(sent):
        path, point = await finder.find(each.point, f"questions[{number}].point")
        paths[path.id] = path
        questions.append(prepared(each, number, path.id, point))
    if not name and not (place.session and place.was_settled):
        study = await _subject_of(call, index, study, next(iter(paths.values())))
    check = Check(
        id=f"check-{secrets.token_hex(6)}",
        client=call.caller.name,
        title=title,
        subject=study.subject.name,
        subject_id=study.subject.id,
        session=session_id or place.session,
        questions=questions,
    )
    warnings = [*await _on_repeats(call, questions), *await _on_grading(call, questions)]
    await checks.save_check(call, check)
    await change_session(call, place, subject=check.subject, subject_id=check.subject_id, is_settled=True)
    reply = (
        {"check_id": check.id, "title": title}
        | about_subject(study, place)
        | {"paths": [each.name for each in paths.values()]}
    )
    if notice := " ".join(filter(None, (place.doubt, *warnings))):
        reply["notice"] = notice
    return reply | {"questions": [question_view(each) for each in questions]}


async def place_answers(call: Call, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Keep answers as they arrive. They go to their check's subject, whichever chat sends them."""
    check = await required_check(call, arguments["check_id"])
    taken = await take_answers(call, check, arguments["answers"] or ())
    meanwhile = provisional_view(check, await checks.answers_to(call, check), taken)
    return asdict(Place(check.subject, check.subject_id)) | {"taken": taken, "if_queued": meanwhile}


async def _subject_of(call: Call, index: SubjectIndex, latest: Study, path: MasteryPath) -> Study:
    """With no subject named, one that is linked to the path. A new one with the path's name is."""
    linked = await linked_to(latest)
    if path.id in linked.path_ids:
        return latest
    subjects = await together(*(index.subject(None, each) for each in list(index.names)[:MAX_SUBJECTS]))
    for study in (study_of(call, each) for each in subjects if each):
        if path.id in linked_among(study, linked.courses, linked.path_names).path_ids:
            return study
    return await study_at(call, index, Place(path.name[:MAX_SUBJECT_CHARS].strip()))


async def _on_repeats(call: Call, questions: Sequence[Question]) -> list[str]:
    seen, repeats = await checks.answered_before(call, questions), []
    for each in questions:
        if each.fingerprint in seen:
            repeats.append(each.id)
        seen.add(each.fingerprint)
    words = f"{', '.join(repeats)} will not count: a question's text counts once for a point, whatever its options."
    return [words] if repeats else []


async def _on_grading(call: Call, questions: Sequence[Question]) -> list[str]:
    """Said now, while the questions can still be changed."""
    grading, warnings = Grading(call), []
    with suppress(TimeoutError):
        async with asyncio.timeout(min(LOOK_SECONDS, call.seconds_left)):
            for path_id in dict.fromkeys(each.path_id for each in questions):
                own = [each for each in questions if each.path_id == path_id]
                concepts = [each.id for each in own if each.is_concept]
                short = [each.id for each in own if not (each.is_concept or each.options)]
                why, no_model = await grading.obstacles(path_id, needs_model=bool(concepts or short))
                if why:
                    warnings.append(f"{why} As things stand, results are kept as observed and earn no mastery.")
                if no_model and concepts:
                    warnings.append(
                        f"{', '.join(concepts)} can only be observed, as {no_model}: without one, only points of the "
                        "type memory or procedure earn mastery."
                    )
                if no_model and short:
                    warnings.append(f"In {', '.join(short)} only an exact answer can earn mastery, as {no_model}.")
    return list(dict.fromkeys(warnings))
