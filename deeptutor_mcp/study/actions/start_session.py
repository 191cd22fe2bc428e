"""Starts a session, or takes one up again."""

from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.study.ids import new_session_id
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import has_items_to_purge
from deeptutor_mcp.study.ledger.subjects import next_start, save_session
from deeptutor_mcp.study.media_files import tidy_up
from deeptutor_mcp.study.model import Session
from deeptutor_mcp.study.reports.briefing import briefing
from deeptutor_mcp.study.study_call import Reply, StudyCall
from deeptutor_mcp.study.subjects.choose_subject import Choice, latest_subject, named_or_new


async def start(opened: StudyCall) -> Reply:
    name = opened.name

    def choose(book: Book) -> Choice:
        if opened.session_id:
            return opened.choose(book)
        return Choice(named_or_new(book, name) if name else latest_subject(book))

    choice = await opened.read(choose)
    subject = choice.subject
    session_id = choice.session.id if choice.session else new_session_id(subject.id, opened.calendar.day_of(opened.now))
    session = Session(opened.client, session_id, subject.id, subject.name, 0, opened.now, opened.now, is_open=True)
    session.is_settled = bool(name or choice.session)

    def open_session(book: Book) -> None:
        session.started = next_start(book)
        save_session(book, session)

    try:
        await opened.require_a_record()
    except ToolError as error:
        if not name:
            raise
        await opened.note(open_session)
        advice = f"You can teach without a briefing: what you save with the session_id {session_id} is queued."
        raise ToolError(error.code, f"{error.message} {advice}") from None
    if await opened.read(lambda book: has_items_to_purge(book, opened.now)):
        await tidy_up(opened)
    reply = await briefing(opened, subject, session_id)
    if "did_you_mean" in reply or (not name and {"courses", "paths"} & reply.keys()):
        # Another start will probably follow, and this one must not then pass for a second chat.
        session.subject_id, session.is_settled = None, False
    await opened.note(open_session)
    return reply
