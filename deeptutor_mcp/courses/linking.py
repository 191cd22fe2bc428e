"""Reads the learner's courses, and which course and paths a subject is linked to."""

from collections.abc import Mapping

from deeptutor_mcp.concurrency import together
from deeptutor_mcp.courses.model import Course, LinkClues, Linked, Unit, linked_among
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.text.likeness import close_names, normal
from deeptutor_mcp.upstream.api import Api, if_offered


async def all_courses(api: Api) -> list[Course]:
    courses = []
    for row in (await api.get("/api/courses"))["courses"]:
        units = [Unit(each["id"], each["title"], each["topics"], each["covered"]) for each in row.get("syllabus") or ()]
        courses.append(Course(row["id"], row["name"], [each["ref_id"] for each in row["resources"]], units))
    return courses


async def linked_to(api: Api, clues: LinkClues) -> Linked:
    """Work out a subject's links. They are never stored, so that they follow what the learner does in DeepTutor."""
    courses, paths = await together(
        if_offered(all_courses(api)), if_offered(api.get("/api/mastery-paths/topics/index"))
    )
    return linked_among(clues, courses or [], {row["path_id"]: row["name"] for row in paths["topics"]} if paths else {})


def id_named(wanted: str, names: Mapping[str, str], noun: str, field: str) -> str:
    """The id of the course or path that has this id, or else this name. `names` holds the names by id."""
    found = [wanted] if wanted in names else [key for key, name in names.items() if normal(name) == normal(wanted)]
    if len(found) > 1:
        ids = ", ".join(found[:10])
        raise invalid(field, f"Several {noun}s are named {shown(wanted)}. Send one of their ids: {ids}.")
    if not found:
        known = ", ".join(map(shown, (close_names(wanted, names.values()) or list(names.values()))[:10])) or "none"
        raise ToolError(Code.NOT_FOUND, f"There is no {noun} {shown(wanted)}. The learner has: {known}.", field)
    return found[0]
