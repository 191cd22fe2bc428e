"""What was done in earlier sessions."""

from datetime import date
from functools import partial
from typing import Any

from deeptutor_mcp.errors import shown
from deeptutor_mcp.study.ids import is_import_id
from deeptutor_mcp.study.ledger.database import Book
from deeptutor_mcp.study.ledger.items import ITEMS, items_of_sittings
from deeptutor_mcp.study.ledger.records import records_of_sitting, transcript_of
from deeptutor_mcp.study.ledger.sittings import SITTINGS
from deeptutor_mcp.study.ledger.subjects import subject_by_id
from deeptutor_mcp.study.model import Sitting
from deeptutor_mcp.study.records import Debrief, Results
from deeptutor_mcp.study.sessions.practice import practised_in
from deeptutor_mcp.study.study_call import Reply, StudyCall, with_notices
from deeptutor_mcp.study.subjects.choose_subject import named_or_new
from deeptutor_mcp.study.sync.transcripts import lines_of, pull_transcript

MAX_SESSIONS = 10
# Of an import's thousands.
MAX_IMPORTED = 50

_WITHIN = "day BETWEEN :first AND :last AND (:subject IS NULL OR +subject_id = :subject)"


async def history(opened: StudyCall, since: date | None, until: date | None) -> Reply:
    """The latest sessions within the dates, newest first. For one session, with its transcript."""
    await opened.require_a_record()
    session = opened.session_id
    find = partial(_sessions, name=opened.name, first=since or date.min, last=until or date.max)
    reply = await opened.read(partial(find, session=session))
    if session and not reply["sessions"]:
        # A model passes the present session's id to every study tool.
        unknown = f"Nothing is saved for the session {shown(session)} there, so all sessions are shown."
        reply = with_notices(await opened.read(partial(find, session=None)), unknown)
    elif session:
        reply["transcript"] = [{"role": role, "content": text} for role, text in await _transcript(opened, session)]
    return await opened.with_caveats({"today": str(opened.calendar.day_of(opened.now))} | reply)


async def _transcript(opened: StudyCall, session: str) -> list[tuple[str, str]]:
    async def from_deeptutor() -> list[tuple[str, str]]:
        await pull_transcript(opened.mirror, session)
        return await lines_of(opened.call.api, await opened.read(partial(transcript_of, session=session)))

    if (lines := await opened.from_deeptutor("transcripts that it holds", from_deeptutor)) is not None:
        return lines
    return [
        line
        for part in await opened.read(partial(transcript_of, session=session))
        for line in part.undelivered_lines or ()
    ]


def _sessions(book: Book, name: str | None, first: date, last: date, session: str | None) -> Reply:
    condition = _WITHIN + (" AND session = :session" if session else "")
    values = {
        "first": str(first),
        "last": str(last),
        "subject": name and named_or_new(book, name).id,
        "session": session,
    }
    rows: list[Reply] = []
    for sitting in SITTINGS.each(book, condition, "ORDER BY day DESC, at DESC", **values):
        # A day is never split between two replies.
        if len(rows) >= MAX_SESSIONS and str(sitting.day) != rows[-1]["date"]:
            earlier = SITTINGS.count(book, condition, **values | {"last": str(sitting.day)})
            return {
                "sessions": rows,
                "notice": f"There are {earlier} earlier ones. Call again with until={sitting.day}.",
            }
        rows += filter(None, [_view(book, sitting)])
    return {"sessions": rows}


def _view(book: Book, sitting: Sitting) -> Reply | None:
    """None if nothing of it is left."""
    debriefs, subject = records_of_sitting(book, sitting.id, Debrief)[::-1], subject_by_id(book, sitting.subject_id)
    is_import = is_import_id(sitting.session)
    cards = items_of_sittings(book, [sitting.id], "card", MAX_IMPORTED if is_import else -1)
    done: dict[str, Any] = {
        "debrief": debriefs[0][0].summary if debriefs else None,
        "priorities": next((data.priorities for _, data in debriefs if data.priorities), []),
        "mistakes": [
            {"id": mistake.public_id, "question": mistake.front, "learner_answer": mistake.learner_answer}
            | {"correct_answer": mistake.back, "misconception": mistake.misconception or None}
            for mistake in items_of_sittings(book, [sitting.id], "mistake")
        ],
        "new_cards": [{"id": card.public_id, "front": card.front, "back": card.back} for card in cards],
        "card_results": [
            {"id": each.public_id, "card": each.question, "result": each.result}
            for each in practised_in(book, sitting, with_mistakes=False)
        ],
    }
    if results := records_of_sitting(book, sitting.id, Results):
        done["on_points"] = [{"check": data.title, "results": record.summary} for record, data in results]
    if is_import and len(cards) == MAX_IMPORTED:
        total = ITEMS.count(book, "sitting_id = :id AND kind = 'card'", id=sitting.id)
        done["notice"] = f"These are the first {MAX_IMPORTED} of the {total} cards that this import brought."
    about = {"session_id": sitting.session, "subject": subject and subject.name, "date": str(sitting.day)}
    return about | {"weekday": f"{sitting.day:%A}", "client": sitting.client} | done if any(done.values()) else None
