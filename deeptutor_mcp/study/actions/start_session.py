"""Starts a session, or takes one up again."""

from deeptutor_mcp.study.ids import new_session_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import has_items_to_purge
from deeptutor_mcp.study.ledger.subjects import next_start, save_session
from deeptutor_mcp.study.media_files import tidy_up
from deeptutor_mcp.study.model import Session
from deeptutor_mcp.study.reports.briefing import briefing
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.subjects.choose_subject import Choice, latest_subject, named_or_new


async def start(service: StudyService) -> Reply:
    name = service.name

    def choose(ledger: Transaction) -> Choice:
        if service.session_id:
            return service.choose(ledger)
        return Choice(named_or_new(ledger, name) if name else latest_subject(ledger))

    choice = await service.read(choose)
    subject = choice.subject
    session_id = (
        choice.session.id if choice.session else new_session_id(subject.id, service.calendar.day_of(service.now))
    )
    session = Session(service.client, session_id, subject.id, subject.name, 0, service.now, service.now, is_open=True)
    session.is_settled = bool(name or choice.session)

    def open_session(ledger: Transaction) -> None:
        session.started = next_start(ledger)
        save_session(ledger, session)

    if await service.read(lambda ledger: has_items_to_purge(ledger, service.now)):
        await tidy_up(service)
    reply = await briefing(service, subject, session_id)
    if "did_you_mean" in reply or (not name and {"courses", "paths"} & reply.keys()):
        # Another start will probably follow, and this one must not then pass for a second chat.
        session.subject_id, session.is_settled = None, False
    await service.write_if_possible(open_session)
    return reply
