"""Opens the subject that a study tool is called for."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.sessions.placing import Place, change_session, place_call
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Entry, StudyEntry
from deeptutor_mcp.study.store.ids import subject_id_of, subject_in
from deeptutor_mcp.study.store.subject import FOREIGN_WRITE, LAST_WRITE, Study, Subject
from deeptutor_mcp.study.store.subject_index import SubjectIndex


async def load_index(call: Call) -> SubjectIndex:
    remembered = call.backend.remembered(call.scope)
    write_id, subject_id = await call.backend.sessions.latest_write(call.scope) or ("", None)
    # Use before a card is due leaves no trace that DeepTutor could be asked for cheaply.
    if write_id != remembered.get(LAST_WRITE):
        remembered[LAST_WRITE] = remembered[FOREIGN_WRITE] = write_id
    return await SubjectIndex.load(call.api, remembered, subject_id)


async def open_study(call: Call, name: str | None, session_id: str | None = None) -> tuple[SubjectIndex, Study, Place]:
    """The subject for a read, with what was queued for it delivered if DeepTutor is back."""
    place = await place_call(call, name, session_id)
    await call.backend.courier.catch_up(call.scope)
    index = await load_index(call)
    return index, await study_at(call, index, place), place


async def study_at(call: Call, index: SubjectIndex, place: Place) -> Study:
    # The id comes first, because it holds through a renaming.
    subject = await index.subject(None, place.subject_id) if place.subject_id else None
    if subject is None and (place.subject or not place.subject_id):
        subject = await index.subject(place.subject)
    elif subject is None:
        # It may have been merged into another, which then has its name as an alias.
        merged = [alias for alias in index.aliases if subject_id_of(alias) == place.subject_id]
        subject = await index.subject(merged[0]) if merged else None
    if subject is None:
        raise invalid("subject", "Nothing is stored for this session's subject yet. Call again with subject.")
    return study_of(call, subject)


def other_subjects(index: SubjectIndex, study: Study) -> list[str]:
    return [name for subject_id, name in index.names.items() if subject_id != study.subject.id]


def place_of(call: Call) -> Place:
    """Where a journaled write was placed when it arrived."""
    assert call.write
    return Place(**{name: value for name, value in call.write.context.items() if name in vars(Place())})


def about_subject(study: Study, place: Place) -> dict[str, Any]:
    """How each reply begins: which subject was taken, and whether another may have been meant."""
    return {"subject": study.subject.name} | ({"notice": place.doubt} if place.doubt else {})


@asynccontextmanager
async def writing(call: Call, name: str | None, session_id: str | None = None) -> AsyncIterator[Study]:
    """The subject of a journaled write, which runs under its account's lock."""
    index, place = await load_index(call), place_of(call)
    study = await study_at(call, index, place)
    if name and session_id and study.subject.notebook is None:
        await _refuse_a_second_name(call, index, study, session_id)
    # A queued write must not undo what its session has named since.
    is_prompt = call.write is not None and not call.write.is_late
    try:
        yield study
    except ToolError as error:
        if is_prompt and error.code in (Code.NOT_FOUND, Code.INVALID_ARGUMENT) and not place.was_settled:
            await change_session(call, place, is_settled=False)
        raise
    await study.close_write()
    if is_prompt:
        await change_session(call, place, subject=study.subject.name, subject_id=study.subject.id)
    await note_written(call, study)


async def note_written(call: Call, study: Study) -> None:
    """Tell other processes that what they remember may be out of date."""
    write_id, backend = str(study.write_id), call.backend
    if await backend.sessions.note_write(call.scope, backend.courier.target, write_id, study.subject.id):
        study.subject.remembered[LAST_WRITE] = write_id


async def home_of(call: Call, study: Study, entry: Entry) -> Study:
    """The subject that an entry belongs to. For one of DeepTutor's own questions, `study` itself."""
    if not isinstance(entry, StudyEntry) or entry.subject_id == study.subject.id:
        return study
    return await study_at(call, await load_index(call), Place(subject_id=entry.subject_id))


async def studies_with(call: Call, name: str | None, session_id: str) -> list[Study]:
    """Every subject that the session may belong to."""
    index = await load_index(call)
    found = [await index.subject(name, subject_in(session_id))]
    if not name:
        found += [await index.subject(None, subject_id) for subject_id in index.names]
    return [study_of(call, subject) for subject in {each.id: each for each in found if each}.values()]


async def _refuse_a_second_name(call: Call, index: SubjectIndex, study: Study, session_id: str) -> None:
    """Refuse a new subject for a session that is saved under another. A model that rewords it would save all twice."""
    sessions = await call.backend.sessions.in_scope(call.scope)
    known = (each.subject_id for each in sessions if each.id == session_id and subject_in(session_id))
    subject_id = next(known, None) or subject_in(session_id)
    if subject_id == study.subject.id or subject_id not in index.names:
        return
    if subject := await index.subject(None, subject_id):
        begun = study_of(call, subject)
        if session_id in begun.sessions or await bank.mistakes(begun, 1, search=session_id):
            raise invalid(
                "subject",
                f"This session is saved under {shown(subject.name)}. Call again without subject, or without "
                "session_id if the learner has moved on to a new subject.",
            )


def study_of(call: Call, subject: Subject) -> Study:
    now = datetime.fromtimestamp(call.write.at if call.write else time.time(), ZoneInfo(call.caller.timezone))
    write_id = call.write.id if call.write else None
    return Study(call.api, call.caller.name, now, subject, call.backend.settings.day_offset, write_id)
