"""Reads mastery paths, and what DeepTutor has recorded on their points."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.model import Attempt, MasteryPath, PathEvidence, PathModule, PathPoint
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.upstream.api import Api

Row = dict[str, Any]


def parse_path(row: Row) -> MasteryPath:
    reviews = {review["knowledge_point_id"]: review for review in row.get("reviews", ())}
    modules = []
    for module in row["map"]["modules"]:
        points = [_parse_point(point, reviews.get(point["id"], {})) for point in module["knowledge_points"]]
        modules.append(PathModule(module.get("id", ""), module.get("name", ""), points))
    step = {name: row.get("next", {}).get(name) for name in ("action", "knowledge_point_id", "knowledge_point_name")}
    return MasteryPath(row["path_id"], row.get("name", ""), modules, step)


def _parse_point(row: Row, review: Row) -> PathPoint:
    return PathPoint(
        **{name: row[name] for name in ("id", "name", "status", "mastery_source", "mastery", "prerequisite_ids")},
        review_due_at=review.get("due_at"),
        is_review_due=bool(review.get("due")),
        failed_recently=bool(review.get("recent_failure")),
        type=row.get("type", ""),
    )


async def all_paths(api: Api) -> list[MasteryPath]:
    return [parse_path(row) for row in (await api.get("/api/mastery-paths/topics"))["topics"]]


async def path_if_any(api: Api, path_id: str | None) -> MasteryPath | None:
    try:
        return parse_path(await api.get("/api/mastery-paths/topics/{}", path_id)) if path_id else None
    except ToolError as error:
        if error.code in (Code.NOT_FOUND, Code.INVALID_ARGUMENT):
            return None
        raise


def find_point(paths: Iterable[MasteryPath], wanted: str, field: str) -> tuple[MasteryPath, PathPoint] | None:
    """The point that has this id, or else this name, with its path. A name that several points have is an error."""
    points = [(path, point) for path in paths for point in path.points]
    found = [(path, point) for path, point in points if point.id == wanted]
    found = found or [(path, point) for path, point in points if normal(point.name) == normal(wanted)]
    if len(found) > 1:
        listed = "; ".join(f"{point.id} in {shown(path.name)} (path_id {path.id})" for path, point in found[:10])
        raise invalid(field, f"{shown(wanted)} could mean: {listed}. Call again with those ids.")
    return found[0] if found else None


def point_among(paths: Iterable[MasteryPath], wanted: str) -> tuple[str, str] | None:
    """The ids of the path and the point that the argument `knowledge_point_id` means."""
    found = find_point(paths, wanted, "knowledge_point_id")
    return (found[0].id, found[1].id) if found else None


def no_such_point(wanted: str) -> ToolError:
    return ToolError(Code.NOT_FOUND, f"There is no point {shown(wanted)}. See get_mastery_path.", "knowledge_point_id")


async def point_id_in(api: Api, path_id: str, wanted: str) -> str:
    found = point_among([parse_path(await api.get("/api/mastery-paths/topics/{}", path_id))], wanted)
    if found is None:
        raise no_such_point(wanted)
    return found[1]


async def with_evidence(api: Api, paths: list[MasteryPath]) -> list[tuple[MasteryPath, PathEvidence]]:
    return list(zip(paths, await together(*(_evidence_on(api, path) for path in paths)), strict=True))


async def _evidence_on(api: Api, path: MasteryPath) -> PathEvidence:
    if path.is_syllabus:
        return PathEvidence(set(), {point.id: "" for point in path.points if point.is_declared})
    record = await api.get("/api/mastery-paths/progress/{}", path.id)
    attempts = defaultdict(list)
    for row in record["quiz_attempts"]:
        if not row.get("voided"):
            attempts[row["knowledge_point_id"]].append(_parse_quiz_attempt(row))
    for row in record["learning_evidence"]:
        # An explanation in one of our checks is among the quiz attempts already.
        if row["assessment_type"] == "qualitative" and not row["session_id"].startswith("mcp_"):
            attempts[row["knowledge_point_id"]].append(Attempt(row["timestamp"], row["result"] == "correct"))
    notes = {point_id: claim["note"] for point_id, claim in record["learner_mastery_overrides"].items() if claim}
    in_order = {point_id: sorted(each, key=lambda attempt: attempt.at) for point_id, each in attempts.items()}
    return PathEvidence({*record["mastery_levels"], *record["qualitative_mastery"]}, notes, in_order)


def _parse_quiz_attempt(row: Row) -> Attempt:
    is_unaided = row.get("independent", True)
    mark = 0.5 if row.get("result") == "partial" else float(row["is_correct"])
    # A mark that was earned with help is no score, but a failure despite help is one.
    score = mark if is_unaided or mark == 0 else None
    return Attempt(row["timestamp"], row["is_correct"] and is_unaided, score, row["question_id"])
