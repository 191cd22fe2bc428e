"""A subject's progress: counts of what is stored, and nothing inferred."""

from collections import Counter
from typing import Any, get_args

from deeptutor_mcp.study import bank
from deeptutor_mcp.study.formats import Debrief
from deeptutor_mcp.study.goals import benchmarks_over_time, goal_view
from deeptutor_mcp.study.links import path_if_any, points_in
from deeptutor_mcp.study.misconceptions import Occurrence, misconceptions_in, occurrences_of
from deeptutor_mcp.study.rules import Entry, Status, status_of, streak_of
from deeptutor_mcp.study.subject import Study
from deeptutor_mcp.upstream.api import together

RECENT_SESSIONS = 10
MAX_PATHS = 5


async def cards_and_mistakes(study: Study) -> list[list[Entry]]:
    return await together(bank.all_entries(study, "cards"), bank.all_entries(study, "mistakes"))


def linked_paths(study: Study, mistakes: list[Entry]) -> list[str]:
    ids = [study.goal.path_id, *(each["mastery_path_id"] for each in mistakes)]
    return list(dict.fromkeys(filter(None, ids)))[:MAX_PATHS]


async def progress_of(study: Study, cards: list[Entry], mistakes: list[Entry], path_ids: list[str]) -> dict[str, Any]:
    def due_among(entries: list[Entry]) -> int:
        return sum(each["practice"]["due_at"] <= study.now.timestamp() for each in entries if each["practice"])

    paths = await together(*(_path_progress(study, path_id, mistakes) for path_id in path_ids))
    statuses = Counter(map(status_of, cards))
    open_or_not = Counter(each.is_open for each in misconceptions_in(study, mistakes))
    return {
        "subject": study.subject.name,
        "goal": goal_view(study.goal, study.today),
        "sessions": _sessions(study),
        "cards": {
            "total": len(cards),
            **{status: statuses[status] for status in get_args(Status)},
            "due_for_review": due_among(cards),
        },
        "mistakes": {
            "total": len(mistakes),
            "due_for_review": due_among([each for each in mistakes if not each["resolved"]]),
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


async def _path_progress(study: Study, path_id: str, mistakes: list[Entry]) -> dict[str, Any] | None:
    if (path := await path_if_any(study.api, path_id)) is None:
        return None
    record = await study.api.get("/api/mastery-paths/progress/{}", path_id)
    observed: dict[str, list[Occurrence]] = {}
    for occurrence in occurrences_of(study, [each for each in mistakes if each["mastery_path_id"] == path_id]):
        observed.setdefault(occurrence.entry["knowledge_point_id"], []).append(occurrence)
    points = [_point_progress(point, record, observed.get(point["id"], [])) for point in points_in(path)]
    return {"path_id": path_id, "name": path["name"], "knowledge_points": points}


def _point_progress(point: dict[str, Any], record: dict[str, Any], observed: list[Occurrence]) -> dict[str, Any]:
    """Three kinds of evidence that must never be added up. None means that there is none of that kind."""
    assessed = declared = seen = None
    if point["id"] in record["mastery_levels"] or point["id"] in record["qualitative_mastery"]:
        mastered = point["status"] == "mastered" and point["mastery_source"] != "learner"
        assessed = {"mastered": mastered, "level": point["mastery"]}
    if claim := record["learner_mastery_overrides"].get(point["id"]):
        declared = {"mastered": True, "note": claim["note"]}
    if observed:
        seen = {
            "mistakes": len(observed),
            "unresolved": sum(not each.is_resolved for each in observed),
            "sessions": len({each.occasion for each in observed}),
            "last": str(observed[0].signature.day),
        }
    named = {"id": point["id"], "name": point["name"]}
    return named | {"assessed_by_deeptutor": assessed, "declared_by_learner": declared, "observed_in_chats": seen}
