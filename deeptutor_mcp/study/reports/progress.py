"""A subject's progress: counts of what is stored, and estimates of the exam score and of the cards' recall.

Each class here is a part of a reply. A field that has a default is left out of the reply while it has that value.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import date

from deeptutor_mcp.courses.model import MasteryPath, PointKey
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.checks.outlook import Outlook
from deeptutor_mcp.study.checks.pace import Status
from deeptutor_mcp.study.checks.readiness import PointReport, State, counts_by_state, names_by_step
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import streak_of
from deeptutor_mcp.study.ledger.counts import PointMistakes, count_misconceptions, mistakes_by_point
from deeptutor_mcp.study.ledger.piles import Pile, own_questions
from deeptutor_mcp.study.ledger.session_days import count_finished, latest_finished, minutes_reported, study_days
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.queue import Queue
from deeptutor_mcp.study.records import Observation
from deeptutor_mcp.study.reports.course_work import CourseStanding
from deeptutor_mcp.study.reports.trend import recall_on_the_deadline, trend_of
from deeptutor_mcp.study.subjects.goals import benchmarks_over_time, goal_view
from deeptutor_mcp.study.views import Row
from deeptutor_mcp.text.plurals import counted

RECENT_SESSIONS = 10

_PLACEMENT = (
    "Too few answers to say what the learner would score. Propose a placement check: one question on each point."
)


@dataclass(frozen=True)
class PaceReport:
    status: Status
    # The score that steady progress to the target would have reached today.
    score_needed_today: float | None
    days_left: int
    since: date
    points: int
    # The lead over `score_needed_today`, as a number of average points. It is negative when the learner is behind.
    points_ahead: int
    points_left: int
    left_but_seen_to_go_well: int
    # Says what the counts of points mean.
    about_the_points: str


@dataclass(frozen=True)
class FinishedSession:
    session_id: str | None
    date: date
    client: str


@dataclass(frozen=True)
class SessionCounts:
    total: int
    days_with_a_session: int
    participation_streak_days: int
    minutes_observed: float | None
    sessions_with_minutes: int
    recent: list[FinishedSession]


@dataclass(frozen=True)
class MistakeCounts:
    total: int
    due_for_review: int
    open_misconceptions: int
    resolved_misconceptions: int


@dataclass(frozen=True)
class Assessment:
    mastered: bool
    level: float


@dataclass(frozen=True)
class Declaration:
    mastered: bool
    note: str


@dataclass(frozen=True)
class SeenInChats:
    """What chats saw of one point, without the results that DeepTutor's grader has recorded."""

    mistakes: int
    unresolved: int
    sessions: int
    last: date
    results: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class PointProgress:
    id: str
    name: str
    assessed_by_deeptutor: Assessment | None
    declared_by_learner: Declaration | None
    observed_in_chats: SeenInChats | None


@dataclass(frozen=True)
class PathProgress:
    path_id: str
    name: str
    knowledge_points: list[PointProgress]


@dataclass(frozen=True)
class ReadinessReport:
    summary: str | None
    counts: dict[str, int]
    points: list[PointReport]
    about_counts: str = (
        "These count points, not answers. A point is assessed once DeepTutor counts it as mastered, and observed while "
        "it goes well short of that."
    )


@dataclass(frozen=True)
class ProgressReport:
    """The reply of `get_progress`."""

    subject: str
    other_subjects: list[str]
    goal: Row
    readiness: ReadinessReport
    pace: PaceReport | None
    sessions: SessionCounts
    # The cards in all, by status, and due.
    cards: dict[str, int]
    mistakes: MistakeCounts
    benchmarks: list[Row]
    paths: list[PathProgress]
    outlook: Outlook | None = None
    no_outlook: str | None = None
    in_deeptutor: dict[str, int] | None = None
    card_trend: Row | None = None
    card_recall: Row | None = None


@dataclass(frozen=True)
class ReadinessAtAGlance:
    summary: str
    counts: dict[str, int]
    to_repair: list[str] = field(default_factory=list)
    to_check: list[str] = field(default_factory=list)
    to_learn: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ProgressAtAGlance:
    """The few figures that the progress widget shows."""

    due: dict[str, int]
    # What is left today: all the reviews, mistakes and questions, and the new cards.
    to_review: int
    new_today: int
    streak_days: int
    days_left: int | None
    readiness: ReadinessAtAGlance | None
    pace: PaceReport | None
    outlook: Outlook | None = None
    # The summary for the widget to choose from. The tool takes this out of what the model reads.
    summary_by_language: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SubjectAtAGlance:
    """One line of the progress widget for all subjects. The fields are as in ProgressAtAGlance."""

    subject: str
    to_review: int
    new_today: int
    days_left: int | None = None
    summary: str | None = None
    summary_by_language: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class AllAtAGlance:
    # This includes DeepTutor's own questions, which belong to no subject.
    to_review: int
    new_today: int
    streak_days: int
    subjects: list[SubjectAtAGlance]


@dataclass(frozen=True)
class SubjectStanding:
    """The few figures that `learner list` shows the owner."""

    subject: str
    is_archived: bool
    last_study_day: date | None
    due: int
    new_cards: int
    days_left: int | None
    pace: PaceReport | None
    outlook: Outlook | None
    # These two are None for a subject without points. ReadinessSummary explains them.
    summary: str | None
    short_of_target: float | None


def other_subjects(context: StudyContext) -> list[Subject]:
    return [each for each in active_subjects(context.ledger) if each.id != context.subject.id]


def progress_of(course: CourseStanding) -> ProgressReport:
    context = course.context
    subject = context.subject
    cards = Pile(context.ledger, subject.id, "card")
    statuses = cards.count_by_status()
    card_counts = {status.value: count for status, count in statuses.items()}
    suspended = cards.count_suspended()
    if suspended:
        card_counts["suspended"] = suspended
    due = Queue(context).counts()
    mistake_count = Pile(context.ledger, subject.id, "mistake").count()
    paths = course.work.paths + course.work.other_paths
    observed = observations_in(context.ledger, [subject.id]) if paths else {}
    return ProgressReport(
        subject=subject.name,
        other_subjects=[each.name for each in other_subjects(context)],
        goal=goal_view(context.goal, context.today),
        readiness=ReadinessReport(
            summary=course.summary.sentence() if course.summary else None,
            counts=counts_by_state(course.points),
            points=[each.report(context) for each in course.points],
        ),
        pace=pace_report(course),
        sessions=_session_counts(context),
        cards={"total": sum(card_counts.values()), **card_counts, "due_for_review": due.reviews + due.last_review},
        mistakes=MistakeCounts(mistake_count, due.mistakes, *count_misconceptions(context.ledger, subject.id)),
        benchmarks=benchmarks_over_time(context),
        paths=[_path_progress(context, path, observed) for path in paths],
        outlook=course.outlook,
        no_outlook=_PLACEMENT if course.points and not course.outlook else None,
        in_deeptutor=course.counts() if course.work.is_linked else None,
        card_trend=trend_of(context, statuses),
        card_recall=recall_on_the_deadline(context),
    )


def glance_at(course: CourseStanding) -> ProgressAtAGlance:
    context = course.context
    summary = course.summary
    readiness = None
    if summary:
        readiness = ReadinessAtAGlance(
            summary.sentence(), counts_by_state(course.points), **names_by_step(course.points)
        )
    due = Queue(context).counts()
    return ProgressAtAGlance(
        due=due.as_json() | ({"course_questions": len(course.due_items)} if course.work.is_linked else {}),
        to_review=due.to_review + len(course.due_items),
        new_today=due.new_cards_today,
        streak_days=_session_counts(context).participation_streak_days,
        days_left=context.goal.days_left(context.today),
        readiness=readiness,
        pace=pace_report(course),
        outlook=course.outlook,
        summary_by_language=summary.in_each_language() if summary else {},
    )


def glance_at_all(context: StudyContext, courses: list[CourseStanding]) -> AllAtAGlance:
    """All of the learner's subjects at a glance. `context` may be on any of them."""
    counts = [Queue(each.context).counts() for each in courses]
    days = {day for each in courses for day in study_days(context.ledger, each.context.subject.id, context.today)}

    def is_day_off(day: date) -> bool:
        return any(each.context.goal.is_day_off(day) for each in courses)

    return AllAtAGlance(
        to_review=sum(each.to_review for each in counts) + own_questions(context.ledger).count_due(context.now),
        new_today=sum(each.new_cards_today for each in counts),
        streak_days=streak_of(days, max([context.today, *days]), is_day_off),
        subjects=[
            SubjectAtAGlance(
                subject=course.context.subject.name,
                to_review=due.to_review,
                new_today=due.new_cards_today,
                days_left=course.context.goal.days_left(context.today),
                summary=course.summary.sentence() if course.summary else None,
                summary_by_language=course.summary.in_each_language() if course.summary else {},
            )
            for course, due in zip(courses, counts, strict=True)
        ],
    )


def standing_in(course: CourseStanding) -> SubjectStanding:
    context = course.context
    due = Queue(context).counts()
    return SubjectStanding(
        subject=context.subject.name,
        is_archived=context.subject.is_archived,
        last_study_day=max(study_days(context.ledger, context.subject.id, context.today), default=None),
        due=due.to_review + len(course.due_items),
        new_cards=due.new_cards,
        days_left=context.goal.days_left(context.today),
        pace=pace_report(course),
        outlook=course.outlook,
        summary=course.summary.sentence() if course.summary else None,
        short_of_target=course.summary.short_of_target if course.summary else None,
    )


def pace_report(course: CourseStanding) -> PaceReport | None:
    """The pace, with the counts of points that go with it. Only the expected score decides its `status`."""
    pace = course.pace
    if pace is None:
        return None
    total = len(course.points)
    left = sum(each.needs_a_lesson for each in course.points)
    unconfirmed = sum(each.state is State.OBSERVED for each in course.points)
    about_the_points = f"Still to learn or repair: {left} of {counted(total, 'point')}."
    if unconfirmed:
        about_the_points += f" Going well, but not yet confirmed as mastered: {counted(unconfirmed, 'point')}."
    return PaceReport(
        status=pace.status,
        score_needed_today=pace.score_needed_today,
        days_left=pace.days_left,
        since=pace.began_on,
        points=total,
        points_ahead=int(math.copysign(math.ceil(round(abs(pace.lead) * total, 6)), pace.lead)),
        points_left=left,
        left_but_seen_to_go_well=unconfirmed,
        about_the_points=about_the_points,
    )


def _session_counts(context: StudyContext) -> SessionCounts:
    days = study_days(context.ledger, context.subject.id, context.today)
    minutes, with_minutes = minutes_reported(context.ledger, context.subject.id)
    recent = latest_finished(context.ledger, context.subject.id, RECENT_SESSIONS)
    return SessionCounts(
        total=count_finished(context.ledger, context.subject.id),
        days_with_a_session=len(days),
        participation_streak_days=streak_of(days, max([context.today, *days]), context.goal.is_day_off),
        minutes_observed=minutes,
        sessions_with_minutes=with_minutes,
        recent=[FinishedSession(each.session, each.day, each.client) for each in recent],
    )


def _path_progress(
    context: StudyContext, path: MasteryPath, observed: dict[PointKey, list[Observation]]
) -> PathProgress:
    mistakes = mistakes_by_point(context.ledger, context.subject.id, path.id)
    points = [
        PointProgress(
            id=point.id,
            name=point.name,
            assessed_by_deeptutor=Assessment(point.is_assessed_mastered, point.mastery) if point.was_assessed else None,
            declared_by_learner=None if point.declaration is None else Declaration(True, point.declaration),
            observed_in_chats=_seen_in_chats(context, mistakes.get(point.id), observed.get((path.id, point.id), [])),
        )
        for point in path.points
    ]
    return PathProgress(path.id, path.name, points)


def _seen_in_chats(
    context: StudyContext, mistakes: PointMistakes | None, results: list[Observation]
) -> SeenInChats | None:
    seen = [each for each in results if not each.is_assessed]
    days = [context.calendar.day_of(each.at) for each in seen[-1:]]
    session_days = {each.session_day_id for each in seen}
    if mistakes:
        days.append(mistakes.last_day)
        session_days.update(mistakes.session_day_ids)
    if not days:
        return None
    counts = dict.fromkeys(("free", "with_help", "missed"), 0) | Counter(each.result for each in seen)
    return SeenInChats(
        mistakes=mistakes.count if mistakes else 0,
        unresolved=mistakes.unresolved if mistakes else 0,
        sessions=len(session_days),
        last=max(days),
        results=counts if seen else {},
    )
