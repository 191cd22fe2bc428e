from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.paths import point_id_in
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.study.service.call import StudyService, with_notices
from deeptutor_mcp.study.service.subjects import set_goal
from deeptutor_mcp.tools.courses import find_course
from deeptutor_mcp.tools.study.params import SubjectName
from deeptutor_mcp.tools.support.edits import Clear, changes_from
from deeptutor_mcp.tools.support.outline import (
    EditedModule,
    NewModule,
    OutlineChange,
    history_of,
    plan_outline,
    resolve_point_names,
)
from deeptutor_mcp.tools.support.params import CourseId, NotebookId, PathId, PointId, Revision

mastery = Toolset("mastery")

_NEXT_STEP_FIELDS = ("action", "knowledge_point_id", "knowledge_point_name", "module_name")
_MAX_LOSSES_LISTED = 60


async def _has_path(call: Call, _: Mapping[str, Any], created: Any) -> bool:
    return bool(await call.api.get("/api/mastery-paths/topics/{}", created["path_id"]))


@mastery.read("List mastery paths")
async def list_mastery_paths(call: Call) -> JsonObject:
    """List the learner's mastery paths, each with its counts and next point."""
    topics = [
        {
            "path_id": topic["path_id"],
            "name": topic["name"],
            "counts": topic["map"]["counts"],
            "due_reviews": topic["map"]["due_reviews"],
            "next": {name: topic["next"].get(name) for name in _NEXT_STEP_FIELDS},
            "path_revision": topic["path_revision"],
            "updated_at": topic["updated_at"],
        }
        for topic in (await call.api.get("/api/mastery-paths/topics"))["topics"]
    ]
    return {"total": len(topics), "topics": topics}


@mastery.read("Get a mastery path")
async def get_mastery_path(call: Call, path_id: PathId) -> JsonObject:
    """Read a path's knowledge points with their status, and what to teach next."""
    return await call.api.get("/api/mastery-paths/topics/{}", path_id)


@mastery.write("Create a mastery path", destructive=False, creates=True, still_there=_has_path)
async def create_mastery_path(
    call: Call,
    name: Annotated[str, Field(max_length=120), NotBlank],
    goal: Annotated[str, Field(max_length=2000), NotBlank],
    modules: Annotated[list[NewModule], Field(min_length=1, max_length=20)],
    course_id: CourseId | None = None,
    notebook_id: NotebookId | None = None,
    subject: Annotated[SubjectName, about("A study subject to link the path to")] | None = None,
) -> JsonObject:
    """Create a mastery path, an outline of knowledge points, from a syllabus or your own plan. A memory or procedure
    point needs three right answers, or more after a miss. A concept, the default type, needs the learner's own
    explanation. notebook_id can be set only now."""
    if subject and not call.may_use("set_study_goal"):
        raise ToolError(Code.FORBIDDEN, "This connection has no study tools. Call again without subject.", "subject")
    if course_id:
        await find_course(call, course_id)
    sources = []
    if notebook_id:
        notebook = await call.api.get("/api/notebooks/{}", notebook_id)
        sources.append({"kind": "notebook", "source_id": notebook_id, "label": notebook["name"][:200] or notebook_id})
    outline = [module.model_dump(exclude_none=True) for module in modules]
    resolve_point_names(outline, "prerequisite_refs")
    body = {"name": name, "goal": goal, "modules": outline, "sources": sources}
    path = await call.api.post("/api/mastery-paths/topics", body=body)
    if course_id:
        resource = {"kind": "mastery_path", "ref_id": path["path_id"], "label": name}
        try:
            await call.api.post("/api/courses/{}/resources", course_id, body=resource)
        except ToolError as error:
            # After an error, the model would call again and create a second path.
            path["notice"] = (
                f"The path was created, so do not create it again. Attaching it to the course failed ({error.code})."
            )
            if call.may_use("attach_course_resource"):
                path["notice"] += " Use attach_course_resource."
    return await _link_to_subject(call, path, subject) if subject else path


async def _link_to_subject(call: Call, path: dict[str, Any], subject: str) -> dict[str, Any]:
    try:
        goal = await set_goal(await StudyService.open(call, subject), {"path_id": path["path_id"]})
    except ToolError as error:
        return with_notices(
            path, f"The path was created, but not linked to the subject: {error.message} Link it with set_study_goal."
        )
    return path | {"subject": goal["subject"]}


@mastery.write("Replace a path's outline", destructive=True)
async def replace_mastery_outline(
    call: Call,
    path_id: PathId,
    expected_revision: Annotated[Revision, about("The path_revision you read")],
    modules: Annotated[list[EditedModule], Field(min_length=1, max_length=20)],
    allow_history_loss: bool = False,
) -> JsonObject:
    """Set a path's whole outline: edit map.modules from get_mastery_path. Renaming, retyping or dropping a point
    erases its history, which is refused without allow_history_loss."""
    async with call.lock("path", path_id):
        progress = await _existing_progress(call, path_id)
        if progress["version"] != expected_revision:
            raise ToolError(
                Code.CONFLICT,
                f"The path is at revision {progress['version']}, not {expected_revision}, and nothing was changed. "
                "Read it again with get_mastery_path and redo the edit on that.",
                "expected_revision",
            )
        plan = plan_outline(modules, progress["modules"])
        if not allow_history_loss:
            await _refuse_losses(call, path_id, plan, progress)
        return await call.api.put("/api/mastery-paths/topics/{}/map", path_id, body={"modules": plan.modules})


@mastery.read("Get review settings")
async def get_mastery_review_settings(call: Call, path_id: PathId) -> JsonObject:
    """Read a path's target retention: the share of its points that the learner should still know when a review is
    due."""
    return await call.api.get("/api/mastery-paths/topics/{}/review-settings", path_id)


@mastery.write("Set review settings", destructive=True)
async def set_mastery_review_settings(
    call: Call, path_id: PathId, desired_retention: Annotated[float, Field(ge=0.7, le=0.99)]
) -> JsonObject:
    """Set a path's target retention: the share of its points that the learner should still know when a review is due.
    Higher means more reviews."""
    async with call.lock("path", path_id):
        body = {"desired_retention": desired_retention}
        return await call.api.put("/api/mastery-paths/topics/{}/review-settings", path_id, body=body)


@mastery.read("Get a knowledge point")
async def get_mastery_objective(call: Call, path_id: PathId, knowledge_point_id: PointId) -> JsonObject:
    """Read one knowledge point's attempts, errors and evidence, to see why it has its status."""
    point_id = await point_id_in(call.api, path_id, knowledge_point_id)
    return await call.api.get("/api/mastery-paths/progress/{}/objectives/{}", path_id, point_id)


@mastery.read("List a path's events")
async def list_mastery_events(call: Call, path_id: PathId, after_revision: Revision = 0) -> JsonObject:
    """List what has happened on a path since a revision."""
    return await call.api.get("/api/mastery-paths/progress/{}/events", path_id, after_revision=after_revision)


@mastery.write("Declare a point mastered", destructive=True)
async def set_mastery_learner_override(
    call: Call,
    path_id: PathId,
    knowledge_point_id: PointId,
    mastered: bool,
    note: Annotated[str, Field(max_length=500)] | None = None,
    clear: Clear[Literal["note"]] = None,
) -> JsonObject:
    """Record the learner's own claim to know a point, or withdraw it with mastered=false. DeepTutor then skips the
    point, but does not count it as assessed."""
    changes = changes_from(clear, note=note)
    async with call.lock("path", path_id):
        claims = (await _existing_progress(call, path_id))["learner_mastery_overrides"]
        point_id = await point_id_in(call.api, path_id, knowledge_point_id)
        stored = claims.get(point_id)
        if note and not mastered and not stored:
            raise invalid(
                "note",
                "mastered=false only withdraws an earlier claim, and this point has none, so the note would not be "
                "stored. To record a difficulty, use upsert_question_entry or add_notebook_record.",
            )
        body = {"mastered": mastered, "note": stored["note"] if stored else ""} | changes
        saved = await call.api.post("/api/mastery-paths/topics/{}/objectives/{}/override", path_id, point_id, body=body)
    if note and not mastered:
        saved["notice"] = "The claim was withdrawn. DeepTutor keeps no note with that, so the note was not stored."
    return saved


async def _existing_progress(call: Call, path_id: str) -> Any:
    """Read a path's progress, or raise if there is no such path. A write would silently create one."""
    return await call.api.get("/api/mastery-paths/progress/{}", path_id)


async def _refuse_losses(call: Call, path_id: str, plan: OutlineChange, progress: dict[str, Any]) -> None:
    """Raise an error that lists the history which this outline would erase, if there is any."""
    linked = await together(
        *(
            call.api.get(
                "/api/question-notebook/entries", mastery_path_id=path_id, knowledge_point_id=point["id"], limit=1
            )
            for point, _ in plan.forgotten
        )
    )
    losses = []
    for (point, why), questions in zip(plan.forgotten, linked, strict=True):
        history = history_of(point["id"], progress)
        if questions["total"]:
            history.append(f"its links to questions ({questions['total']})")
        if history:
            losses.append(f"{shown(point['name'], 200)} ({point['id']}, {why}): {', '.join(history)}")
    # DeepTutor's outline route has no field for these, so any replacement drops them.
    losses += [
        f"{shown(point['name'], 200)} ({point['id']}): its required visual tasks"
        for point in plan.kept
        if point.get("required_visual_tasks")
    ]
    if len(losses) > _MAX_LOSSES_LISTED:
        losses[_MAX_LOSSES_LISTED:] = [f"and {len(losses) - _MAX_LOSSES_LISTED} more"]
    if losses:
        raise ToolError(
            Code.HISTORY_WOULD_BE_LOST,
            f"Nothing was changed. This outline would erase: {'; '.join(losses)}. Keep those points with their name "
            "and type, or ask the learner and call again with allow_history_loss=true.",
            "modules",
        )
