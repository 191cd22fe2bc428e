"""A subject's progress: counts of what is stored, and estimates of the exam score and of the cards' recall."""

from collections import Counter

from deeptutor_mcp.courses.model import MasteryPath, PointKey
from deeptutor_mcp.study.cards.trend import recall_on_the_deadline, trend_of
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.checks.readiness import counts_by_state, names_by_step, pace_view, summary_of
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import streak_of
from deeptutor_mcp.study.ledger.counts import Pile, PointMistakes, count_misconceptions, mistakes_by_point
from deeptutor_mcp.study.ledger.session_days import count_finished, latest_finished, minutes_reported, study_days
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.planning.plans import Row, unless_empty
from deeptutor_mcp.study.queue import Queue, due_counts
from deeptutor_mcp.study.records import Observation
from deeptutor_mcp.study.reports.course_work import CourseStanding, CourseWork
from deeptutor_mcp.study.subjects.goals import benchmarks_over_time, goal_view

RECENT_SESSIONS = 10

_PLACEMENT = (
    "Too few answers to say what the learner would score. Propose a placement check: one question on each point."
)


def other_subjects(context: StudyContext) -> list[Subject]:
    return [each for each in active_subjects(context.ledger) if each.id != context.subject.id]


def progress_view(course: CourseStanding) -> Row:
    context = course.context
    subject = context.subject
    cards = Pile(context.ledger, subject.id, "card")
    mistakes = Pile(context.ledger, subject.id, "mistake")
    statuses = cards.count_by_status()
    suspended = cards.count_suspended()
    due = Queue(context).counts()
    open_count, resolved_count = count_misconceptions(context.ledger, subject.id)
    paths = course.work.paths + course.work.other_paths
    observed = observations_in(context.ledger, [subject.id]) if paths else {}
    outlook = course.outlook_view()
    return {
        "subject": subject.name,
        "other_subjects": [each.name for each in other_subjects(context)],
        "goal": goal_view(context.goal, context.today),
        "sessions": _sessions(context),
        "cards": {
            "total": sum(statuses.values()) + suspended,
            **{status.value: count for status, count in statuses.items()},
            **unless_empty(suspended=suspended),
            "due_for_review": due.reviews,
        },
        "mistakes": {
            "total": mistakes.count(),
            "due_for_review": due.mistakes,
            "open_misconceptions": open_count,
            "resolved_misconceptions": resolved_count,
        },
        "benchmarks": benchmarks_over_time(context),
        "paths": [_path_progress(context, path, observed) for path in paths],
        "readiness": {
            "counts": counts_by_state(course.points),
            "summary": summary_of(course.points),
            "points": [each.view(context) for each in course.points],
        },
        "pace": pace_view(context, course.points),
    } | unless_empty(
        outlook=outlook,
        no_outlook=_PLACEMENT if course.points and not outlook else None,
        in_deeptutor=course.counts() if course.work.is_linked else None,
        card_trend=trend_of(context, statuses),
        card_recall=recall_on_the_deadline(context),
    )


def glance_view(course: CourseStanding) -> Row:
    """The few figures of `progress_view` that the widget shows."""
    context = course.context
    points = course.points
    readiness = {"counts": counts_by_state(points), "summary": summary_of(points), **names_by_step(points)}
    return {
        "due": due_counts(context) | ({"course_questions": len(course.due_items)} if course.work.is_linked else {}),
        "streak_days": _sessions(context)["participation_streak_days"],
        "days_left": goal_view(context.goal, context.today)["days_left"],
        "pace": pace_view(context, points),
        "readiness": readiness if points else None,
    } | unless_empty(outlook=course.outlook_view())


def standing_view(context: StudyContext, work: CourseWork) -> Row:
    """The few figures of `progress_view` that the owner sees."""
    course = CourseStanding(context, work)
    due = Queue(context).counts()
    last_day = max(study_days(context.ledger, context.subject.id, context.today), default=None)
    outlook = course.outlook_view()
    return {
        "subject": context.subject.name,
        "last_study_day": last_day and str(last_day),
        "due": due.reviews + due.mistakes + due.last_review + len(course.due_items),
        "new_cards": due.new_cards,
        "days_left": goal_view(context.goal, context.today)["days_left"],
        "pace": pace_view(context, course.points),
        "outlook": outlook and {name: outlook[name] for name in ("expected", "low", "high")},
    }


def _sessions(context: StudyContext) -> Row:
    days = study_days(context.ledger, context.subject.id, context.today)
    minutes, with_minutes = minutes_reported(context.ledger, context.subject.id)
    recent = latest_finished(context.ledger, context.subject.id, RECENT_SESSIONS)
    return {
        "total": count_finished(context.ledger, context.subject.id),
        "days_with_a_session": len(days),
        "participation_streak_days": streak_of(days, max([context.today, *days]), context.goal.is_day_off),
        "minutes_observed": minutes,
        "sessions_with_minutes": with_minutes,
        "recent": [{"session_id": each.session, "date": str(each.day), "client": each.client} for each in recent],
    }


def _path_progress(context: StudyContext, path: MasteryPath, observed: dict[PointKey, list[Observation]]) -> Row:
    """For each point, what DeepTutor assessed, the learner declared and chats observed, each apart or None."""
    mistakes = mistakes_by_point(context.ledger, context.subject.id, path.id)
    points = []
    for point in path.points:
        assessed = {"mastered": point.is_assessed_mastered, "level": point.mastery}
        declared = {"mastered": True, "note": point.declaration}
        kinds = {
            "assessed_by_deeptutor": assessed if point.was_assessed else None,
            "declared_by_learner": declared if point.declaration is not None else None,
            "observed_in_chats": _observed(context, mistakes.get(point.id), observed.get((path.id, point.id), [])),
        }
        points.append({"id": point.id, "name": point.name, **kinds})
    return {"path_id": path.id, "name": path.name, "knowledge_points": points}


def _observed(context: StudyContext, mistakes: PointMistakes | None, results: list[Observation]) -> Row | None:
    """What chats saw of one point, without the results that DeepTutor's grader has recorded."""
    seen = [each for each in results if not each.is_assessed]
    days = [context.calendar.day_of(each.at) for each in seen[-1:]]
    session_days = {each.session_day_id for each in seen}
    view: Row = {"mistakes": 0, "unresolved": 0}
    if mistakes:
        days.append(mistakes.last_day)
        session_days.update(mistakes.session_day_ids)
        view = {"mistakes": mistakes.count, "unresolved": mistakes.unresolved}
    if seen:
        view["results"] = dict.fromkeys(("free", "with_help", "missed"), 0) | Counter(each.result for each in seen)
    return view | {"sessions": len(session_days), "last": str(max(days))} if days else None
