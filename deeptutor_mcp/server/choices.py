"""The values that a resource's or prompt's argument can take for a caller."""

import contextlib
from typing import Any

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.memory.document import MEMORY_KEYS
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.reports import subject_names
from deeptutor_mcp.tools import CATALOG


async def choices_for(runner: Runner, caller: Caller, argument: str, layer: str | None = None) -> dict[str, str]:
    """Map each value that the argument can take to its label. `layer` narrows the keys of memory documents.

    A tool's failure gives no choices and no error, because some clients drop a server whose listing fails.
    """

    async def result_of(tool: str) -> Any:
        with contextlib.suppress(ToolError):
            if CATALOG.allows(caller, tool):
                return await runner.run_whole(caller, CATALOG.tools[tool], {})
        return {}

    match argument:
        case "course_id":
            return {row["id"]: row["name"] for row in (await result_of("list_courses")).get("courses", ())}
        case "path_id":
            return {row["path_id"]: row["name"] for row in (await result_of("list_mastery_paths")).get("topics", ())}
        case "topic":
            return await choices_for(runner, caller, "path_id") | await choices_for(runner, caller, "course_id")
        case "subject" if CATALOG.allows(caller, "start_session"):
            # start_session shows the same names, but calling it would open a session.
            with contextlib.suppress(ToolError):
                service = await StudyService.open(await runner.checked_call_for(caller))
                return {name: name for name in await subject_names(service)}
        case "layer":
            return {name: name for name in MEMORY_KEYS}
        case "key":
            return {key: key for name, keys in MEMORY_KEYS.items() if layer in (None, name) for key in keys}
    return {}
