"""A subject's progress: counts of what is stored, and nothing inferred."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.cards.rules import streak_of
from deeptutor_mcp.study.checks.observed import observations_in
from deeptutor_mcp.study.checks.pace import pace_of
from deeptutor_mcp.study.checks.readiness import Readiness, readiness_of, readiness_view
from deeptutor_mcp.study.mistakes.misconceptions import Occurrence, misconceptions_in, occurrences_of
from deeptutor_mcp.study.sessions.goals import benchmarks_over_time, goal_view
from deeptutor_mcp.study.store.courses import observed_paths
from deeptutor_mcp.study.store.entries import Mistake, Status
from deeptutor_mcp.study.store.entry_index import Counted, Standing
from deeptutor_mcp.study.store.formats import Activity, Observation, Results
from deeptutor_mcp.study.store.paths import PathEvidence, PathPoint, path_with_evidence
from deeptutor_mcp.study.store.subject import Study

RECENT_SESSIONS = 10
MAX_PATHS = 5
# Counting cards stops this long before a call must wrap up.
SECONDS_FOR_THE_REST = 5


def newest_first(mistakes: Counted[Mistake]) -> list[Mistake]:
    return [mistakes.items[each] for each in sorted(mistakes.items, reverse=True)]


def mistake_due_at(mistake: Mistake) -> float | None:
    return None if mistake.is_marked_resolved or mistake.marks.is_suspended else mistake.reviews.due_at


def linked_paths(study: Study, mistakes: list[Mistake], linked: Sequence[str] = ()) -> list[str]:
    ids = [study.goal.path_id, *linked, *observed_paths(study), *(each.point[0] for each in mistakes)]
    return list(dict.fromkeys(filter(None, ids)))[:MAX_PATHS]


async def progress_of(
    study: Study, cards: Counted[Standing], counted: Counted[Mistake], path_ids: list[str]
) -> dict[str, Any]:
    now, mistakes = study.now.timestamp(), newest_first(counted)
    paths = [each for each in await together(*(_path_progress(study, each, mistakes) for each in path_ids)) if each]
    points = [point for _, own in paths for point in own]
    statuses = Counter(card.status for card in cards.items.values())
    open_or_not = Counter(each.is_open for each in misconceptions_in(study, mistakes))
    return {
        "subject": study.subject.name,
        "goal": goal_view(study.goal, study.today),
        "sessions": _sessions(study),
        "cards": {
            "total": cards.total,
            **{status.value: statuses[status] for status in Status},
            "due_for_review": sum(each.due_at is not None and each.due_at <= now for each in cards.items.values()),
        }
        | _uncounted(cards),
        "mistakes": {
            "total": counted.total,
            "due_for_review": sum(at is not None and at <= now for at in map(mistake_due_at, mistakes)),
            "open_misconceptions": open_or_not[True],
            "resolved_misconceptions": open_or_not[False],
        }
        | _uncounted(counted),
        "benchmarks": benchmarks_over_time(study),
        "paths": [path for path, _ in paths],
        "readiness": readiness_view(study, points),
        "pace": pace_of(study, points),
    }


def _uncounted(counted: Counted[Any]) -> dict[str, Any]:
    left = counted.total - len(counted.items)
    return {"not_counted_yet": left, "notice": "Time ran out. Call again to count the rest."} if left > 0 else {}


def study_days(study: Study) -> Counter[date]:
    """The number of sessions on each day. Practice with no finish counts as one, and a future date as none."""
    days = Counter(each.first.day for each in study.sittings)
    days |= Counter({each.day for each in (*study.records(Activity), *study.records(Results))})
    # A client further east is a day ahead.
    return Counter({day: sessions for day, sessions in days.items() if (day - study.today).days <= 1})


def _sessions(study: Study) -> dict[str, Any]:
    sittings, days = study.sittings, study_days(study)
    minutes = [each.minutes for each in sittings if each.minutes is not None]
    recent = [each.first for each in reversed(sittings[-RECENT_SESSIONS:])]
    return {
        "total": len(sittings),
        "days_with_a_session": len(days),
        "participation_streak_days": streak_of(days, max([study.today, *days])),
        "minutes_observed": sum(minutes) if minutes else None,
        "sessions_with_minutes": len(minutes),
        "recent": [{"session_id": each.session, "date": str(each.day), "client": each.client} for each in recent],
    }


async def _path_progress(
    study: Study, path_id: str, mistakes: list[Mistake]
) -> tuple[dict[str, Any], list[Readiness]] | None:
    if (read := await path_with_evidence(study.api, path_id)) is None:
        return None
    path, evidence = read
    observed: dict[str, list[Occurrence]] = {}
    for occurrence in occurrences_of(study, [each for each in mistakes if each.point[0] == path_id]):
        observed.setdefault(occurrence.mistake.point[1], []).append(occurrence)
    results = observations_in([study])
    points = [
        _point_progress(point, evidence)
        | {"observed_in_chats": _observed(study, observed.get(point.id, []), results.get((path_id, point.id), []))}
        for point in path.points
    ]
    view = {"path_id": path_id, "name": path.name, "knowledge_points": points}
    return view, readiness_of(path, evidence, results, mistakes)


def _point_progress(point: PathPoint, evidence: PathEvidence) -> dict[str, Any]:
    """With what chats observed, three kinds of evidence that must never be added up. None means none of that kind."""
    assessed = declared = None
    if point.id in evidence.assessed_point_ids:
        assessed = {"mastered": point.is_assessed_mastered, "level": point.mastery}
    if point.id in evidence.declarations:
        declared = {"mastered": True, "note": evidence.declarations[point.id]}
    return {"id": point.id, "name": point.name, "assessed_by_deeptutor": assessed, "declared_by_learner": declared}


def _observed(study: Study, mistakes: list[Occurrence], results: list[Observation]) -> dict[str, Any] | None:
    """What DeepTutor's grader has recorded is not counted here again."""
    seen = [each for each in results if not each.is_assessed]
    if not (mistakes or seen):
        return None
    occasions = {each.occasion for each in mistakes} | {(each.session, study.day_of(each.at)) for each in seen}
    counts = Counter(each.result for each in seen)
    return {
        "mistakes": len(mistakes),
        "unresolved": sum(not each.mistake.is_resolved for each in mistakes),
        "sessions": len(occasions),
        "last": str(max([*(each.signature.day for each in mistakes), *(study.day_of(each.at) for each in seen)])),
    } | ({"results": dict.fromkeys(("free", "with_help", "missed"), 0) | counts} if seen else {})
