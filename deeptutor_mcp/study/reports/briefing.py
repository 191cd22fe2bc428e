"""The briefing that `start_session` gives a tutor. Its size is limited, however long the history is.

The ledger is this service's study record, and DeepTutor is sent a copy of it. A debrief is a session's summary.
A field that has a default is left out of the reply while it has that value.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.errors import shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.study.cards.lookup import card_view
from deeptutor_mcp.study.checks.outlook import Outlook
from deeptutor_mcp.study.checks.readiness import names_by_step
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.changes import undelivered_writes
from deeptutor_mcp.study.ledger.checks import unfinished_checks, unjudged_answers
from deeptutor_mcp.study.ledger.copies import copy_state
from deeptutor_mcp.study.ledger.documents import documents_of
from deeptutor_mcp.study.ledger.items import has_items, items_in, marked_for_the_tutor, only
from deeptutor_mcp.study.ledger.learner import learner_settings
from deeptutor_mcp.study.ledger.piles import own_questions
from deeptutor_mcp.study.ledger.records import has_records
from deeptutor_mcp.study.ledger.session_days import count_finished, since_last_finish, unknown_points
from deeptutor_mcp.study.ledger.subjects import all_subjects
from deeptutor_mcp.study.mistakes import misconceptions_in, mistake_view
from deeptutor_mcp.study.model import DEFAULT_SUBJECT, AskedQuestion, Item, Mistake
from deeptutor_mcp.study.planning.schedule import Plan
from deeptutor_mcp.study.queue import Lesson, Queue, due_counts
from deeptutor_mcp.study.reports.agenda import Agenda, Step, agenda_for, subject_plan
from deeptutor_mcp.study.reports.course_work import CourseStanding, CourseWork
from deeptutor_mcp.study.reports.history import recent_debriefs
from deeptutor_mcp.study.reports.progress import PaceReport, other_subjects, pace_report
from deeptutor_mcp.study.reports.trend import missed_again_and_again
from deeptutor_mcp.study.session_days import counts_of, latest_named, practised_in
from deeptutor_mcp.study.subjects.editing import ARCHIVED
from deeptutor_mcp.study.subjects.goals import benchmarks_over_time, goal_view, is_benchmark_day
from deeptutor_mcp.study.views import Row, unless_empty
from deeptutor_mcp.text.likeness import close_names, normal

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

RULES = [
    "Ask one thing at a time, and let the learner try before you hint, correct or show a card's back.",
    "Follow the agenda in order. The other fields are its material.",
    "Give a card the result free only if the learner recalled it with no hint.",
    "Report only what happened: no invented minutes or scores, and nothing about the learner's character.",
    "When the learner ends the session, call finish_session with this session_id. It saves everything at once.",
]
BACKLOG = (
    "More reviews are due than the field plan lists, and get_due_cards gives the rest. New cards wait until the "
    "reviews are done."
)
ON_POINTS = "Only start_check earns mastery. Report other work on a point in finish_session's point_results."
TEACH_ANEW = (
    "Quizzing has not fixed the cards in missed_again_and_again. Teach each anew, with a fresh example or a hook."
)
ASKED_ABOUT = (
    'The learner marked the cards in asked_about "ask my tutor". Explain them first. Each is listed until you call '
    "edit_card with its id in cards and ask_tutor false."
)
TO_JUDGE = (
    "Judge these answers first. Call answer_check with only check_id to see them, and then again with your "
    "verdicts as judged."
)
UNDELIVERED = (
    "These writes are saved and counted here, but have not reached DeepTutor. Waiting ones arrive by themselves. "
    f"Tell the learner of failed ones: the owner can show, retry or discard them with `{MANAGE} writes`."
)
HELD = (
    "The service is now set to another DeepTutor or user than this study record was kept for, so DeepTutor gets no "
    f"copy. Studying works as usual. The owner should run `{MANAGE} doctor`."
)
SHARED = (
    "Another installation of this service is saving study data to the same DeepTutor, and what is studied there is not "
    f"counted here. Tell the learner. The owner should point every app at one installation; `{MANAGE} doctor` says how."
)
HOW_TO_BEGIN = (
    "This subject has no goal, cards or sessions yet. Ask what the learner wants to learn and by when, save it with "
    "set_study_goal under a subject name, and teach. create_mastery_path and log_cards are optional."
)
CHOOSE = (
    "The learner has these courses and paths in DeepTutor. Ask which to study, and call start_session with its name as "
    "subject. For something new, save it with set_study_goal under a subject name, and teach."
)
CARRY_ON = (
    "This is the first chat on this subject, but the learner has begun it in DeepTutor. Carry on from the agenda."
)


@dataclass(frozen=True)
class Beginning:
    """What to do in a subject that has nothing in it yet. For any other subject, all of this is empty."""

    advice: str = ""
    similar_names: list[str] = field(default_factory=list)
    # What the learner could choose from.
    courses: list[Row] = field(default_factory=list)
    paths: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class Instructions:
    """The part of the briefing that is never cut."""

    today: date
    timezone: str
    rules: list[str]
    did_you_mean: list[str] = field(default_factory=list)
    how_to_begin: str = ""
    notice: str | None = None
    awaiting_judgement: list[Row] = field(default_factory=list)
    about_awaiting_judgement: str = ""
    about_undelivered_writes: str = ""


@dataclass(frozen=True)
class FirstCards:
    """The few cards that the session begins with, and their answers."""

    focus: list[Row]
    review: list[Row]
    new: list[Row]
    benchmark_day: bool


@dataclass(frozen=True, kw_only=True)
class Material:
    """The part of the briefing that is cut to fit, with what matters most first."""

    subject: str
    readiness_summary: str | None = None
    agenda: list[Step]
    minutes_today: int
    about_the_agenda: str = ""
    goal: Row | None
    learner_rules: list[str]
    end_words: list[str]
    sessions_finished: int
    recent_debriefs: list[Row]
    since_last_debrief: list[Row] = field(default_factory=list)
    asked_about: Row | None = None
    open_misconceptions: list[Row]
    due: dict[str, int]
    plan: FirstCards
    missed_again_and_again: list[Row] = field(default_factory=list)
    next_point: Row | None
    # The names of the first few points to repair, to check and to learn.
    points: dict[str, list[str]] = field(default_factory=dict)
    pace: PaceReport | None = None
    outlook: Outlook | None = None
    in_deeptutor: Row | None = None
    latest_benchmark: Row | None = None
    open_checks: list[Row] = field(default_factory=list)
    unknown_points: list[str] = field(default_factory=list)
    documents_by_search_state: dict[str, int] = field(default_factory=dict)
    undelivered_writes: Row | None = None
    other_subjects: list[str]
    due_in_other_subjects: list[Row] = field(default_factory=list)
    archived_subjects: list[str] = field(default_factory=list)
    courses: list[Row] = field(default_factory=list)
    paths: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class Briefing:
    instructions: Instructions
    material: Material


def briefing_for(
    context: StudyContext, work: CourseWork, may_use: Callable[[str], bool], minutes: int | None
) -> Briefing:
    """The briefing for a session of so many `minutes`, or else for what is left of the day's usual time."""
    ledger = context.ledger
    subject = context.subject
    goal = context.goal
    course = CourseStanding(context, work)
    queue = Queue(context)
    plan = subject_plan(course, minutes)
    debriefs = recent_debriefs(context, most=3)
    agenda = agenda_for(course, plan, debriefs[0]["priorities"] if debriefs else [], may_use, minutes)
    lesson = queue.lesson(MOST_NEW_CARDS)
    if minutes is not None:
        lesson = _within(agenda, lesson, queue)
    beginning = _beginning(context, work)
    has_goal = bool(goal.model_dump(exclude_none=True))
    material = Material(
        subject=subject.name,
        readiness_summary=course.summary.sentence() if course.summary else None,
        agenda=agenda.steps,
        minutes_today=agenda.minutes,
        about_the_agenda=agenda.about,
        goal=goal_view(goal, context.today) | {"mission": goal.mission} if has_goal else None,
        learner_rules=goal.rules or [],
        end_words=goal.end_words or [],
        sessions_finished=count_finished(ledger, subject.id),
        recent_debriefs=debriefs,
        since_last_debrief=_since_last_debrief(context),
        asked_about=_asked_about(context),
        open_misconceptions=_open_misconceptions(context),
        due=queue.counts().as_json() | {"deeptutor_questions": own_questions(ledger).count_due(context.now)},
        plan=FirstCards(
            _with_answers(lesson.focus),
            _with_answers(lesson.review),
            _with_answers(lesson.new),
            benchmark_day=is_benchmark_day(context),
        ),
        missed_again_and_again=[
            card_view(card, with_answer=True) | {"lapses": card.schedule.lapses}
            for card in missed_again_and_again(context, most=2)
        ],
        next_point=_next_point(course, plan),
        points=names_by_step(course.points),
        pace=pace_report(course),
        outlook=course.outlook,
        in_deeptutor=_in_deeptutor(course),
        latest_benchmark=_latest_benchmark(context),
        open_checks=[
            {"check_id": check.id, "title": check.title, "questions_left": left}
            for check, left in unfinished_checks(ledger, most=3, subject_id=subject.id)
        ],
        unknown_points=unknown_points(ledger, subject.id, most=5),
        documents_by_search_state=dict(Counter(each.state for each in documents_of(ledger, subject.id))),
        undelivered_writes=_undelivered(context),
        other_subjects=[each.name for each in other_subjects(context)[:MAX_SUBJECTS]],
        due_in_other_subjects=_due_elsewhere(context),
        archived_subjects=[each.name for each in all_subjects(ledger) if each.is_archived][:MAX_SUBJECTS],
        courses=beginning.courses,
        paths=beginning.paths,
    )
    rules_that_may_apply = {
        BACKLOG: lesson.has_backlog,
        ON_POINTS: bool(material.points),
        TEACH_ANEW: bool(material.missed_again_and_again),
        ASKED_ABOUT: bool(material.asked_about) and may_use("edit_card"),
    }
    to_judge = _awaiting_judgement(context)
    instructions = Instructions(
        today=context.today,
        timezone=context.calendar.zone,
        rules=RULES + [rule for rule, applies in rules_that_may_apply.items() if applies],
        did_you_mean=beginning.similar_names,
        how_to_begin=beginning.advice,
        notice=_notice(context, work),
        awaiting_judgement=to_judge,
        about_awaiting_judgement=TO_JUDGE if to_judge else "",
        about_undelivered_writes=UNDELIVERED if material.undelivered_writes else "",
    )
    return Briefing(instructions, material)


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
        return {
            name: each if name.endswith("id") or name in _NEVER_CUT else _clipped(each, most_chars, most_rows)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_clipped(each, most_chars, most_rows) for each in value[:most_rows]]
    return f"{value[:most_chars]}…" if isinstance(value, str) and len(value) > most_chars else value


def _notice(context: StudyContext, work: CourseWork) -> str | None:
    """The most urgent warning about the subject, or about copying the ledger to DeepTutor."""
    copy = copy_state(context.ledger)
    if context.subject.is_archived:
        return ARCHIVED
    if copy.is_held:
        return HELD
    if copy.is_shared(context.now):
        return SHARED
    if copy.is_barred:
        return "This account is barred from notebooks and imports, so DeepTutor gets only cards and mistakes."
    path = context.goal.path_id
    names = work.linked.path_names
    if work.was_read and path and path not in names and normal(path) not in map(normal, names.values()):
        return "The goal's path no longer exists. Link another with set_study_goal."
    return None


def _beginning(context: StudyContext, work: CourseWork) -> Beginning:
    ledger = context.ledger
    subject = context.subject
    if not learner_settings(ledger).is_imported or has_records(ledger, subject.id) or has_items(ledger, subject.id):
        return Beginning()
    if work.is_linked:
        return Beginning(CARRY_ON)
    courses = [{"course_id": each.id, "name": each.name} for each in work.linked.courses]
    paths = [{"path_id": path_id, "name": name} for path_id, name in work.linked.path_names.items()]
    known = [each.name for each in other_subjects(context)] + [row["name"] for row in courses + paths]
    similar = [] if subject.name == DEFAULT_SUBJECT else close_names(subject.name, known)[:3]
    advice = CHOOSE if courses or paths else HOW_TO_BEGIN
    if similar:
        advice = (
            f"Did you mean {shown(similar[0], 200)}? If so, call start_session again with that subject, before you "
            f"save anything. If {shown(subject.name)} is something new, save it with set_study_goal, and teach."
        )
    return Beginning(advice, similar, courses[:MAX_SUBJECTS], paths[:MAX_SUBJECTS])


def _next_point(course: CourseStanding, plan: Plan | None) -> Row | None:
    """The point of today's first lesson, or else the point that DeepTutor proposes.

    The plan goes first because DeepTutor knows nothing of the deadline or of results in chats.
    """
    steps = [{"path_id": path.id} | path.next_step for path in course.work.paths if not path.is_syllabus]
    unfinished = [step for step in steps if step["knowledge_point_id"]]
    step = next(iter(unfinished + steps), None)
    point_id = step["knowledge_point_id"] if step else None
    todays_tasks = plan.days[0].tasks if plan else []
    lesson = next((task for task in todays_tasks if task.action in ("learn", "repair")), None)
    if lesson and lesson.points[0].stored.id != point_id:
        point = lesson.points[0]
        named = {"knowledge_point_id": point.stored.id, "knowledge_point_name": point.stored.name}
        return {"path_id": point.readiness.path_id, "action": lesson.action} | named
    if step and any(each.key == (step["path_id"], point_id) and each.next_step == "check" for each in course.points):
        return step | {"proposal": "Do not teach it from the start: check it with start_check."}
    return step


def _in_deeptutor(standing: CourseStanding) -> Row | None:
    """The linked course and paths, with their open mistakes and due questions."""

    def view(item: Item) -> Row:
        options = unless_empty(options=[f"{label}. {text}" for label, text in item.options.items()])
        return {"id": item.id, "question": item.front, **options, "correct_answer": item.back}

    course = standing.work.linked.course
    paths = [path for path in standing.work.paths if not path.is_syllabus]
    if not (course or paths):
        return None
    mistakes = [item for item in only(AskedQuestion, standing.items) if item.is_open_mistake]
    return {
        "course": course and {"course_id": course.id, "name": course.name},
        "paths": [{"name": path.name, "path_id": path.id} | path.next_step for path in paths],
        "open_mistakes": [view(item) | {"learner_answer": item.learner_answer} for item in mistakes[:MAX_QUESTIONS]],
        "due_questions": list(map(view, standing.due_items[:MAX_QUESTIONS])),
        "counts": standing.counts(),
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
    cards = [card_view(item, with_answer=True) | {"subject": context.home_of(item).subject.name} for item in items[:5]]
    return {"total": len(items), "cards": cards} if items else None


def _awaiting_judgement(context: StudyContext) -> list[Row]:
    by_check: dict[str, list[str]] = {}
    for answer in unjudged_answers(context.ledger, context.subject.id, most=60):
        by_check.setdefault(answer.check_id, []).append(answer.question_id)
    return [{"check_id": check_id, "question_ids": ids} for check_id, ids in by_check.items()][:5]


def _due_elsewhere(context: StudyContext) -> list[Row]:
    rows: list[Row] = [{"subject": each.name} | due_counts(context.on(each)) for each in other_subjects(context)]
    busy = [row for row in rows if row["reviews"] or row["mistakes"]]
    return sorted(busy, key=lambda row: -row["reviews"] - row["mistakes"])[:MAX_SUBJECTS]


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
    counts = {"waiting": len(writes) - len(failures), "failed": len(failures)}
    return counts | unless_empty(latest_failures=failures[-3:]) if writes else None
