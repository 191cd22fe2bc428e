"""Says whether the answers to checks will be assessed by DeepTutor, or only observed. It grades nothing."""

import asyncio

from deeptutor_mcp.doctor.findings import DoctorCheck, Finding
from deeptutor_mcp.embedded.running import with_running_deeptutor
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.helper.command import found_command
from deeptutor_mcp.upstream.helper.supervisor import try_starting

CHECKS = DoctorCheck("checks")

_OBSERVED = "so the results of checks are only observed, and earn no mastery."
_GRADES = "Answers earn mastery. Those that the key cannot decide are judged by the chat's own tutor."


async def check_grading(settings: Settings, *, has_model: bool) -> Finding:
    if not settings.assess:
        return CHECKS.note(f"DEEPTUTOR_MCP_ASSESS is off, {_OBSERVED}")
    try:
        command = await asyncio.to_thread(found_command, with_running_deeptutor(settings))
    except SetupError:
        return CHECKS.skip("DeepTutor's interpreter was not found")
    if command is None:
        return CHECKS.note(f"No worker is configured, {_OBSERVED}", "Set DEEPTUTOR_PYTHON and DEEPTUTOR_HOME.")
    ready = await try_starting(command, "grading")
    if "problem" in ready:
        detail = f"The grading worker does not start ({ready['detail'].rstrip('.')}), {_OBSERVED}"
        return CHECKS.note(detail, f"Check {command.variable}, or set DEEPTUTOR_MCP_ASSESS=false.")
    if not (ready["judges"] and has_model):
        return CHECKS.ok(_GRADES)
    return CHECKS.ok(f"{_GRADES} If it gives no verdict, DeepTutor's model does.")
