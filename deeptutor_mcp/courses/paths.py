"""Mastery paths, as the study loop reads them."""

from collections.abc import Iterable
from typing import Any

from deeptutor_mcp.courses.model import Attempt, MasteryPath, PathEvidence, PathModule, PathPoint
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.upstream.api import Api


def parse_path(row: dict[str, Any]) -> MasteryPath:
    reviews = {review["knowledge_point_id"]: review for review in row.get("reviews", ())}
    modules = [
        PathModule(
            module.get("id", ""),
            module.get("name", ""),
            [_parse_point(point, reviews.get(point["id"], {})) for point in module["knowledge_points"]],
        )
        for module in row["map"]["modules"]
    ]
    step = {name: row.get("next", {}).get(name) for name in ("action", "knowledge_point_id", "knowledge_point_name")}
    return MasteryPath(row["path_id"], row.get("name", ""), modules, step)


def _parse_point(row: dict[str, Any], review: dict[str, Any]) -> PathPoint:
    return PathPoint(
        id=row["id"],
        name=row["name"],
        status=row["status"],
        mastery_source=row["mastery_source"],
        mastery=row["mastery"],
        prerequisite_ids=row["prerequisite_ids"],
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


def point_among(paths: Iterable[MasteryPath], wanted: str) -> tuple[str, str] | None:
    """The ids of the path and the point that has this id, or else this name. Several with the name are an error."""
    points = [(path, point) for path in paths for point in path.points]
    found = [each for each in points if each[1].id == wanted] or [
        each for each in points if normal(each[1].name) == normal(wanted)
    ]
    if len(found) > 1:
        listed = "; ".join(f"{point.id} in {shown(path.name)} (path_id {path.id})" for path, point in found[:10])
        raise invalid("knowledge_point_id", f"{shown(wanted)} could mean: {listed}. Call again with those ids.")
    return (found[0][0].id, found[0][1].id) if found else None


def no_such_point(wanted: str) -> ToolError:
    return ToolError(Code.NOT_FOUND, f"There is no point {shown(wanted)}. See get_mastery_path.", "knowledge_point_id")


async def point_id_in(api: Api, path_id: str, wanted: str) -> str:
    if found := point_among([parse_path(await api.get("/api/mastery-paths/topics/{}", path_id))], wanted):
        return found[1]
    raise no_such_point(wanted)


async def evidence_on(api: Api, path: MasteryPath) -> PathEvidence:
    if path.is_syllabus:
        return PathEvidence(set(), {point.id: "" for point in path.points if point.is_declared})
    record = await api.get("/api/mastery-paths/progress/{}", path.id)
    notes = {point_id: claim["note"] for point_id, claim in record["learner_mastery_overrides"].items() if claim}
    attempts: dict[str, list[Attempt]] = {}
    for row in record["quiz_attempts"]:
        if not row.get("voided"):
            is_unaided = row.get("independent", True)
            went_well, mark = (
                row["is_correct"] and is_unaided,
                0.5 if row.get("result") == "partial" else float(row["is_correct"]),
            )
            attempts.setdefault(row["knowledge_point_id"], []).append(
                Attempt(row["timestamp"], went_well, mark if is_unaided or not mark else None, row["question_id"])
            )
    for row in record["learning_evidence"]:
        # An explanation in one of our checks is among the attempts already.
        if row["assessment_type"] == "qualitative" and not row["session_id"].startswith("mcp_"):
            passed = Attempt(row["timestamp"], row["result"] == "correct")
            attempts.setdefault(row["knowledge_point_id"], []).append(passed)
    in_order = {point: sorted(each, key=lambda attempt: attempt.at) for point, each in attempts.items()}
    return PathEvidence({*record["mastery_levels"], *record["qualitative_mastery"]}, notes, in_order)


async def path_with_evidence(api: Api, path_id: str) -> tuple[MasteryPath, PathEvidence] | None:
    path = await path_if_any(api, path_id)
    return (path, await evidence_on(api, path)) if path else None
