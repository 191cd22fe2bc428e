"""What is attached to the learner's courses, which a caller with only the study tools may read."""

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.courses.documents import study_material_ids
from deeptutor_mcp.upstream.api import if_found, if_offered

NOT_ATTACHED = "{} that no course has attached are not open to this connection."


async def attached(call: Call, kind: str) -> set[str]:
    """The ids of the resources of that kind which any course has attached. A subject can follow any course."""
    courses = (await if_offered(call.api.get("/api/courses")) or {}).get("courses", ())
    return {each["ref_id"] for course in courses for each in course["resources"] if each["kind"] == kind}


async def readings_for_study(call: Call) -> set[str]:
    """The ids of the readings that were added from a chat, or are in a course's collections."""
    ids = await study_material_ids(call.api)
    for collection_id in await attached(call, "reading_workspace"):
        found = await if_found(call.api.get("/api/reading/workspaces/{}", collection_id))
        if found:
            ids |= {tab["material"]["material_id"] for tab in found["workspace"]["tabs"]}
    return ids
