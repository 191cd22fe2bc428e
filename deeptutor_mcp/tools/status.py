from typing import Any

from deeptutor_mcp import __version__
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.concurrency import together
from deeptutor_mcp.study.service.practice_figures import practice_summary
from deeptutor_mcp.tools.support.params import TimeZone
from deeptutor_mcp.upstream.api import if_offered

status = Toolset("status")


@status.read("Check DeepTutor")
async def deeptutor_status(call: Call) -> JsonObject:
    """Check that DeepTutor answers, and list its workspaces. Use it when other tools fail."""
    health, openapi, registrations = await together(
        call.api.get("/health/ready"),
        if_offered(call.api.get("/openapi.json")),
        if_offered(call.api.get("/api/settings/workspace/registrations")),
    )
    workspaces = None
    if registrations:
        workspaces = [
            row for row in workspaces_in(registrations) if call.caller.workspace in (None, row["workspace_id"])
        ]
    return {
        "health": health,
        "api_title": openapi and openapi["info"]["title"],
        "path_count": openapi and len(openapi["paths"]),
        "base_url": call.api.login.connection.base_url,
        "service_version": __version__,
        "timezone": call.caller.timezone,
        "workspaces": workspaces,
    }


@status.read("List DeepTutor's capabilities")
async def list_deeptutor_capabilities(call: Call) -> JsonObject:
    """List the modes of DeepTutor's own tutor. You need none of them to teach."""
    return await call.api.get("/api/capabilities/registered")


@status.read("Learning overview")
async def learning_overview(call: Call, timezone: TimeZone | None = None) -> JsonObject:
    """See all courses, progress on each mastery path, and how much practice is due."""
    courses, mastery, practice = await together(
        call.api.get("/api/courses"),
        call.api.get("/api/mastery-paths/progress"),
        practice_summary(call, timezone),
    )
    return {"courses": courses["courses"], "mastery": mastery, "practice": practice}


def workspaces_in(registrations: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "workspace_id": row["workspace_id"],
            "display_name": row["display_name"],
            "is_default": row["kind"] == "general",
            "archived": row["archived"],
        }
        for row in registrations["workspaces"]
        if row["kind"] != "system"
    ]
