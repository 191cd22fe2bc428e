"""What the progress page shows: a subject's progress, and one page of each of its lists."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from deeptutor_mcp.courses.model import MasteryPath
from deeptutor_mcp.study.cards.lookup import whole_card_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import review_times
from deeptutor_mcp.study.ledger.documents import documents_of
from deeptutor_mcp.study.ledger.items import items_at, items_by_id, items_in
from deeptutor_mcp.study.ledger.piles import Pile
from deeptutor_mcp.study.ledger.records import latest_debriefs
from deeptutor_mcp.study.ledger.session_days import study_days
from deeptutor_mcp.study.mistakes import Misconception, misconceptions_in, mistake_view
from deeptutor_mcp.study.model import Mistake
from deeptutor_mcp.study.planning.schedule import ON_CARDS
from deeptutor_mcp.study.queue import Queue
from deeptutor_mcp.study.reports.agenda import subject_plan
from deeptutor_mcp.study.reports.course_work import CourseStanding
from deeptutor_mcp.study.reports.history import recent_debriefs
from deeptutor_mcp.study.reports.progress import other_subjects, progress_of
from deeptutor_mcp.study.views import Row, as_json

Listed = TypeVar("Listed")

# The rows on one page of each list, by the list's name in the page's address. `page` is the list of cards.
PAGE_SIZES = {"page": 20, "due": 8, "misconceptions": 8, "mistakes": 20, "debriefs": 5}
MISTAKES_UNTIL_OPENED = 3
MAX_OTHER_PATHS = 12
MAX_DOCUMENTS = 30
DAYS_AHEAD = 7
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


def page_view(course: CourseStanding, query: PageQuery, paths: list[MasteryPath], daily: list[Row]) -> Row:
    """Gather the page's data. `paths` are all of the learner's, and `daily` is DeepTutor's count of reviews by day."""
    context = course.context
    subject_id = context.subject.id
    mistakes = items_in(context.ledger, subject_id, Mistake)
    plan = subject_plan(course)
    tasks = [task for task in plan.days[0].tasks if task.action not in ON_CARDS] if plan else []
    steps = [{"action": task.action, "name": task.point_names[0] if task.points else None} for task in tasks]
    own_paths = {path.id for path in course.work.paths}
    sessions = study_days(context.ledger, subject_id, context.today)
    documents = documents_of(context.ledger, subject_id)[:MAX_DOCUMENTS]
    return as_json(progress_of(course)) | {
        "summary_by_language": course.summary.in_each_language() if course.summary else {},
        "today": str(context.today),
        "subject_id": subject_id,
        "other_subjects": {each.id: each.name for each in other_subjects(context)},
        "has_subject": context.subject.is_stored,
        "next_step": steps[0] if steps else None,
        "does_not_fit": plan is not None and plan.is_overfull,
        "todays_work": _todays_work(course),
        "coming_week": _coming_week(course),
        "points_due": [name for task in tasks if task.action == "review_point" for name in task.point_names],
        "other_paths": [_in_brief(path) for path in paths if path.id not in own_paths][:MAX_OTHER_PATHS],
        "daily": _daily_reviews(context, daily),
        "mistakes_by_day": Counter(str(mistake.day) for mistake in mistakes),
        "sessions_by_day": {str(day): count for day, count in sessions.items()},
        "due_page": _due_page(course, query),
        "misconception_page": _misconception_page(misconceptions_in(context, mistakes), query),
        "priorities": [line for each in recent_debriefs(context, most=1) for line in each["priorities"]],
        "documents": [{"title": each.title, "state": each.state} for each in documents],
        "debrief_page": _debrief_page(context, query),
        "card_page": _card_page(context, query),
    }


def _in_brief(path: MasteryPath) -> Row:
    mastered = sum(point.is_assessed_mastered for point in path.points)
    declared = sum(point.is_declared for point in path.points)
    return {"name": path.name, "mastered": mastered, "declared": declared, "points": len(path.points)}


def _daily_reviews(context: StudyContext, in_deeptutor: list[Row]) -> list[Row]:
    """The reviews on each day, in all subjects. Up to the first day with a review here, DeepTutor's count is used."""
    days = [context.today - timedelta(days=back) for back in reversed(range(DAYS_BACK))]
    ours = Counter(map(context.calendar.day_of, review_times(context.ledger, context.calendar.start_of(days[0]))))
    first = min(ours, default=context.today + timedelta(days=1))
    theirs = {row["date"]: row["reviews"] for row in in_deeptutor if row["date"] <= str(first)}
    return [{"date": str(day), "reviews": max(ours[day], theirs.get(str(day), 0)), "mistakes": 0} for day in days]


def _todays_work(course: CourseStanding) -> Row:
    """How much is left to be asked today, in all and of each kind."""
    counts = Queue(course.context, in_words_only=False).counts()
    questions = len(course.due_items)
    return {
        "total": counts.left_today + questions,
        "reviews": counts.to_review - counts.mistakes,
        "mistakes": counts.mistakes,
        "new": counts.new_cards_today,
        "questions": questions,
    }


def _coming_week(course: CourseStanding) -> list[Row]:
    """How many reviews each of the seven days after today has. Tomorrow's include what is left of today's."""
    context = course.context
    tomorrow = Queue(context).tomorrow()
    due_times = (item.due_at for item in course.items if item.due_at is not None)
    questions = Counter(max(tomorrow.context.today, context.calendar.day_of(at)) for at in due_times)
    return [
        {"date": str(day), "weekday": day.weekday(), "count": len(visits) + questions[day]}
        for day, visits in tomorrow.forecast(DAYS_AHEAD).items()
    ]


def _due_page(course: CourseStanding, query: PageQuery) -> Row:
    """A page of today's reviews."""
    context = course.context
    due = [*Queue(context).positions_due(), *(item.position for item in course.due_items)]
    positions, paging = query.page_of("due", due)
    return paging | {"cards": list(map(whole_card_view, items_at(context.ledger, positions)))}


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


def _card_page(context: StudyContext, query: PageQuery) -> Row:
    """A page of the cards with the wanted status, or else with the first status that any card has."""
    cards = Pile(context.ledger, context.subject.id, "card")
    counts = {status.value: count for status, count in cards.count_by_status().items()}
    counts["suspended"] = cards.count_suspended()
    statuses = (query.status or "", "shaky", "learning", "new", "secure", "suspended")
    status = next((each for each in statuses if counts.get(each)), None)
    ids, paging = query.page_of("page", cards.newest_ids(status) if status else [])
    return paging | {"status": status, "cards": list(map(whole_card_view, items_by_id(context.ledger, ids)))}
