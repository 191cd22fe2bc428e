"""A subject's progress, in full for `get_progress` and at a glance for the progress widget."""

import math
from collections import Counter

from deeptutor_mcp.courses.model import MasteryPath, PathPoint, PointKey
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.checks.readiness import State, counts_by_state, names_by_step
from deeptutor_mcp.study.context import StudyContext
from deeptutor_mcp.study.ledger.counts import PointMistakes, count_misconceptions, mistakes_by_point
from deeptutor_mcp.study.ledger.piles import Pile, deeptutor_questions
from deeptutor_mcp.study.ledger.session_days import count_finished, latest_finished, minutes_reported
from deeptutor_mcp.study.ledger.subjects import active_subjects
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.records import Observation
from deeptutor_mcp.study.reports.standing import Standing, streak_in
from deeptutor_mcp.study.reports.trend import recall_on_the_deadline, trend_of
from deeptutor_mcp.study.subjects.benchmarks import benchmarks_over_time
from deeptutor_mcp.study.subjects.goals import goal_view
from deeptutor_mcp.study.views import Row, unless_empty
from deeptutor_mcp.text.plurals import counted

RECENT_SESSIONS = 10

_ABOUT_COUNTS = (
    "These count points, not answers. A point is assessed once DeepTutor counts it as mastered. An observed point "
    "went well when last tried, but is not mastered yet."
)
_PLACEMENT = (
    "Too few answers to say what the learner would score. Propose a placement check: one question on each point."
)
_OUTLINE_FIRST = (
    "This subject has no knowledge points, so no score can be estimated. Outline the exam with create_mastery_path, "
    "or link a path with set_study_goal."
)


def other_subjects(context: StudyContext) -> list[Subject]:
    return [each for each in active_subjects(context.ledger) if each.id != context.subject.id]


def progress_of(standing: Standing) -> Row:
    context = standing.context
    due = standing.due
    cards = standing.cards_by_status | unless_empty(suspended=standing.cards.count_suspended())
    open_misconceptions, resolved_misconceptions = count_misconceptions(context.ledger, context.subject.id)
    paths = standing.work.paths + standing.work.other_paths
    observed = observations_in(context.ledger, [context.subject.id]) if paths else {}
    return {
        "subject": context.subject.name,
        "other_subjects": [each.name for each in other_subjects(context)],
        "goal": goal_view(context.goal, context.today),
        "readiness": {
            "summary": standing.sentence,
            "counts": counts_by_state(standing.points),
            "points": [each.report(context) for each in standing.points],
            **unless_empty(about_counts=_ABOUT_COUNTS if standing.points else None),
        },
        "pace": pace_view(standing),
        "sessions": _session_counts(standing),
        "cards": {"total": sum(cards.values()), **cards, "due_for_review": due.reviews + due.last_review},
        "mistakes": {
            "total": Pile(context.ledger, context.subject.id, "mistake").count(),
            "due_for_review": due.mistakes,
            "open_misconceptions": open_misconceptions,
            "resolved_misconceptions": resolved_misconceptions,
        },
        "benchmarks": benchmarks_over_time(context),
        "paths": [_path_progress(context, path, observed) for path in paths],
    } | unless_empty(
        outlook=standing.outlook,
        no_outlook=_why_there_is_no_outlook(standing),
        in_deeptutor=standing.course_counts() if standing.work.is_linked else None,
        card_trend=trend_of(standing),
        card_recall=recall_on_the_deadline(standing),
    )


def _why_there_is_no_outlook(standing: Standing) -> str | None:
    if standing.points:
        return None if standing.outlook else _PLACEMENT
    has_an_exam_ahead = standing.days_left is not None and not standing.is_over
    return _OUTLINE_FIRST if has_an_exam_ahead and standing.work.was_read else None


def glance_at(standing: Standing) -> Row:
    """The figures of the progress widget. The tool takes `summary_by_language` out of what the model reads."""
    due = standing.due.as_json()
    if standing.work.is_linked:
        due["course_questions"] = len(standing.due_in_course)
    points = standing.points
    readiness = {"summary": standing.sentence, "counts": counts_by_state(points)} | names_by_step(points)
    return {
        "due": due,
        "to_review": standing.to_review,
        "new_today": standing.due.new_cards_today,
        "streak_days": streak_in([standing], standing.context.today),
        "days_left": standing.days_left,
        "readiness": readiness if points else None,
        "pace": pace_view(standing),
    } | unless_empty(outlook=standing.outlook, summary_by_language=standing.sentence_by_language)


def glance_at_all(context: StudyContext, standings: list[Standing]) -> Row:
    """All of the learner's subjects at a glance. `context` may be on any of them."""

    def line_on(standing: Standing) -> Row:
        due = standing.due
        line = {"subject": standing.context.subject.name, "to_review": due.to_review, "new_today": due.new_cards_today}
        if standing.days_left is not None:
            line["days_left"] = standing.days_left
        return line | unless_empty(summary=standing.sentence, summary_by_language=standing.sentence_by_language)

    # DeepTutor's own questions belong to no subject, so only the total counts them.
    questions = deeptutor_questions(context.ledger).count_due(context.now)
    return {
        "to_review": sum(each.due.to_review for each in standings) + questions,
        "new_today": sum(each.due.new_cards_today for each in standings),
        "streak_days": streak_in(standings, context.today),
        "subjects": [line_on(each) for each in standings],
    }


def pace_view(standing: Standing) -> Row | None:
    """The pace, with the counts of points that go with it. Only the expected score decides its `status`."""
    pace = standing.pace
    if pace is None:
        return None
    total = len(standing.points)
    left = sum(each.needs_a_lesson for each in standing.points)
    unconfirmed = sum(each.state is State.OBSERVED for each in standing.points)
    about_the_points = f"Still to learn or repair: {left} of {counted(total, 'point')}."
    if unconfirmed:
        about_the_points += f" Went well when last tried, but not mastered yet: {counted(unconfirmed, 'point')}."
    # The distance from the line, as a number of average points.
    distance = math.ceil(round(abs(pace.lead) * total, 6))
    return {
        "status": pace.status,
        "score_needed_today": pace.score_needed_today,
        "days_left": standing.days_left,
        "since": standing.run_began_on,
        "points": total,
        "points_ahead": distance if pace.lead > 0 else -distance,
        "points_left": left,
        "left_but_seen_to_go_well": unconfirmed,
        "about_the_points": about_the_points,
    }


def _session_counts(standing: Standing) -> Row:
    context = standing.context
    minutes, with_minutes = minutes_reported(context.ledger, context.subject.id)
    recent = latest_finished(context.ledger, context.subject.id, RECENT_SESSIONS)
    return {
        "total": count_finished(context.ledger, context.subject.id),
        "days_with_a_session": len(standing.study_days),
        "participation_streak_days": streak_in([standing], context.today),
        "minutes_observed": minutes,
        "sessions_with_minutes": with_minutes,
        "recent": [{"session_id": each.session, "date": each.day, "client": each.client} for each in recent],
    }


def _path_progress(context: StudyContext, path: MasteryPath, observed: dict[PointKey, list[Observation]]) -> Row:
    mistakes = mistakes_by_point(context.ledger, context.subject.id, path.id)

    def view(point: PathPoint) -> Row:
        assessment = {"mastered": point.is_assessed_mastered, "level": point.mastery}
        declaration = {"mastered": True, "note": point.declaration}
        return {
            "id": point.id,
            "name": point.name,
            "assessed_by_deeptutor": assessment if point.was_assessed else None,
            "declared_by_learner": None if point.declaration is None else declaration,
            "observed_in_chats": _seen_in_chats(context, mistakes.get(point.id), observed.get((path.id, point.id), [])),
        }

    return {"path_id": path.id, "name": path.name, "knowledge_points": [view(point) for point in path.points]}


def _seen_in_chats(context: StudyContext, mistakes: PointMistakes | None, results: list[Observation]) -> Row | None:
    """What chats saw of one point, without the results that DeepTutor's grader has recorded."""
    seen = [each for each in results if not each.is_assessed]
    days = [context.calendar.day_of(each.at) for each in seen[-1:]]
    session_days = {each.session_day_id for each in seen}
    if mistakes:
        days.append(mistakes.last_day)
        session_days.update(mistakes.session_day_ids)
    if not days:
        return None
    view: Row = {
        "mistakes": mistakes.count if mistakes else 0,
        "unresolved": mistakes.unresolved if mistakes else 0,
        "sessions": len(session_days),
        "last": max(days),
    }
    if seen:
        view["results"] = {"free": 0, "with_help": 0, "missed": 0} | Counter(each.result for each in seen)
    return view
