"""What was done in earlier sessions."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.chats import stored_parts
from deeptutor_mcp.study.store.entries import Card, Mistake, StudyEntry
from deeptutor_mcp.study.store.formats import Activity, Debrief, Results, Signature
from deeptutor_mcp.study.store.ids import is_derived
from deeptutor_mcp.study.store.subject import Study

MAX_SESSIONS = 10
# In a span up to this long, every day is searched, also for chats that only added cards.
SHORT_SPAN_DAYS = 7
# Of each kind, for one session. A day's are read up to bank.ONE_PAGE.
MAX_ITEMS = 50


@dataclass
class Visit:
    """One session's day in one subject."""

    study: Study
    session: str | None
    client: str
    day: date
    at: float
    debriefs: list[Debrief] = field(default_factory=list)
    practised: list[tuple[str, str]] = field(default_factory=list)
    entries: list[StudyEntry] = field(default_factory=list)
    results: list[Results] = field(default_factory=list)


async def history(studies: list[Study], since: date | None, until: date | None, session: str | None) -> dict[str, Any]:
    """The latest sessions within the dates, newest first. For one `session`, with its transcript."""
    first, last = since or date.min, until or date.max
    visits = [each for study in studies for each in _recorded(study) if first <= each.day <= last]
    visits = sorted((each for each in visits if session in (None, each.session)), key=lambda each: (each.day, each.at))
    earlier, visits = visits[:-MAX_SESSIONS], visits[-MAX_SESSIONS:]
    # A day is never split between two replies.
    while earlier and earlier[-1].day == visits[0].day:
        visits.insert(0, earlier.pop())
    for study in studies:
        own = [each for each in visits if each.study is study]
        days = {each.day for each in own} | (set() if earlier or session else _short_span(since, until or study.today))
        for entry in await _entries(study, [*(f"on {day}" for day in days), *filter(None, [session])]):
            if (signature := entry.signature) and (signature.day in days or signature.session == session):
                _visit_for(study, signature, entry, visits).entries.append(entry)
    visits = [each for each in visits if session in (None, each.session) and first <= each.day <= last]
    rows = [_view(each) for each in sorted(visits, key=lambda each: (each.day, each.at), reverse=True)]
    reply: dict[str, Any] = {"sessions": rows}
    if earlier:
        reply["notice"] = f"There are {len(earlier)} earlier ones. Call again with until={earlier[-1].day}."
    if session and rows:
        homes = [study for study in studies if any(each.study is study and each.debriefs for each in visits)]
        parts = [part for study in homes for part in await stored_parts(study, session)]
        reply["transcript"] = [{"role": role, "content": text} for part in parts for role, text in part.lines]
    return reply


def _recorded(study: Study) -> list[Visit]:
    visits = []
    for sitting in study.sittings:
        first, practised = sitting.first, [pair for each in sitting.debriefs for pair in each.practised or ()]
        visits.append(Visit(study, first.session, first.client, first.day, first.at, sitting.debriefs, practised))
    for activity in study.records(Activity):
        practised = [each for each in activity.latest if each[1] != "mistake"]
        key = (activity.session, activity.day)
        if finished := next((each for each in visits if (each.session, each.day) == key and each.debriefs), None):
            finished.practised += practised
        else:
            visits.append(Visit(study, activity.session, activity.client, activity.day, activity.at, [], practised))
    for record in study.records(Results):
        own = [each for each in visits if (each.client, each.day) == (record.client, record.day)]
        own = [each for each in own if record.session in (None, each.session)]
        if not own:
            visits += (own := [Visit(study, record.session, record.client, record.day, record.at)])
        own[-1].results.append(record)
    return visits


def _short_span(since: date | None, until: date) -> set[date]:
    days = (until - since).days + 1 if since else 1
    return {until - timedelta(back) for back in range(days)} if days <= SHORT_SPAN_DAYS else set()


async def _entries(study: Study, searches: list[str]) -> list[StudyEntry]:
    """A signature has the day and the session, and DeepTutor can search it."""
    reads = (read(study, bank.ONE_PAGE, search=text) for text in searches for read in (bank.mistakes, bank.cards))
    found: dict[int, StudyEntry] = {entry.id: entry for entries in await together(*reads) for entry in entries}
    return [found[each] for each in sorted(found)]


def _visit_for(study: Study, signature: Signature, entry: StudyEntry, visits: list[Visit]) -> Visit:
    """Its own session's day. With the id left out on either side, the next that its client finished that day."""
    at = entry.made_at if isinstance(entry, Mistake) else entry.created_at
    that_day = [each for each in visits if each.study is study and each.day == signature.day]
    own = [each for each in that_day if signature.session and each.session == signature.session]
    unsure = [
        each
        for each in that_day
        if each.client == signature.client
        and (signature.session is None or each.session is None or is_derived(each.session))
    ]
    if fitting := own or [each for each in unsure if each.at >= at or not each.debriefs] or unsure[-1:]:
        return fitting[0]
    visits.append(Visit(study, signature.session, signature.client, signature.day, at))
    return visits[-1]


def _view(visit: Visit) -> dict[str, Any]:
    summaries = {id(saved.data): saved.summary for saved in visit.study.subject.saved}
    mistakes = [
        {"id": str(each.id), "question": each.question, "learner_answer": each.learner_answer}
        | {"correct_answer": each.correct_answer, "misconception": each.notes.misconception or None}
        for each in visit.entries
        if isinstance(each, Mistake)
    ]
    cards = [
        {"id": str(each.id), "front": each.front, "back": each.back} for each in visit.entries if isinstance(each, Card)
    ]
    view = {
        "session_id": visit.session,
        "subject": visit.study.subject.name,
        "date": str(visit.day),
        "weekday": f"{visit.day:%A}",
        "client": visit.client,
        "debrief": summaries[id(visit.debriefs[-1])] if visit.debriefs else None,
        "priorities": next((each.priorities for each in reversed(visit.debriefs) if each.priorities), []),
        "mistakes": mistakes[:MAX_ITEMS],
        "new_cards": cards[:MAX_ITEMS],
        "card_results": [{"card": card, "result": result} for card, result in dict.fromkeys(visit.practised)],
    }
    if visit.results:
        view["on_points"] = [{"check": each.title, "results": summaries[id(each)]} for each in visit.results]
    return view | (
        {"notice": f"Only {MAX_ITEMS} of a kind are shown."} if max(len(mistakes), len(cards)) > MAX_ITEMS else {}
    )
