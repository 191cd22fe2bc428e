"""Starting and finishing a session, and logging its mistakes. Saving asks nothing of DeepTutor."""

from deeptutor_mcp.errors import Problem
from deeptutor_mcp.study import mistakes
from deeptutor_mcp.study.cards.lookup import card_view, due_at_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import new_session_id
from deeptutor_mcp.study.inputs import NewMistake, Report
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import has_items_to_purge, items_in
from deeptutor_mcp.study.ledger.subjects import save_as_last_started
from deeptutor_mcp.study.model import Mistake, Session
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.service.cards import look_for_new_questions, receipt_for_additions
from deeptutor_mcp.study.service.media import tidy_up
from deeptutor_mcp.study.service.reports import briefing, learners_language
from deeptutor_mcp.study.sessions.claiming import place_finish
from deeptutor_mcp.study.sessions.finishing import Finished, partial_save, save_finish
from deeptutor_mcp.study.subjects.choose_subject import Choice, latest_subject, named_or_new

# How long a memory update waits for DeepTutor to get its copy of the session.
COPY_SECONDS = 120

_POINTS_FOLLOW = (
    "The names of knowledge points are looked up in DeepTutor after this reply. If a name fits no point, the next "
    "start_session lists it under unknown_points."
)


async def start(service: StudyService, minutes: int | None) -> Reply:
    """Open a new session, or the one that the call names, and return its briefing, fitted to `minutes` if given."""

    def choose(ledger: Transaction) -> Choice:
        if service.session_id:
            return service.choose(ledger)
        return Choice(named_or_new(ledger, service.name) if service.name else latest_subject(ledger))

    choice = await service.read(choose)
    subject = choice.subject
    today = service.calendar.day_of(service.now)
    session_id = choice.session.id if choice.session else new_session_id(subject.id, today)
    if await service.read(lambda ledger: has_items_to_purge(ledger, service.now)):
        await tidy_up(service)
    reply, offers_others = await briefing(service, subject, session_id, minutes)
    session = Session(
        service.client, session_id, subject_name=subject.name, started_at=service.now, used_at=service.now, is_open=True
    )
    # If the briefing offers other subjects, leave this session without one. The chat will probably start again, and
    # two open sessions on different subjects would look like two chats.
    if not offers_others:
        session.subject_id = subject.id
        session.is_settled = bool(service.name or choice.session)
    await service.write_if_possible(lambda ledger: save_as_last_started(ledger, session))
    return reply


async def finish(service: StudyService, report: Report) -> Reply:
    """Save a whole session in one transaction. A bad item is left out, and named in a PARTIAL_SAVE error."""
    call = service.call
    session_id = ""
    problems: list[Problem] = []
    saved_parts: list[str] = []

    def choose(ledger: Transaction) -> Choice:
        nonlocal session_id
        usual = service.choose(ledger)
        choice, session_id = place_finish(service.context(ledger, usual.subject), usual, report)
        return choice

    def save(context: StudyContext) -> Reply:
        finished = save_finish(context, session_id, report)
        problems.extend([*finished.problems, *call.skipped])
        parts = _parts_of(context, finished, report)
        saved_parts.extend(parts)
        focus = [card_view(card, with_answer=False) for card in finished.next_focus]
        receipt = {"session_id": session_id} | parts | {"next_focus": focus}
        names_a_point = report.point_results or any(each.names_a_point for each in report.mistakes)
        return with_notices(receipt, _POINTS_FOLLOW if names_a_point else None)

    await look_for_new_questions(service, [each.card for each in report.card_results])
    receipt = await service.save(save, choose, ends_the_session=True)
    if problems:
        raise partial_save(f"Session {session_id}. Saved: {', '.join(saved_parts)}.", problems)
    # Memory spans workspaces, so it is closed to a caller that is tied to one.
    if call.runtime.settings.memory_after_session and not call.caller.workspace:
        call.runtime.jobs.start(("memory after", session_id), lambda: _update_memory(service))
        receipt["memory"] = "DeepTutor will now update its memory of the learner."
    return receipt


async def log_mistake(service: StudyService, sent: NewMistake) -> Reply:
    def log(context: StudyContext) -> Reply:
        receipt = _mistake_receipt(context, mistakes.log_mistake(context, sent))
        return with_notices(receipt, _POINTS_FOLLOW if sent.names_a_point else None)

    return await service.save(log)


async def list_misconceptions(service: StudyService, status: str | None) -> Reply:
    def view(context: StudyContext) -> Reply:
        found = mistakes.misconceptions_in(context, items_in(context.ledger, context.subject.id, Mistake))
        rows = [each.summary() | {"history": list(map(mistakes.mistake_view, each.history))} for each in found]
        return {"misconceptions": [row for row in rows if status in (None, row["status"])]}

    return await service.report(view)


def _parts_of(context: StudyContext, finished: Finished, report: Report) -> Reply:
    """The receipt for each part of a finish that had something to save."""
    parts: Reply = {"debrief": {"status": finished.debrief_status}}
    if finished.transcript:
        count = finished.transcript.new_messages
        outcome = {"status": "saved", "messages": count} if count else {"status": "already_saved"}
        parts["transcript"] = outcome | {"conversation_ids": finished.transcript.conversation_ids}
    parts["mistakes"] = [_mistake_receipt(context, each) for each in finished.mistakes]
    parts["new_cards"] = receipt_for_additions(finished.new_cards) if finished.new_cards else None
    parts["card_results"] = [
        card_view(each.item, with_answer=False) | {"counted": each.is_counted} | due_at_view(context, each.item)
        for each in finished.card_results
    ]
    parts["point_results"] = [each.model_dump() for each in report.point_results]
    return {name: part for name, part in parts.items() if part}


def _mistake_receipt(context: StudyContext, saved: mistakes.SavedMistake) -> Reply:
    receipt: Reply = {"entry_id": saved.mistake.id, "status": saved.status} | due_at_view(context, saved.mistake)
    if saved.similar_labels:
        receipt["similar_misconceptions"] = saved.similar_labels
    return receipt


async def _update_memory(service: StudyService) -> None:
    """Have DeepTutor fold the finished session into its memory, once it has its copy of that session."""
    call = service.call
    await service.publisher.errands.wait_for_points(COPY_SECONDS)
    await service.publisher.catch_up(COPY_SECONDS)
    language = await learners_language(call)
    await call.runtime.consolidations.run_unasked(call.api, call.learner.user, language)
