"""Opens the subject that a study tool is called for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.study.finding import Shelf
from deeptutor_mcp.study.names import subject_in
from deeptutor_mcp.study.subject import Study, Subject

MAX_UNSAVED_SUBJECTS = 1000


async def open_study(call: Call, name: str | None, session_id: str | None = None) -> tuple[Shelf, Study]:
    shelf = await Shelf.load(call.api)
    subject_id = subject_in(session_id)
    subject = await shelf.subject(name, subject_id)
    if subject is None and (hint := call.backend.unsaved_subjects.get((call.caller.username, subject_id))):
        subject = await shelf.subject(hint)
    if subject is None:
        raise invalid("subject", "Nothing is stored for this session's subject yet. Call again with subject.")
    return shelf, _study_of(call, subject)


def remember_subject(call: Call, study: Study) -> None:
    """Starting a session stores nothing, so a new subject's name is known only here until something is saved."""
    if study.subject.notebook is None:
        unsaved = call.backend.unsaved_subjects
        unsaved[call.caller.username, study.subject.id] = study.subject.name
        if len(unsaved) > MAX_UNSAVED_SUBJECTS:
            del unsaved[next(iter(unsaved))]


def other_subjects(shelf: Shelf, study: Study) -> list[str]:
    return [name for subject_id, name in shelf.names.items() if subject_id != study.subject.id]


@asynccontextmanager
async def writing(call: Call, name: str | None, session_id: str | None = None) -> AsyncIterator[Study]:
    """Saving looks before it writes, so one account's study writes take turns."""
    async with call.lock("study", call.caller.username):
        yield (await open_study(call, name, session_id))[1]


@asynccontextmanager
async def studies_with(call: Call, name: str | None, session_id: str) -> AsyncIterator[list[Study]]:
    """For writing, every subject that the session may belong to."""
    async with call.lock("study", call.caller.username):
        shelf = await Shelf.load(call.api)
        found = [await shelf.subject(name, subject_in(session_id))]
        if not name:
            found += [await shelf.subject(None, subject_id) for subject_id in shelf.names]
        yield [_study_of(call, subject) for subject in {each.id: each for each in found if each}.values()]


def _study_of(call: Call, subject: Subject) -> Study:
    return Study(call.api, call.caller.name, datetime.now(ZoneInfo(call.caller.timezone)), subject)
