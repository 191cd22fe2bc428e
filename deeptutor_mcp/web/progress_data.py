"""The progress page's data. It is run like a tool, but no client is offered it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.tool import JsonObject, Tool
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.mistakes.misconceptions import Misconception, Occurrence, misconceptions_in
from deeptutor_mcp.study.sessions.briefing import recent_debriefs
from deeptutor_mcp.study.sessions.current_subject import load_index, study_of
from deeptutor_mcp.study.sessions.progress import (
    SECONDS_FOR_THE_REST,
    linked_paths,
    mistake_due_at,
    newest_first,
    progress_of,
    study_days,
)
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.courses import linked_to
from deeptutor_mcp.study.store.entries import Mistake
from deeptutor_mcp.study.store.entry_index import Counted, Standing, count
from deeptutor_mcp.study.store.formats import Debrief
from deeptutor_mcp.study.store.paths import MasteryPath, all_paths
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.tools.support.params import Label, Offset

Row = TypeVar("Row")

# On one page of each list.
CARDS_PER_PAGE, DUE, MAX_MISCONCEPTIONS, MISTAKES, DEBRIEFS = 20, 8, 8, 20, 5
# Of each misconception, until it is opened.
LATEST_MISTAKES = 3
MAX_PATHS, DAYS_AHEAD = 12, 7
# The query's names for the lists' page numbers. `page` is the cards'.
PAGED = ("page", "due", "misconceptions", "mistakes", "debriefs")


async def progress_page(
    call: Call,
    subject: Label | None = None,
    status: Label | None = None,
    misconception: Label | None = None,
    page: Offset = 1,
    due: Offset = 1,
    misconceptions: Offset = 1,
    mistakes: Offset = 1,
    debriefs: Offset = 1,
) -> JsonObject:
    """`subject` is an id or a name. `misconception` is the id of any of its mistakes."""
    index = await load_index(call)
    names = await index.all_names()
    wanted = subject if subject in names else subject and index.id_of(subject)
    chosen = (await index.subject(None, wanted) if wanted in names else None) or await index.subject()
    assert chosen
    study = study_of(call, chosen)
    (cards, counted), topics, linked, analytics = await together(
        count(study, call.wrap_up_at - SECONDS_FOR_THE_REST),
        all_paths(call.api),
        linked_to(study),
        call.api.get("/api/question-notebook/practice/analytics", days=90, timezone=call.caller.timezone),
    )
    made = newest_first(counted)
    path_ids = linked_paths(study, made, linked.path_ids)
    own = [path for path_id in path_ids for path in topics if path.id == path_id]
    grouped = sorted(misconceptions_in(study, made), key=lambda each: (not each.is_open, -len(each.history)))
    by_day = Counter(str(one.signature.day) for each in grouped for one in each.history)
    has_subject = bool(study.subject.saved or cards.total or made)
    return await progress_of(study, cards, counted, path_ids) | {
        "today": str(study.today),
        "subject_id": chosen.id,
        "other_subjects": {key: name for key, name in names.items() if key != chosen.id},
        "is_empty": not (has_subject or names or topics or any(analytics["totals"].values())),
        "has_subject": has_subject,
        "next_point": next(filter(None, (path.next_step["knowledge_point_name"] for path in own)), None),
        "points_due": [point.name for path in own for point in path.points if point.is_review_due],
        "other_paths": [_in_brief(path) for path in topics if path not in own][:MAX_PATHS],
        "daily": analytics["daily"],
        "mistakes_by_day": by_day,
        "sessions_by_day": {str(day): sessions for day, sessions in study_days(study).items()},
        "due_page": await _due_page(study, cards, made, due),
        "misconception_page": await _misconception_page(study, grouped, misconceptions, misconception, mistakes),
        "priorities": [line for each in recent_debriefs(study, 1) for line in each["priorities"]],
        "debrief_page": _debrief_page(study, debriefs),
        "card_page": await _card_page(study, cards, status, page),
    }


def _paged(rows: Sequence[Row], page: int, size: int) -> tuple[Sequence[Row], dict[str, Any]]:
    pages = max(1, -(-len(rows) // size))
    page = max(1, min(page, pages))
    return rows[(page - 1) * size : page * size], {"page": page, "pages": pages}


def _in_brief(path: MasteryPath) -> dict[str, Any]:
    mastered = sum(point.is_assessed_mastered for point in path.points)
    declared = sum(point.is_declared for point in path.points)
    return {"name": path.name, "mastered": mastered, "declared": declared, "points": len(path.points)}


async def _views_of(study: Study, entry_ids: Sequence[int]) -> list[dict[str, Any]]:
    entries = filter(None, await together(*(bank.read_entry(study, each) for each in entry_ids)))
    return [card_view(each, with_answer=True) | {"is_mistake": isinstance(each, Mistake)} for each in entries]


async def _due_page(study: Study, cards: Counted[Standing], mistakes: list[Mistake], page: int) -> dict[str, Any]:
    times = {key: each.due_at for key, each in cards.items.items()} | {
        each.id: mistake_due_at(each) for each in mistakes
    }
    dated, now = sorted((at, key) for key, at in times.items() if at is not None), study.now.timestamp()
    ids, paging = _paged([key for at, key in dated if at <= now], page, DUE)
    days = list(Counter(str(study.day_of(at)) for at, _ in dated if at > now).items())
    later = {"days": days[:DAYS_AHEAD], "later": sum(number for _, number in days[DAYS_AHEAD:])}
    return paging | later | {"cards": await _views_of(study, ids)}


async def _misconception_page(
    study: Study, grouped: list[Misconception], page: int, opened: str | None, mistakes_page: int
) -> dict[str, Any]:
    async def view(each: Misconception, history: Sequence[Occurrence]) -> dict[str, Any]:
        return each.summary() | {"history": await together(*(_whole(study, one) for one in history))}

    for each in grouped:
        if any(str(one.mistake.id) == opened for one in each.history):
            history, paging = _paged(each.history, mistakes_page, MISTAKES)
            return paging | {"is_opened": True, "rows": [await view(each, history)]}
    shown, paging = _paged(grouped, page, MAX_MISCONCEPTIONS)
    return paging | {"is_opened": False, "rows": [await view(each, each.history[:LATEST_MISTAKES]) for each in shown]}


async def _whole(study: Study, occurrence: Occurrence) -> dict[str, Any]:
    """A mistake with its text, which a count of very many leaves out."""
    if not occurrence.mistake.correct_answer and isinstance(
        whole := await bank.read_entry(study, occurrence.mistake.id), Mistake
    ):
        occurrence = replace(occurrence, mistake=whole)
    return occurrence.view() | {"options": occurrence.mistake.options}


def _debrief_page(study: Study, page: int) -> dict[str, Any]:
    """A finish that was sent again with the same words shows once."""
    rows = {
        (data.session, data.day, saved.summary): {
            "date": str(data.day),
            "client": data.client,
            "debrief": saved.summary,
        }
        for saved in reversed(study.subject.saved)
        if isinstance(data := saved.data, Debrief)
    }
    shown, paging = _paged(list(rows.values()), page, DEBRIEFS)
    return paging | {"rows": shown}


async def _card_page(study: Study, cards: Counted[Standing], status: str | None, page: int) -> dict[str, Any]:
    present = {each.status.value for each in cards.items.values()}
    status = next((each for each in (status, "shaky", "learning", "new", "secure") if each in present), None)
    chosen = sorted((card_id for card_id, each in cards.items.items() if each.status == status), reverse=True)
    ids, paging = _paged(chosen, page, CARDS_PER_PAGE)
    return paging | {"status": status, "cards": await _views_of(study, ids)}


PROGRESS_PAGE = Tool(progress_page, "study", "Progress page", is_verbatim=True)
