"""Opens the subject that a study tool is called for."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import invalid, shown
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.ids import subject_in
from deeptutor_mcp.study.store.subject import Study, Subject
from deeptutor_mcp.study.store.subject_index import SubjectIndex


async def open_study(call: Call, name: str | None, session_id: str | None = None) -> tuple[SubjectIndex, Study]:
    index = await SubjectIndex.load(call.api)
    subject_id = subject_in(session_id)
    subject = await index.subject(name or (None if subject_id else _started_subject(call)), subject_id)
    if subject is None and (hint := call.backend.unsaved_subjects.get((call.caller.username, subject_id))):
        subject = await index.subject(hint)
    if subject is None:
        raise invalid("subject", "Nothing is stored for this session's subject yet. Call again with subject.")
    return index, study_of(call, subject)


def leave_subject(call: Call) -> None:
    call.backend.started_subjects.pop((call.caller.username, call.caller.name), None)


def remember_subject(call: Call, study: Study) -> None:
    """Starting a session stores nothing, so its subject is known only here until something is saved."""
    call.backend.started_subjects[call.caller.username, call.caller.name] = study.subject.name
    if study.subject.notebook is None:
        call.backend.unsaved_subjects[call.caller.username, study.subject.id] = study.subject.name


def other_subjects(index: SubjectIndex, study: Study) -> list[str]:
    return [name for subject_id, name in index.names.items() if subject_id != study.subject.id]


@asynccontextmanager
async def writing(call: Call, name: str | None, session_id: str | None = None) -> AsyncIterator[Study]:
    """Saving looks before it writes, so one account's study writes take turns."""
    async with call.lock("study", call.caller.username):
        index, study = await open_study(call, name, session_id)
        if name and session_id and study.subject.notebook is None:
            await _refuse_a_second_name(call, index, study, session_id)
        yield study
        if _started_subject(call):
            remember_subject(call, study)


@asynccontextmanager
async def studies_with(call: Call, name: str | None, session_id: str) -> AsyncIterator[list[Study]]:
    """Every subject that the session may belong to, locked for writing."""
    async with call.lock("study", call.caller.username):
        index = await SubjectIndex.load(call.api)
        found = [await index.subject(name, subject_in(session_id))]
        if not name:
            found += [await index.subject(None, subject_id) for subject_id in index.names]
        yield [study_of(call, subject) for subject in {each.id: each for each in found if each}.values()]


def _started_subject(call: Call) -> str | None:
    return call.backend.started_subjects.get((call.caller.username, call.caller.name))


async def _refuse_a_second_name(call: Call, index: SubjectIndex, study: Study, session_id: str) -> None:
    """A model that rewords the subject would otherwise save the session again, under a new one."""
    subject_id = subject_in(session_id)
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
    return Study(
        call.api, call.caller.name, datetime.fromtimestamp(time.time(), ZoneInfo(call.caller.timezone)), subject
    )
