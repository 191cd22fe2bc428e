"""The progress page's data. It is run like a tool, but no client is offered it."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeVar

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.tool import JsonObject, Tool
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.model import MasteryPath
from deeptutor_mcp.courses.paths import all_paths
from deeptutor_mcp.study.cards.lookup import whole_card_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import Pile, due_times, review_times
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.study.ledger.documents import documents_of
from deeptutor_mcp.study.ledger.items import has_items, items_by_id, items_in
from deeptutor_mcp.study.ledger.records import RECORDS, has_records
from deeptutor_mcp.study.ledger.session_days import study_days
from deeptutor_mcp.study.ledger.subjects import active_subjects, subject_by_id, subject_named
from deeptutor_mcp.study.mistakes import Misconception, misconceptions_in, mistake_view
from deeptutor_mcp.study.model import Item, Mistake, Subject
from deeptutor_mcp.study.queue import due_counts, put_off_today
from deeptutor_mcp.study.records import Debrief
from deeptutor_mcp.study.reports.agenda import Agenda
from deeptutor_mcp.study.reports.briefing import recent_debriefs
from deeptutor_mcp.study.reports.course_work import items_of_the_course, read_course_work, topic_of
from deeptutor_mcp.study.reports.progress import progress_of
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.subjects.choose_subject import latest_subject
from deeptutor_mcp.tools.support.params import Label, Offset

Row = TypeVar("Row")

# On one page of each list.
CARDS_PER_PAGE, DUE, MAX_MISCONCEPTIONS, MISTAKES, DEBRIEFS = 20, 8, 8, 20, 5
# Of each misconception, until it is opened.
LATEST_MISTAKES = 3
OTHER_PATHS, DOCUMENTS, DAYS_AHEAD, DAYS_BACK = 12, 30, 7, 90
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

    def choose(ledger: Transaction) -> Subject:
        return subject_by_id(ledger, subject) or subject_named(ledger, subject or "") or latest_subject(ledger)

    service = await StudyService.open(call)
    chosen, analytics = await service.read(choose), {"days": DAYS_BACK, "timezone": service.calendar.zone}
    work, topics, practice = await together(
        read_course_work(service, chosen),
        service.from_deeptutor("other paths", lambda: all_paths(call.api)),
        service.from_deeptutor(
            "its counts", lambda: call.api.get("/api/question-notebook/practice/analytics", **analytics)
        ),
    )
    own = [path for path, _ in work.paths] if work else []

    def page_data(context: StudyContext) -> dict[str, Any]:
        ledger, made = context.ledger, items_in(context.ledger, chosen.id, Mistake)
        grouped = sorted(misconceptions_in(context, made), key=lambda each: (not each.is_open, -len(each.history)))
        others = {each.id: each.name for each in active_subjects(ledger) if each.id != chosen.id}
        has_subject = has_records(ledger, chosen.id) or has_items(ledger, chosen.id)
        of_the_course, agenda = (
            items_of_the_course(context, work),
            Agenda(context, topic_of(context, work), lambda _: False),
        )
        plan = agenda.plan(of_the_course)[0]
        return progress_of(context, work) | {
            "today": str(context.today),
            "subject_id": chosen.id,
            "other_subjects": others,
            "is_empty": not (chosen.is_stored or topics or (practice and any(practice["totals"].values()))),
            "has_subject": has_subject or chosen.is_stored,
            "next_step": next((task for task in plan.days[0]["tasks"] if "count" not in task), None),
            "does_not_fit": agenda.has_too_much(plan),
            "due_counts": due_counts(context),
            "points_due": [task["name"] for task in plan.days[0]["tasks"] if task["action"] == "review_point"],
            "other_paths": [_in_brief(path) for path in topics or () if path.id not in {each.id for each in own}][
                :OTHER_PATHS
            ],
            "daily": _daily(context, practice["daily"] if practice else []),
            "mistakes_by_day": Counter(str(mistake.day) for mistake in made),
            "sessions_by_day": {str(day): count for day, count in study_days(ledger, chosen.id, context.today).items()},
            "due_page": _due_page(context, due, of_the_course),
            "misconception_page": _misconception_page(grouped, misconceptions, misconception, mistakes),
            "priorities": [line for each in recent_debriefs(context, 1) for line in each["priorities"]],
            "documents": [
                {"title": each.title, "state": each.state} for each in documents_of(ledger, chosen.id)[:DOCUMENTS]
            ],
            "debrief_page": _debrief_page(context, debriefs),
            "card_page": _card_page(context, status, page),
        }

    return service.with_caveats(await service.read_in(chosen, page_data))


def _paged(rows: Sequence[Row], page: int, size: int) -> tuple[Sequence[Row], dict[str, Any]]:
    pages = max(1, -(-len(rows) // size))
    page = max(1, min(page, pages))
    return rows[(page - 1) * size : page * size], {"page": page, "pages": pages}


def _in_brief(path: MasteryPath) -> dict[str, Any]:
    mastered = sum(point.is_assessed_mastered for point in path.points)
    declared = sum(point.is_declared for point in path.points)
    return {"name": path.name, "mastered": mastered, "declared": declared, "points": len(path.points)}


def _daily(context: StudyContext, in_deeptutor: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Reviews in all subjects. DeepTutor hears of fewer than the ledger has, and also knows those from before it."""
    days = [context.today - timedelta(days=back) for back in reversed(range(DAYS_BACK))]
    ours = Counter(map(context.calendar.day_of, review_times(context.ledger, context.calendar.start_of(days[0]))))
    first = min(ours, default=context.today + timedelta(days=1))
    theirs = {row["date"]: row["reviews"] for row in in_deeptutor if row["date"] <= str(first)}
    return [{"date": str(day), "reviews": max(ours[day], theirs.get(str(day), 0)), "mistakes": 0} for day in days]


def _views_of(context: StudyContext, item_ids: Sequence[str]) -> list[dict[str, Any]]:
    return [whole_card_view(item) for item in items_by_id(context.ledger, item_ids)]


def _due_page(context: StudyContext, page: int, of_the_course: Sequence[Item]) -> dict[str, Any]:
    own = [] if context.subject.is_archived else due_times(context.ledger, context.subject.id)
    put_off, tomorrow = put_off_today(context), context.calendar.start_after(context.now, 1)
    own = [(max(at, tomorrow) if item_id in put_off else at, item_id) for at, item_id in own]
    of_others = [(item.due_at, item.id) for item in of_the_course if item.due_at is not None]
    dated = sorted([*own, *of_others], key=lambda pair: pair[0])
    ids, paging = _paged([item_id for at, item_id in dated if at <= context.now], page, DUE)
    days = list(Counter(str(context.calendar.day_of(at)) for at, _ in dated if at > context.now).items())
    later = {"days": days[:DAYS_AHEAD], "later": sum(number for _, number in days[DAYS_AHEAD:])}
    return paging | later | {"cards": _views_of(context, ids)}


def _misconception_page(
    grouped: list[Misconception], page: int, opened: str | None, mistakes_page: int
) -> dict[str, Any]:
    def view(each: Misconception, history: Sequence[Mistake]) -> dict[str, Any]:
        return each.summary() | {
            "history": [mistake_view(mistake) | {"options": mistake.options} for mistake in history]
        }

    for each in grouped:
        if any(opened == mistake.id for mistake in each.history):
            history, paging = _paged(each.history, mistakes_page, MISTAKES)
            return paging | {"is_opened": True, "rows": [view(each, history)]}
    shown, paging = _paged(grouped, page, MAX_MISCONCEPTIONS)
    return paging | {"is_opened": False, "rows": [view(each, each.history[:LATEST_MISTAKES]) for each in shown]}


def _debrief_page(context: StudyContext, page: int) -> dict[str, Any]:
    """A finish that was sent again with the same words shows once."""
    records = RECORDS.where(
        context.ledger, "subject_id = :id AND kind = 'debrief'", "ORDER BY position DESC", id=context.subject.id
    )
    rows = {
        (data.session, data.day, record.summary): {
            "date": str(data.day),
            "client": data.client,
            "debrief": record.summary,
        }
        for record in records
        if isinstance(data := record.data, Debrief)
    }
    shown, paging = _paged(list(rows.values()), page, DEBRIEFS)
    return paging | {"rows": shown}


def _card_page(context: StudyContext, status: str | None, page: int) -> dict[str, Any]:
    pile = Pile(context.ledger, context.subject.id, "card")
    present = {each.value for each, count in pile.count_by_status().items() if count}
    present |= {"suspended"} if pile.count("is_suspended") else set()
    status = next(
        (each for each in (status, "shaky", "learning", "new", "secure", "suspended") if each in present), None
    )
    condition = "is_suspended" if status == "suspended" else "status = :status AND NOT is_suspended"
    ids, paging = _paged(pile.newest_ids(condition, status=status), page, CARDS_PER_PAGE)
    return paging | {"status": status, "cards": _views_of(context, ids)}


PROGRESS_PAGE = Tool(progress_page, "study", "Progress page", is_verbatim=True, works_offline=True)
