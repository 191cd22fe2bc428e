"""Plans the replacement of a mastery path's outline: what to send, and which points would lose their history.

A class's `echoed` fields come from `get_mastery_path`. A model may send them back, and they are ignored.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.constraints import NotBlank, Stripped, about
from deeptutor_mcp.text.likeness import normal
from deeptutor_mcp.tools.support.edits import Stored, match_stored
from deeptutor_mcp.tools.support.params import Label

Name = Annotated[Label, NotBlank, Stripped]
Objective = Annotated[str, Field(max_length=300)]
Refs = Annotated[list[Label], Field(max_length=50)]

# The fields of a path's progress that hold no history. Any other that names a point does, even in a later DeepTutor.
_STRUCTURE = frozenset({"modules", "knowledge_types"})
_HISTORY_NAMES = {
    "learner_mastery_overrides": "the learner's own mastery mark",
    "mastery_levels": "assessed mastery",
    "qualitative_mastery": "assessed mastery",
    "repetition_states": "review schedule",
    "review_queue": "review schedule",
}


def _long_enough(name: str) -> str:
    if len(name) < 2:
        raise ValueError("needs two characters or more")
    return name


class NewPoint(Arguments):
    name: Annotated[Name, AfterValidator(_long_enough)]
    type: Literal["concept", "memory", "procedure", "design"] | None = None
    client_ref: Annotated[Label, about("Your own label for a new point, to name it as a prerequisite")] | None = None
    prerequisite_refs: Annotated[Refs, about("Names or client_ref labels")] | None = None


class NewModule(Arguments):
    name: Name
    objective: Objective | None = None
    knowledge_points: Annotated[list[NewPoint], Field(min_length=1, max_length=7)]


class EditedPoint(NewPoint):
    echoed = frozenset(
        {"module_id", "status", "mastery", "mastery_source", "override_note", "deferred", "required_visual_tasks"}
    )

    id: Label | None = None
    prerequisite_ids: Refs | None = None
    topic_source_ids: Refs | None = None


class EditedModule(Arguments):
    echoed = frozenset({"order", "pass_threshold", "mastered", "total"})

    id: Label | None = None
    name: Name
    objective: Objective | None = None
    knowledge_points: Annotated[list[EditedPoint], Field(min_length=1, max_length=50), about("Up to 7 in a new module")]


@dataclass(frozen=True)
class OutlineChange:
    modules: list[dict[str, Any]]
    # Stored points that DeepTutor will forget, each with the reason.
    forgotten: list[tuple[Stored, str]]
    kept: list[Stored]


def plan_outline(modules: list[EditedModule], stored_modules: list[Stored]) -> OutlineChange:
    """The outline to send, and the points that it would lose. What the caller left out is taken from what is stored."""
    stored_points = [point for module in stored_modules for point in module["knowledge_points"]]
    points = [point for module in modules for point in module.knowledge_points]
    module_matches = match_stored([(each.id, each.name) for each in modules], stored_modules, "name", "modules")
    matches = match_stored([(each.id, each.name) for each in points], stored_points, "name", "modules")
    successors = {match["id"]: point for point, match in zip(points, matches, strict=True) if match}
    rows = (_point_row(point, match, set(successors)) for point, match in zip(points, matches, strict=True))
    planned = [
        {
            "id": match and match["id"],
            "name": module.name,
            "objective": module.objective or (match or {}).get("objective", ""),
            "knowledge_points": [next(rows) for _ in module.knowledge_points],
        }
        for module, match in zip(modules, module_matches, strict=True)
    ]
    resolve_point_names(planned, "prerequisite_ids")
    fates = [(point, _why_forgotten(point, successors.get(point["id"]))) for point in stored_points]
    return OutlineChange(
        planned, [(point, why) for point, why in fates if why], [point for point, why in fates if not why]
    )


def resolve_point_names(modules: list[dict[str, Any]], field: str) -> None:
    """In each point's list `field`, replace a name that exactly one point has by its id or `client_ref`."""
    points = [point for module in modules for point in module["knowledge_points"]]
    known = {point.get(name) for point in points for name in ("id", "client_ref")}
    for point in points:
        for place, wanted in enumerate(point.get(field, ())):
            numbers = [number for number, each in enumerate(points) if normal(each["name"]) == normal(wanted)]
            if wanted not in known and len(numbers) == 1:
                other = points[numbers[0]]
                if not (other.get("id") or other.get("client_ref")):
                    other["client_ref"] = f"named-point-{numbers[0]}"
                point[field][place] = other.get("id") or other["client_ref"]


def history_of(point_id: str, progress: dict[str, Any]) -> list[str]:
    """The kinds of history that a path's progress holds for one point."""
    fields = [name for name, value in progress.items() if name not in _STRUCTURE and _mentions(value, point_id)]
    return list(dict.fromkeys(_HISTORY_NAMES.get(name, name.replace("_", " ")) for name in fields))


def _point_row(point: EditedPoint, stored: Stored | None, staying: set[str]) -> dict[str, Any]:
    """The point as DeepTutor takes it. `staying` holds the ids of the stored points that the new outline keeps."""
    kept = stored or {}
    prerequisites = [*(point.prerequisite_ids or ()), *(point.prerequisite_refs or ())]
    if point.prerequisite_ids is None and point.prerequisite_refs is None:
        prerequisites = [each for each in kept.get("prerequisite_ids", ()) if each in staying]
    sources = kept.get("topic_source_ids", []) if point.topic_source_ids is None else point.topic_source_ids
    # DeepTutor replaces an id that the client made up. It is sent as `client_ref`, so prerequisites can still name it.
    made_up_id = point.id if point.id != kept.get("id") else None
    return {
        "id": kept.get("id"),
        "client_ref": point.client_ref or made_up_id or "",
        "name": point.name,
        "type": point.type or kept.get("type", "concept"),
        "prerequisite_ids": prerequisites,
        "topic_source_ids": sources,
    }


def _why_forgotten(stored: Stored, successor: EditedPoint | None) -> str | None:
    """Why DeepTutor will forget a stored point, or None. It keeps one only while its type and name stay the same."""
    if successor is None:
        return "dropped"
    if successor.name.casefold() != stored["name"].strip().casefold():
        return "renamed"
    return "type changed" if successor.type not in (None, stored["type"]) else None


def _mentions(value: Any, point_id: str) -> bool:
    if isinstance(value, dict):
        return point_id in value or any(_mentions(child, point_id) for child in value.values())
    if isinstance(value, list):
        return any(_mentions(item, point_id) for item in value)
    return bool(value == point_id)
