from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, Stripped, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, shown
from deeptutor_mcp.tools.support.edits import match_stored
from deeptutor_mcp.tools.support.params import CourseId, Id, Label

courses = Toolset("courses")

ResourceKind = Literal["knowledge_base", "book", "notebook", "mastery_path", "reading_workspace", "partner"]


class EditedUnit(Arguments):
    echoed = frozenset({"position", "wrong_questions"})

    id: Id | None = None
    title: Annotated[str, Field(max_length=160), NotBlank]
    topics: Annotated[list[Annotated[str, Field(max_length=80)]], Field(max_length=20)] | None = None
    covered: bool | None = None


async def _has_course(call: Call, _: Mapping[str, Any], created: Any) -> bool:
    return bool(await find_course(call, created["course"]["id"]))


@courses.read("List courses")
async def list_courses(call: Call) -> JsonObject:
    """List the learner's courses with their syllabuses and resources."""
    return await call.api.get("/api/courses")


@courses.read("Get a course's state")
async def get_course_state(call: Call, course_id: CourseId) -> JsonObject:
    """See where the learner stands in a course: units covered, mastery, mistakes and reading."""
    return await call.api.get("/api/courses/{}/state", course_id)


@courses.read("List attachable resources")
async def list_course_resource_candidates(call: Call) -> JsonObject:
    """List what attach_course_resource can attach, by kind."""
    return await call.api.get("/api/courses/resource-candidates")


@courses.write("Create a course", destructive=False, creates=True, still_there=_has_course)
async def create_course(
    call: Call,
    name: Annotated[str, Field(max_length=60), NotBlank],
    description: Annotated[str, Field(max_length=300)] = "",
    instructions: Annotated[str, Field(max_length=4000), about("For DeepTutor's own tutor")] = "",
) -> JsonObject:
    """Create an empty course. Then fill it with replace_course_syllabus and create_mastery_path."""
    return await call.api.post(
        "/api/courses", body={"name": name, "description": description, "instructions": instructions}
    )


@courses.write("Replace a syllabus", destructive=True)
async def replace_course_syllabus(
    call: Call, course_id: CourseId, units: Annotated[list[EditedUnit], Field(max_length=200)]
) -> JsonObject:
    """Set a course's whole syllabus, in order. Units that are left out are removed. A unit with an existing id or title
    keeps its covered mark, and its topics unless you give new ones."""
    async with call.lock("course", course_id):
        stored = (await find_course(call, course_id))["syllabus"]
        matches = match_stored([(unit.id, unit.title) for unit in units], stored, "title", "units")
        merged = [_merged_unit(unit, match) for unit, match in zip(units, matches, strict=True)]
        saved = await call.api.put("/api/courses/{}/syllabus", course_id, body={"units": merged})
    if any(unit.covered not in (None, row["covered"]) for unit, row in zip(units, merged, strict=True)):
        saved["notice"] = "Existing units kept their covered value. Change it with set_course_unit_covered."
    return saved


@courses.write("Mark a unit covered", destructive=True)
async def set_course_unit_covered(
    call: Call, course_id: CourseId, unit_id: Annotated[Id, about("From get_course_state")], covered: bool
) -> JsonObject:
    """Mark a syllabus unit as covered or not. Covered does not mean mastered."""
    async with call.lock("course", course_id):
        return await call.api.patch("/api/courses/{}/syllabus/{}", course_id, unit_id, body={"covered": covered})


@courses.write("Attach a resource to a course", destructive=False)
async def attach_course_resource(
    call: Call,
    course_id: CourseId,
    kind: ResourceKind,
    ref_id: Annotated[Label, Stripped, about("From list_course_resource_candidates")],
    label: Annotated[str, Field(max_length=120), Stripped] | None = None,
) -> JsonObject:
    """Link an existing resource to a course."""
    # DeepTutor attaches any id without looking.
    candidates = (await call.api.get("/api/courses/resource-candidates"))["candidates"]
    if not any(row["ref_id"] == ref_id for row in candidates.get(kind, ())):
        message = f"There is no {kind} {shown(ref_id)}. Take kind and ref_id from list_course_resource_candidates."
        raise ToolError(Code.NOT_FOUND, message, "ref_id")
    body = {"kind": kind, "ref_id": ref_id, "label": label or ""}
    saved = await call.api.post("/api/courses/{}/resources", course_id, body=body)
    kept = saved["resource"]["label"]
    if label and label != kept:
        message = (
            f"The resource is already attached, with the label {shown(kept)}. The new label was not stored, and "
            "calling again will not change it."
        )
        raise ToolError(Code.CONFLICT, message, "label")
    return saved


async def find_course(call: Call, course_id: str) -> Any:
    for course in (await call.api.get("/api/courses"))["courses"]:
        if course["id"] == course_id:
            return course
    raise ToolError(Code.NOT_FOUND, "Course not found. Take course_id from list_courses.", "course_id")


def _merged_unit(unit: EditedUnit, stored: dict[str, Any] | None) -> dict[str, Any]:
    """The unit to store: the new title and any new topics, with the stored unit's id and covered value."""
    kept = stored or {"id": unit.id, "topics": [], "covered": bool(unit.covered)}
    topics = kept["topics"] if unit.topics is None else unit.topics
    return {"id": kept["id"], "title": unit.title, "topics": topics, "covered": kept["covered"]}
