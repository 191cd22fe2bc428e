"""The progress page's data. It is run like a tool, but no client is offered it."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.tool import JsonObject, Tool
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.mistakes.misconceptions import Occurrence, misconceptions_in
from deeptutor_mcp.study.sessions.briefing import recent_debriefs
from deeptutor_mcp.study.sessions.current_subject import load_index, other_subjects, study_of
from deeptutor_mcp.study.sessions.progress import (
    SECONDS_FOR_THE_REST,
    linked_paths,
    newest_first,
    progress_of,
    study_days,
)
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.courses import all_courses, linked_among
from deeptutor_mcp.study.store.entries import Mistake
from deeptutor_mcp.study.store.entry_index import Counted, Standing, count
from deeptutor_mcp.study.store.paths import all_paths
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.tools.support.params import Label, Offset
from deeptutor_mcp.upstream.api import if_offered

CARDS_PER_PAGE = 20
MAX_PATHS, MAX_MISCONCEPTIONS, DEBRIEFS = 12, 8, 5


async def progress_page(
    call: Call, subject: Label | None = None, status: Label | None = None, page: Offset = 1
) -> JsonObject:
    index = await load_index(call)
    chosen = await index.subject(subject)
    if subject and not (chosen and chosen.notebook):
        chosen = await index.subject()
    assert chosen
    study = study_of(call, chosen)
    (cards, counted), topics, courses, analytics = await together(
        count(study, call.wrap_up_at - SECONDS_FOR_THE_REST),
        all_paths(call.api),
        if_offered(all_courses(call.api)),
        call.api.get("/api/question-notebook/practice/analytics", days=90, timezone=call.caller.timezone),
    )
    mistakes = newest_first(counted)
    linked = linked_among(study, courses or [], {path.id: path.name for path in topics}).path_ids
    own = {*linked, *linked_paths(study, mistakes)}
    paths = sorted(topics, key=lambda path: path.id not in own)[:MAX_PATHS]
    # A subject with no path of its own is shown the learner's others, by name.
    current = [path for path in paths if path.id in own] or paths
    next_points = (
        name if path.id in own else f"{name} ({path.name})"
        for path in current
        if (name := path.next_step["knowledge_point_name"])
    )
    misconceptions = sorted(misconceptions_in(study, mistakes), key=lambda each: (not each.is_open, -len(each.history)))
    return await progress_of(study, cards, counted, [path.id for path in paths]) | {
        "today": str(study.today),
        "other_subjects": other_subjects(index, study),
        "is_empty": not (study.subject.saved or cards.total or mistakes or paths or any(analytics["totals"].values())),
        "has_subject": bool(study.subject.saved or cards.total or mistakes),
        "next_point": next(next_points, None),
        "points_due": sum(path.reviews_due for path in current),
        "daily": analytics["daily"],
        "sessions_by_day": {str(day): sessions for day, sessions in study_days(study).items()},
        "misconceptions": [
            each.summary() | {"last": await _whole(study, each.history[0])}
            for each in misconceptions[:MAX_MISCONCEPTIONS]
        ],
        "debriefs": recent_debriefs(study, DEBRIEFS),
        "card_page": await _card_page(study, cards, status, page),
    }


async def _whole(study: Study, occurrence: Occurrence) -> dict[str, Any]:
    """A mistake with its text, which a count of very many leaves out."""
    if not occurrence.mistake.correct_answer and isinstance(
        whole := await bank.read_entry(study, occurrence.mistake.id), Mistake
    ):
        occurrence = replace(occurrence, mistake=whole)
    return occurrence.view()


async def _card_page(study: Study, cards: Counted[Standing], status: str | None, page: int) -> dict[str, Any]:
    present = {each.status.value for each in cards.items.values()}
    status = next((each for each in (status, "shaky", "learning", "new", "secure") if each in present), None)
    chosen = sorted((card_id for card_id, each in cards.items.items() if each.status == status), reverse=True)
    pages = max(1, -(-len(chosen) // CARDS_PER_PAGE))
    page = max(1, min(page, pages))
    ids = chosen[(page - 1) * CARDS_PER_PAGE : page * CARDS_PER_PAGE]
    rows = filter(None, await together(*(bank.read_entry(study, card_id) for card_id in ids)))
    return {
        "status": status,
        "page": page,
        "pages": pages,
        "cards": [card_view(card, with_answer=True) for card in rows],
    }


PROGRESS_PAGE = Tool(progress_page, "study", "Progress page", is_verbatim=True)
