"""A subject's progress: counts of what is stored, and two estimates that name their basis."""

from collections import Counter
from typing import Any

from deeptutor_mcp.courses.model import MasteryPath, PathEvidence, PathPoint
from deeptutor_mcp.study.cards.trend import recall_on_the_deadline, trend_of
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.checks.pace import pace_of
from deeptutor_mcp.study.checks.readiness import readiness_view
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.days import streak_of
from deeptutor_mcp.study.ledger import session_days
from deeptutor_mcp.study.ledger.counts import Pile, PointMistakes, count_misconceptions, mistakes_by_point
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import PointKey
from deeptutor_mcp.study.queue import Queue
from deeptutor_mcp.study.records import Observation
from deeptutor_mcp.study.reports.course_work import (
    CourseWork,
    course_counts,
    items_of_the_course,
    outlook_view,
    read_course_work,
    topic_of,
)
from deeptutor_mcp.study.service.call import Reply, StudyService
from deeptutor_mcp.study.subjects.benchmarks import benchmarks_over_time
from deeptutor_mcp.study.subjects.goals import goal_view

RECENT_SESSIONS = 10


async def progress_report(service: StudyService) -> Reply:
    def progress(context: StudyContext) -> Reply:
        others = [each.name for each in active_subjects(context.ledger) if each.id != context.subject.id]
        return progress_of(context, work) | {"other_subjects": others}

    work = await read_course_work(service, (await service.choice()).subject, with_other_paths=True)
    return await service.report(progress)


def progress_of(context: StudyContext, work: CourseWork | None) -> dict[str, Any]:
    """With no `work`, because DeepTutor is away, it has no paths."""
    ledger, subject = context.ledger, context.subject
    cards, mistakes = Pile(ledger, subject.id, "card"), Pile(ledger, subject.id, "mistake")
    statuses, suspended = cards.count_by_status(), cards.count_suspended()
    open_count, resolved_count = count_misconceptions(ledger, subject.id)
    topic, paths = topic_of(context, work), [*work.paths, *work.other_paths] if work else []
    points, is_active = list(topic.readiness.values()), not subject.is_archived
    observed = observations_in(ledger, [subject.id]) if paths else {}
    optional = {
        "in_deeptutor": work
        and (work.linked.course or work.linked.path_ids)
        and course_counts(context, items_of_the_course(context, work)),
        "card_trend": trend_of(context, statuses),
        "card_recall": recall_on_the_deadline(context),
    }
    return {
        "subject": subject.name,
        "goal": goal_view(context.goal, context.today),
        "sessions": _sessions(context),
        "cards": {
            "total": sum(statuses.values()) + suspended,
            **{status.value: count for status, count in statuses.items()},
            **({"suspended": suspended} if suspended else {}),
            "due_for_review": Queue(context).counts().reviews,
        },
        "mistakes": {
            "total": mistakes.count(),
            "due_for_review": mistakes.count_due(context.now) if is_active else 0,
            "open_misconceptions": open_count,
            "resolved_misconceptions": resolved_count,
        },
        "benchmarks": benchmarks_over_time(context),
        "paths": [_path_progress(context, path, evidence, observed) for path, evidence in paths],
        "readiness": readiness_view(context, points),
        "pace": pace_of(context, points),
        **outlook_view(context, topic),
        **{name: value for name, value in optional.items() if value},
    }


def _sessions(context: StudyContext) -> dict[str, Any]:
    ledger, subject_id = context.ledger, context.subject.id
    days, (minutes, with_minutes) = (
        session_days.study_days(ledger, subject_id, context.today),
        session_days.minutes_reported(ledger, subject_id),
    )
    recent = session_days.latest_finished(ledger, subject_id, RECENT_SESSIONS)
    return {
        "total": session_days.count_finished(ledger, subject_id),
        "days_with_a_session": len(days),
        "participation_streak_days": streak_of(days, max([context.today, *days]), context.goal.is_day_off),
        "minutes_observed": minutes,
        "sessions_with_minutes": with_minutes,
        "recent": [{"session_id": each.session, "date": str(each.day), "client": each.client} for each in recent],
    }


def _path_progress(
    context: StudyContext, path: MasteryPath, evidence: PathEvidence, observed: dict[PointKey, list[Observation]]
) -> dict[str, Any]:
    mistakes = mistakes_by_point(context.ledger, context.subject.id, path.id)
    points = [
        _point_progress(point, evidence)
        | {"observed_in_chats": _observed(context, mistakes.get(point.id), observed.get((path.id, point.id), []))}
        for point in path.points
    ]
    return {"path_id": path.id, "name": path.name, "knowledge_points": points}


def _point_progress(point: PathPoint, evidence: PathEvidence) -> dict[str, Any]:
    """With what chats observed, three kinds of evidence that must never be added up. None means none of that kind."""
    assessed = declared = None
    if point.id in evidence.assessed_point_ids:
        assessed = {"mastered": point.is_assessed_mastered, "level": point.mastery}
    if point.id in evidence.declarations:
        declared = {"mastered": True, "note": evidence.declarations[point.id]}
    return {"id": point.id, "name": point.name, "assessed_by_deeptutor": assessed, "declared_by_learner": declared}


def _observed(
    context: StudyContext, mistakes: PointMistakes | None, results: list[Observation]
) -> dict[str, Any] | None:
    """What DeepTutor's grader has recorded is not counted here again."""
    seen = [each for each in results if not each.is_assessed]
    if not (mistakes or seen):
        return None
    days = [context.calendar.day_of(each.at) for each in seen[-1:]] + ([mistakes.last_day] if mistakes else [])
    return {
        "mistakes": mistakes.count if mistakes else 0,
        "unresolved": mistakes.unresolved if mistakes else 0,
        "sessions": len({each.session_day_id for each in seen} | (mistakes.session_day_ids if mistakes else set())),
        "last": str(max(days)),
    } | (
        {"results": dict.fromkeys(("free", "with_help", "missed"), 0) | Counter(each.result for each in seen)}
        if seen
        else {}
    )
