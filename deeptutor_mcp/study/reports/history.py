"""What was done in earlier sessions. A debrief is the summary that a tutor sends when it finishes a session."""

from dataclasses import dataclass, replace
from datetime import date

from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.items import count_cards_of_session_day, items_of_session_days
from deeptutor_mcp.study.ledger.records import records_of_session_day
from deeptutor_mcp.study.ledger.session_days import SessionDaySearch, latest_finished
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.study.model import Card, Mistake, SessionDay
from deeptutor_mcp.study.records import Debrief, Results
from deeptutor_mcp.study.session_days import practised_in
from deeptutor_mcp.study.sessions.finishing import latest_report
from deeptutor_mcp.study.views import Row, unless_empty

MAX_SESSIONS = 10
MAX_IMPORTED_CARDS = 50
# In a list of sessions, a longer report is cut. A session that is asked for by its id has its whole report.
LISTED_REPORT_CHARS = 500
_NO_LIMIT = -1


@dataclass(frozen=True)
class DaysDebrief:
    """A session day's latest debrief, with the latest priorities that any of its debriefs gave."""

    date: date
    client: str
    debrief: str
    priorities: list[str]


def sessions_view(ledger: Transaction, search: SessionDaySearch) -> Row:
    """The latest sessions that the search finds, newest first. A day is never split between two replies."""
    rows: list[Row] = []
    for session_day in search.latest_first(ledger):
        if len(rows) >= MAX_SESSIONS and str(session_day.day) != rows[-1]["date"]:
            earlier = replace(search, last=session_day.day).count(ledger)
            notice = (
                f"Earlier sessions that are not shown: {earlier}. To see them, call again with until={session_day.day}."
            )
            return {"sessions": rows, "notice": notice}
        done = _what_was_done(ledger, session_day, is_in_a_list=search.session is None)
        if any(done.values()):
            subject = subject_by_id(ledger, session_day.subject_id)
            when = {"date": str(session_day.day), "weekday": f"{session_day.day:%A}", "client": session_day.client}
            rows.append({"session_id": session_day.session, "subject": subject and subject.name, **when, **done})
    return {"sessions": rows}


def recent_debriefs(context: StudyContext, most: int) -> list[DaysDebrief]:
    """The latest debriefs, newest first."""
    session_days = latest_finished(context.ledger, context.subject.id, most)
    return list(filter(None, (_debrief_of(context.ledger, each) for each in session_days)))


def _debrief_of(ledger: Transaction, session_day: SessionDay) -> DaysDebrief | None:
    latest = None
    priorities: list[str] = []
    for record, data in records_of_session_day(ledger, session_day.id, Debrief):
        priorities = data.priorities or priorities
        latest = DaysDebrief(session_day.day, data.client, record.summary, priorities)
    return latest


def _what_was_done(ledger: Transaction, session_day: SessionDay, *, is_in_a_list: bool) -> Row:
    debrief = _debrief_of(ledger, session_day)
    report = latest_report(ledger, session_day)
    if is_in_a_list and report and len(report) > LISTED_REPORT_CHARS:
        report = f"{report[:LISTED_REPORT_CHARS]}… (Call again with this session_id for the whole report.)"
    most_cards = MAX_IMPORTED_CARDS if is_import_id(session_day.session) else _NO_LIMIT
    cards = items_of_session_days(ledger, [session_day.id], Card, most_cards)
    results = records_of_session_day(ledger, session_day.id, Results)
    done = {
        "report": report,
        "debrief": debrief.debrief if debrief else None,
        "priorities": debrief.priorities if debrief else [],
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
    if len(cards) == most_cards:
        total = count_cards_of_session_day(ledger, session_day.id)
        done["notice"] = f"These are the first {most_cards} of the {total} cards that this import brought."
    return done | unless_empty(on_points=[{"check": data.title, "results": record.summary} for record, data in results])
