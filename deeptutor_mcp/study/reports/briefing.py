"""The briefing that `start_session` gives a tutor. Its size is limited, however long the history is.

The ledger is this service's study record, and DeepTutor is sent a copy of it. A debrief is a session's summary.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.courses.model import MasteryPath
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.checks.readiness import names_by_step
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.changes import undelivered_writes
from deeptutor_mcp.study.ledger.checks import unfinished_checks
from deeptutor_mcp.study.ledger.documents import documents_of
from deeptutor_mcp.study.ledger.items import items_in, marked_for_the_tutor, only
from deeptutor_mcp.study.ledger.piles import deeptutor_questions
from deeptutor_mcp.study.ledger.session_days import count_finished, since_last_finish, unknown_points
from deeptutor_mcp.study.ledger.subjects import all_subjects
from deeptutor_mcp.study.mistakes import misconceptions_in, mistake_view
from deeptutor_mcp.study.model import AskedQuestion, Item, Mistake
from deeptutor_mcp.study.planning.model import Plan
from deeptutor_mcp.study.queue import Queue
from deeptutor_mcp.study.reports.agenda import Agenda, agenda_for
from deeptutor_mcp.study.reports.history import recent_debriefs
from deeptutor_mcp.study.reports.instructions import Beginning, beginning_of, instructions_for
from deeptutor_mcp.study.reports.lesson import Lesson, lesson_from
from deeptutor_mcp.study.reports.progress import other_subjects, pace_view
from deeptutor_mcp.study.reports.standing import Standing
from deeptutor_mcp.study.reports.trend import missed_again_and_again
from deeptutor_mcp.study.session_days import counts_of, latest_named, practised_in
from deeptutor_mcp.study.subjects.benchmarks import benchmarks_over_time, is_benchmark_day
from deeptutor_mcp.study.subjects.goals import goal_view
from deeptutor_mcp.study.views import Row, as_json, unless_empty

# This leaves room for the result's wrapper within 8,000 characters.
MAX_CHARS = 7900
# Once texts are cut to this length, rows are dropped from lists before texts are cut further.
SHORTEST_TEXT = 60
MAX_SUBJECTS = 8
MAX_QUESTIONS = 4
MOST_NEW_CARDS = 3
_NEVER_CUT = (
    "subject", "date", "deadline", "until", "status", "result", "tool", "since", "proposal", "readiness_summary",
    "action", "call",
)  # fmt: skip


@dataclass(frozen=True)
class Briefing:
    # The instructions are never cut. The material is cut to fit, and has what matters most first.
    instructions: Row
    material: Row
    beginning: Beginning


def briefing_for(standing: Standing, may_use: Callable[[str], bool]) -> Briefing:
    context = standing.context
    ledger = context.ledger
    subject = context.subject
    goal = context.goal
    debriefs = recent_debriefs(context, most=3)
    agenda = agenda_for(standing, debriefs[0].priorities if debriefs else [], may_use)
    lesson = lesson_from(standing.queue, MOST_NEW_CARDS)
    if standing.minutes is not None:
        lesson = _within(agenda, lesson, standing.queue)
    beginning = beginning_of(context, standing.work)
    has_goal = bool(goal.model_dump(exclude_none=True))
    material = {
        "subject": subject.name,
        **unless_empty(readiness_summary=standing.sentence),
        "agenda": [as_json(step) for step in agenda.steps],
        "minutes_today": agenda.minutes,
        **unless_empty(about_the_agenda=agenda.about),
        "goal": goal_view(goal, context.today) | {"mission": goal.mission} if has_goal else None,
        "learner_rules": goal.rules or [],
        "end_words": goal.end_words or [],
        "sessions_finished": count_finished(ledger, subject.id),
        "recent_debriefs": debriefs,
        **unless_empty(since_last_debrief=_since_last_debrief(context), asked_about=_asked_about(context)),
        "open_misconceptions": _open_misconceptions(context),
        "due": standing.due.as_json() | {"deeptutor_questions": deeptutor_questions(ledger).count_due(context.now)},
        "plan": {
            "focus": _with_answers(lesson.focus),
            "review": _with_answers(lesson.review),
            "new": _with_answers(lesson.new),
            "benchmark_day": is_benchmark_day(context),
        },
        "next_point": _next_point(standing.plan),
        "other_subjects": [each.name for each in other_subjects(context)[:MAX_SUBJECTS]],
    } | unless_empty(
        missed_again_and_again=[
            card_view(card, with_answer=True) | {"lapses": card.schedule.lapses}
            for card in missed_again_and_again(context, most=2)
        ],
        points=names_by_step(standing.points),
        pace=pace_view(standing),
        outlook=standing.outlook,
        in_deeptutor=_in_deeptutor(standing),
        latest_benchmark=_latest_benchmark(context),
        open_checks=[
            {"check_id": check.id, "title": check.title, "questions_left": left}
            for check, left in unfinished_checks(ledger, most=3, subject_id=subject.id)
        ],
        unknown_points=unknown_points(ledger, subject.id, most=5),
        documents_by_search_state=Counter(each.state for each in documents_of(ledger, subject.id)),
        undelivered_writes=_undelivered(context),
        due_in_other_subjects=_due_elsewhere(context),
        archived_subjects=[each.name for each in all_subjects(ledger) if each.is_archived][:MAX_SUBJECTS],
        courses=beginning.courses[:MAX_SUBJECTS],
        paths=beginning.paths[:MAX_SUBJECTS],
    )
    instructions = instructions_for(standing, beginning, material.keys(), may_use, has_backlog=lesson.has_backlog)
    return Briefing(instructions, as_json(material), beginning)


def _within(agenda: Agenda, lesson: Lesson, queue: Queue) -> Lesson:
    """Cut the lesson's cards to the minutes that the agenda's other steps leave. The agenda's own cards stay first."""
    most = agenda.minutes - sum(step.minutes for step in agenda.steps if step.action != "cards")
    cards = [*lesson.review, *lesson.focus, *lesson.new]
    if len(cards) <= most:
        return lesson
    dealt = queue.next_items(most, only="cards")
    dealt_ids = {card.id for card in (*dealt.reviews, *dealt.new)}
    kept = sorted(cards, key=lambda card: card.id not in dealt_ids)[:most]
    return Lesson(
        focus=[card for card in lesson.focus if card in kept],
        review=[card for card in lesson.review if card in kept],
        new=[card for card in lesson.new if card in kept],
        has_backlog=False,
    )


def _with_answers(cards: list[Item]) -> list[Row]:
    return [card_view(card, with_answer=True) for card in cards]


def fitted(instructions: Row, material: Row) -> Row:
    """Join the instructions and the material within MAX_CHARS, by cutting the material's texts and then its lists."""
    most_chars = 1200
    most_rows = 20
    while True:
        whole: Row = instructions | _clipped(material, most_chars, most_rows)
        if len(compact(whole)) <= MAX_CHARS or most_chars <= 1:
            return whole
        if most_chars <= SHORTEST_TEXT and most_rows > 2:
            most_rows -= 1
        else:
            most_chars = most_chars * 4 // 5


def _clipped(value: Any, most_chars: int, most_rows: int) -> Any:
    if isinstance(value, dict):
        to_cut = [name for name in value if not name.endswith("id") and name not in _NEVER_CUT]
        return value | {name: _clipped(value[name], most_chars, most_rows) for name in to_cut}
    if isinstance(value, list):
        return [_clipped(each, most_chars, most_rows) for each in value[:most_rows]]
    if isinstance(value, str) and len(value) > most_chars:
        return f"{value[:most_chars]}…"
    return value


def _next_point(plan: Plan, path_id: str | None = None) -> Row | None:
    """The point to work on next, in all paths or in one.

    DeepTutor's own proposal is not used, because it knows nothing of the deadline or of results in chats.
    """
    found = plan.next_task(path_id)
    if found is None:
        return None
    task, point = found
    view = {
        "path_id": point.readiness.path_id,
        "action": task.action,
        "knowledge_point_id": point.stored.id,
        "knowledge_point_name": point.stored.name,
    }
    if task.action not in ("learn", "repair"):
        view["proposal"] = "Do not teach it from the start: check it with start_check."
    return view


def _in_deeptutor(standing: Standing) -> Row | None:
    """The linked course and paths, with their open mistakes and due questions."""

    def view(item: Item) -> Row:
        options = unless_empty(options=[f"{label}. {text}" for label, text in item.options.items()])
        return {"id": item.id, "question": item.front, **options, "correct_answer": item.back}

    def with_next_point(path: MasteryPath) -> Row:
        return {"name": path.name, "path_id": path.id} | (_next_point(standing.plan, path.id) or {})

    course = standing.work.linked.course
    paths = [path for path in standing.work.paths if not path.is_syllabus]
    if not (course or paths):
        return None
    mistakes = [item for item in only(AskedQuestion, standing.course_items) if item.is_open_mistake]
    return {
        "course": course and {"course_id": course.id, "name": course.name},
        "paths": [with_next_point(path) for path in paths],
        "open_mistakes": [view(item) | {"learner_answer": item.learner_answer} for item in mistakes[:MAX_QUESTIONS]],
        "due_questions": list(map(view, standing.due_in_course[:MAX_QUESTIONS])),
        "counts": standing.course_counts(),
    }


def _open_misconceptions(context: StudyContext) -> list[Row]:
    recent = items_in(context.ledger, context.subject.id, Mistake, most=100)
    found = misconceptions_in(context, [mistake for mistake in recent if not mistake.is_suspended])
    shown_fields = ("misconception", "seen", "entry_id", "question", "learner_answer", "correct_answer")
    rows = [mistake_view(each.history[0]) | each.summary() for each in found if each.is_open]
    return [{name: row[name] for name in shown_fields} for row in rows[:5]]


def _asked_about(context: StudyContext) -> Row | None:
    """The cards that the learner has marked "ask my tutor", in any subject: how many, and the first few."""
    items = marked_for_the_tutor(context.ledger, context.subject.id)
    cards = [
        card_view(item, with_answer=True) | {"subject": context.for_subject_of(item).subject.name} for item in items[:5]
    ]
    return {"total": len(items), "cards": cards} if items else None


def _due_elsewhere(context: StudyContext) -> list[Row]:
    counts = {each.name: Queue(context.for_subject(each)).counts() for each in other_subjects(context)}
    busy = [name for name, due in counts.items() if due.reviews or due.mistakes]
    busy.sort(key=lambda name: counts[name].reviews + counts[name].mistakes, reverse=True)
    return [{"subject": name} | counts[name].as_json() for name in busy[:MAX_SUBJECTS]]


def _latest_benchmark(context: StudyContext) -> Row | None:
    """The measures of the latest day that has any. The whole history is read only if recent records have none."""
    rows = benchmarks_over_time(context, latest=30) or benchmarks_over_time(context)
    if not rows:
        return None
    measures = [
        {"name": name, "value": value} | unless_empty(unit=rows[-1]["units"].get(name))
        for name, value in rows[-1]["measures"].items()
        if value is not None
    ]
    return {"date": rows[-1]["date"], "measures": measures[:6]}


def _since_last_debrief(context: StudyContext) -> list[Row]:
    """What was done in chats that sent no debrief, newest first."""
    rows = []
    for day in since_last_finish(context.ledger, context.subject.id, most=2):
        practised = practised_in(context.ledger, day, with_mistakes=True)
        latest = [{"question": question, "result": result} for question, result in latest_named(practised, most=8)]
        if practised:
            results = counts_of(day, practised)
            rows.append({"date": str(day.day), "client": day.client, "results": results, "latest": latest})
    return rows


def _undelivered(context: StudyContext) -> Row | None:
    """The writes that DeepTutor has not had yet. An import's are left out, since its receipt shows its progress."""
    writes = undelivered_writes(context.ledger, with_bulk=False)
    failures = [
        {"write_id": each.id, "date": str(context.calendar.day_of(each.at)), "tool": each.tool, "reason": each.reason}
        for each in writes
        if each.has_failed
    ]
    if not writes:
        return None
    counts = {"waiting": len(writes) - len(failures), "failed": len(failures)}
    return counts | unless_empty(latest_failures=failures[-3:])
