"""A subject's progress: counts of what is stored, and nothing inferred."""

from collections import Counter
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.cards.rules import streak_of
from deeptutor_mcp.study.mistakes.misconceptions import Occurrence, misconceptions_in, occurrences_of
from deeptutor_mcp.study.sessions.goals import benchmarks_over_time, goal_view
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.entries import Card, Mistake, Status
from deeptutor_mcp.study.store.formats import Debrief
from deeptutor_mcp.study.store.paths import PathEvidence, PathPoint, evidence_on, path_if_any
from deeptutor_mcp.study.store.subject import Study

RECENT_SESSIONS = 10
MAX_PATHS = 5


async def cards_and_mistakes(study: Study) -> tuple[list[Card], list[Mistake]]:
    cards, mistakes = await together(bank.cards(study), bank.mistakes(study))
    return cards, mistakes


def linked_paths(study: Study, mistakes: list[Mistake]) -> list[str]:
    ids = [study.goal.path_id, *(each.point[0] for each in mistakes)]
    return list(dict.fromkeys(filter(None, ids)))[:MAX_PATHS]


async def progress_of(study: Study, cards: list[Card], mistakes: list[Mistake], path_ids: list[str]) -> dict[str, Any]:
    now = study.now.timestamp()
    paths = await together(*(_path_progress(study, path_id, mistakes) for path_id in path_ids))
    statuses = Counter(card.status for card in cards)
    open_or_not = Counter(each.is_open for each in misconceptions_in(study, mistakes))
    return {
        "subject": study.subject.name,
        "goal": goal_view(study.goal, study.today),
        "sessions": _sessions(study),
        "cards": {
            "total": len(cards),
            **{status.value: statuses[status] for status in Status},
            "due_for_review": sum(card.reviews.is_due(now) for card in cards),
        },
        "mistakes": {
            "total": len(mistakes),
            "due_for_review": sum(each.reviews.is_due(now) for each in mistakes if not each.is_marked_resolved),
            "open_misconceptions": open_or_not[True],
            "resolved_misconceptions": open_or_not[False],
        },
        "benchmarks": benchmarks_over_time(study),
        "paths": [path for path in paths if path],
    }


def _sessions(study: Study) -> dict[str, Any]:
    sessions = study.sessions
    days = {debrief.day for debrief in sessions.values()}
    minutes = {each.session: each.minutes for each in study.records(Debrief) if each.minutes is not None}
    recent = list(sessions.values())[: -RECENT_SESSIONS - 1 : -1]
    return {
        "total": len(sessions),
        "days_with_a_session": len(days),
        "participation_streak_days": streak_of(days, study.today),
        "minutes_observed": sum(minutes.values()) if minutes else None,
        "sessions_with_minutes": len(minutes),
        "recent": [{"session_id": each.session, "date": str(each.day), "client": each.client} for each in recent],
    }


async def _path_progress(study: Study, path_id: str, mistakes: list[Mistake]) -> dict[str, Any] | None:
    if (path := await path_if_any(study.api, path_id)) is None:
        return None
    evidence = await evidence_on(study.api, path)
    observed: dict[str, list[Occurrence]] = {}
    for occurrence in occurrences_of(study, [each for each in mistakes if each.point[0] == path_id]):
        observed.setdefault(occurrence.mistake.point[1], []).append(occurrence)
    points = [_point_progress(point, evidence, observed.get(point.id, [])) for point in path.points]
    return {"path_id": path_id, "name": path.name, "knowledge_points": points}


def _point_progress(point: PathPoint, evidence: PathEvidence, observed: list[Occurrence]) -> dict[str, Any]:
    """Three kinds of evidence that must never be added up. None means that there is none of that kind."""
    assessed = declared = seen = None
    if point.id in evidence.assessed_point_ids:
        assessed = {"mastered": point.is_assessed_mastered, "level": point.mastery}
    if point.id in evidence.declarations:
        declared = {"mastered": True, "note": evidence.declarations[point.id]}
    if observed:
        seen = {
            "mistakes": len(observed),
            "unresolved": sum(not each.mistake.is_resolved for each in observed),
            "sessions": len({each.occasion for each in observed}),
            "last": str(observed[0].signature.day),
        }
    named = {"id": point.id, "name": point.name}
    return named | {"assessed_by_deeptutor": assessed, "declared_by_learner": declared, "observed_in_chats": seen}
