"""What the progress page shows: a subject's progress, and one page of each of its lists."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TypeVar

from deeptutor_mcp.courses.model import MasteryPath
from deeptutor_mcp.study.cards.lookup import whole_card_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import review_times
from deeptutor_mcp.study.ledger.documents import documents_of
from deeptutor_mcp.study.ledger.items import items_at, items_by_id, items_in
from deeptutor_mcp.study.ledger.records import latest_debriefs
from deeptutor_mcp.study.mistakes import Misconception, misconceptions_in, mistake_view
from deeptutor_mcp.study.model import Mistake
from deeptutor_mcp.study.planning.frames import count_by_due_day
from deeptutor_mcp.study.planning.model import ON_CARDS
from deeptutor_mcp.study.reports.history import recent_debriefs
from deeptutor_mcp.study.reports.progress import other_subjects, progress_of
from deeptutor_mcp.study.reports.standing import Standing
from deeptutor_mcp.study.views import Row

Listed = TypeVar("Listed")

# The rows on one page of each list, by the list's name in the page's address. `page` is the list of cards.
PAGE_SIZES = {"page": 20, "due": 8, "misconceptions": 8, "mistakes": 20, "debriefs": 5}
MISTAKES_UNTIL_OPENED = 3
MAX_OTHER_PATHS = 12
MAX_DOCUMENTS = 30
DAYS_BACK = 90


@dataclass(frozen=True)
class PageQuery:
    # The status whose cards are listed, and the id of any mistake of the misconception that is opened.
    status: str | None
    misconception: str | None
    # The page number of each list in PAGE_SIZES that is not on its first page.
    pages: Mapping[str, int]

    def page_of(self, name: str, rows: Sequence[Listed]) -> tuple[Sequence[Listed], Row]:
        """The rows on the wanted page of the list `name`, and the page number with the number of pages."""
        size = PAGE_SIZES[name]
        pages = max(1, math.ceil(len(rows) / size))
        page = max(1, min(self.pages.get(name, 1), pages))
        return rows[(page - 1) * size : page * size], {"page": page, "pages": pages}


def page_view(standing: Standing, query: PageQuery, paths: list[MasteryPath], daily: list[Row]) -> Row:
    """Gather the page's data. `paths` are all of the learner's, and `daily` is DeepTutor's count of reviews by day."""
    context = standing.context
    subject_id = context.subject.id
    mistakes = items_in(context.ledger, subject_id, Mistake)
    tasks = [] if standing.is_over else [task for task in standing.plan.days[0].tasks if task.action not in ON_CARDS]
    next_step = {"action": tasks[0].action, "name": next(iter(tasks[0].point_names), None)} if tasks else None
    own_paths = {path.id for path in standing.work.paths}
    documents = documents_of(context.ledger, subject_id)[:MAX_DOCUMENTS]
    return progress_of(standing) | {
        "summary_by_language": standing.sentence_by_language,
        "today": context.today,
        "subject_id": subject_id,
        "other_subjects": {each.id: each.name for each in other_subjects(context)},
        "has_subject": context.subject.is_stored,
        "next_step": next_step,
        "does_not_fit": not standing.is_over and standing.plan.is_overfull,
        "todays_work": _todays_work(standing),
        "coming_week": _coming_week(standing),
        "points_due": [name for task in tasks if task.action == "review_point" for name in task.point_names],
        "other_paths": [_in_brief(path) for path in paths if path.id not in own_paths][:MAX_OTHER_PATHS],
        "reviews_by_day": _reviews_by_day(context, daily),
        "mistakes_by_day": Counter(mistake.day for mistake in mistakes),
        "sessions_by_day": standing.study_days,
        "due_page": _due_page(standing, query),
        "misconception_page": _misconception_page(misconceptions_in(context, mistakes), query),
        "priorities": [line for each in recent_debriefs(context, most=1) for line in each.priorities],
        "documents": [{"title": each.title, "state": each.state} for each in documents],
        "debrief_page": _debrief_page(context, query),
        "card_page": _card_page(standing, query),
    }


def _in_brief(path: MasteryPath) -> Row:
    mastered = sum(point.is_assessed_mastered for point in path.points)
    declared = sum(point.is_declared for point in path.points)
    return {"name": path.name, "mastered": mastered, "declared": declared, "points": len(path.points)}


def _reviews_by_day(context: StudyContext, in_deeptutor: list[Row]) -> dict[date, int]:
    """The reviews on each day, in all subjects. Up to the first day with a review here, DeepTutor's count is used."""
    days = [context.today - timedelta(days=back) for back in reversed(range(DAYS_BACK))]
    ours = Counter(map(context.calendar.day_of, review_times(context.ledger, context.calendar.start_of(days[0]))))
    first = min(ours, default=context.today + timedelta(days=1))
    theirs = {row["date"]: row["reviews"] for row in in_deeptutor if row["date"] <= str(first)}
    return {day: max(ours[day], theirs.get(str(day), 0)) for day in days}


def _todays_work(standing: Standing) -> Row:
    """How much is left to be asked today, in all and of each kind."""
    counts = standing.due
    questions = len(standing.due_in_course)
    return {
        "total": counts.left_today + questions,
        "reviews": counts.to_review - counts.mistakes,
        "mistakes": counts.mistakes,
        "new": counts.new_cards_today,
        "questions": questions,
    }


def _coming_week(standing: Standing) -> list[Row]:
    """The coming week's reviews, with the course's questions."""
    questions = count_by_due_day(standing.tomorrow.context, standing.course_items)
    return [
        {"date": day, "weekday": day.weekday(), "count": count + questions[day]}
        for day, count in standing.coming_week.items()
    ]


def _due_page(standing: Standing, query: PageQuery) -> Row:
    """A page of today's reviews."""
    due = [*standing.queue.positions_due(), *(item.position for item in standing.due_in_course)]
    positions, paging = query.page_of("due", due)
    return paging | {"cards": list(map(whole_card_view, items_at(standing.context.ledger, positions)))}


def _misconception_page(found: list[Misconception], query: PageQuery) -> Row:
    """The misconception that is opened, or else a page of them all: the open and most frequent first."""

    def view(misconception: Misconception, history: Sequence[Mistake]) -> Row:
        rows = [mistake_view(mistake) | {"options": mistake.options} for mistake in history]
        return misconception.summary() | {"history": rows}

    for each in found:
        if any(mistake.id == query.misconception for mistake in each.history):
            history, paging = query.page_of("mistakes", each.history)
            return paging | {"is_opened": True, "rows": [view(each, history)]}
    ranked = sorted(found, key=lambda each: (not each.is_open, -len(each.history)))
    shown, paging = query.page_of("misconceptions", ranked)
    return paging | {"is_opened": False, "rows": [view(each, each.history[:MISTAKES_UNTIL_OPENED]) for each in shown]}


def _debrief_page(context: StudyContext, query: PageQuery) -> Row:
    """A page of the sessions' summaries. One that was sent twice in the same words shows once."""
    rows = {
        (data.session, data.day, summary): {"date": str(data.day), "client": data.client, "debrief": summary}
        for summary, data in latest_debriefs(context.ledger, context.subject.id)
    }
    shown, paging = query.page_of("debriefs", list(rows.values()))
    return paging | {"rows": shown}


def _card_page(standing: Standing, query: PageQuery) -> Row:
    """A page of the cards with the wanted status, or else with the first status that any card has."""
    cards = standing.cards
    counts = standing.cards_by_status | {"suspended": cards.count_suspended()}
    statuses = (query.status or "", "shaky", "learning", "new", "secure", "suspended")
    status = next((each for each in statuses if counts.get(each)), None)
    ids, paging = query.page_of("page", cards.newest_ids(status) if status else [])
    return paging | {"status": status, "cards": list(map(whole_card_view, items_by_id(cards.ledger, ids)))}
