"""What was done in earlier sessions."""

from datetime import date
from functools import partial
from typing import Any

from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import ITEMS, items_of_session_days
from deeptutor_mcp.study.ledger.records import records_of_session_day, transcript_of
from deeptutor_mcp.study.ledger.session_days import SESSION_DAYS
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.study.model import Card, Mistake, SessionDay
from deeptutor_mcp.study.records import Debrief, Results
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.sessions.practice import practised_in
from deeptutor_mcp.study.subjects.choose_subject import named_or_new

MAX_SESSIONS = 10
# Of an import's thousands.
MAX_IMPORTED = 50

_WITHIN = "day BETWEEN :first AND :last AND (:subject IS NULL OR +subject_id = :subject)"


async def history(service: StudyService, since: date | None, until: date | None) -> Reply:
    """The latest sessions within the dates, newest first. For one session, with its transcript."""
    session = service.session_id
    find = partial(_sessions, name=service.name, first=since or date.min, last=until or date.max)
    reply = await service.read(partial(find, session=session))
    if session and not reply["sessions"]:
        # A model passes the present session's id to every study tool.
        unknown = f"Nothing is saved for the session {shown(session)} there, so all sessions are shown."
        reply = with_notices(await service.read(partial(find, session=None)), unknown)
    elif session:
        parts = await service.read(partial(transcript_of, session=session))
        reply["transcript"] = [{"role": role, "content": text} for part in parts for role, text in part.lines]
    return service.with_caveats({"today": str(service.calendar.day_of(service.now))} | reply)


def _sessions(ledger: Transaction, name: str | None, first: date, last: date, session: str | None) -> Reply:
    condition = _WITHIN + (" AND session = :session" if session else "")
    values = {
        "first": str(first),
        "last": str(last),
        "subject": name and named_or_new(ledger, name).id,
        "session": session,
    }
    rows: list[Reply] = []
    for session_day in SESSION_DAYS.each(ledger, condition, "ORDER BY day DESC, at DESC", **values):
        # A day is never split between two replies.
        if len(rows) >= MAX_SESSIONS and str(session_day.day) != rows[-1]["date"]:
            earlier = SESSION_DAYS.count(ledger, condition, **values | {"last": str(session_day.day)})
            return {
                "sessions": rows,
                "notice": f"There are {earlier} earlier ones. Call again with until={session_day.day}.",
            }
        rows += filter(None, [_view(ledger, session_day)])
    return {"sessions": rows}


def _view(ledger: Transaction, session_day: SessionDay) -> Reply | None:
    """None if nothing of it is left."""
    debriefs, subject = (
        records_of_session_day(ledger, session_day.id, Debrief)[::-1],
        subject_by_id(ledger, session_day.subject_id),
    )
    is_import = is_import_id(session_day.session)
    cards = items_of_session_days(ledger, [session_day.id], Card, MAX_IMPORTED if is_import else -1)
    done: dict[str, Any] = {
        "debrief": debriefs[0][0].summary if debriefs else None,
        "priorities": next((data.priorities for _, data in debriefs if data.priorities), []),
        "mistakes": [
            {"id": mistake.id, "question": mistake.front, "learner_answer": mistake.learner_answer}
            | {"correct_answer": mistake.back, "misconception": mistake.misconception or None}
            for mistake in items_of_session_days(ledger, [session_day.id], Mistake)
        ],
        "new_cards": [{"id": card.id, "front": card.front, "back": card.back} for card in cards],
        "card_results": [
            {"id": each.item_id, "card": each.question, "result": each.result}
            for each in practised_in(ledger, session_day, with_mistakes=False)
        ],
    }
    if results := records_of_session_day(ledger, session_day.id, Results):
        done["on_points"] = [{"check": data.title, "results": record.summary} for record, data in results]
    if is_import and len(cards) == MAX_IMPORTED:
        total = ITEMS.count(ledger, "session_day_id = :id AND kind = 'card'", id=session_day.id)
        done["notice"] = f"These are the first {MAX_IMPORTED} of the {total} cards that this import brought."
    about = {"session_id": session_day.session, "subject": subject and subject.name, "date": str(session_day.day)}
    return (
        about | {"weekday": f"{session_day.day:%A}", "client": session_day.client} | done
        if any(done.values())
        else None
    )
