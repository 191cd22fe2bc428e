"""Checks that the workers and the local model start. None is given work, which would cost a model call.

A worker is our code under DeepTutor's interpreter. One retrieves passages, and one grades the learner's tests, which
the study tools call checks.
"""

import asyncio
from collections.abc import Iterator

from deeptutor_mcp.doctor.findings import START, DoctorCheck, Finding
from deeptutor_mcp.embedded.home import with_running_deeptutor
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.local_model.choice import chosen_model
from deeptutor_mcp.local_model.listening import is_served
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.local import likely_home
from deeptutor_mcp.upstream.workers.command import WorkerCommand, found_command
from deeptutor_mcp.upstream.workers.supervisor import try_starting

RETRIEVAL = DoctorCheck("retrieval")
CHECKS = DoctorCheck("checks")

_SO_NO_MASTERY = "so the results of checks are only observed, and earn no mastery."
_GRADES = "Right answers in checks earn mastery. The chat app judges an answer in the learner's own words."
_WITHOUT_HOOK = {"memory": "queries may be noted in the administrator's memory", "whole_text": "passages are cut short"}

LOCAL_MODEL = DoctorCheck("local model")

_SET_IT_AGAIN = f"Run `{MANAGE} model --local`."


async def check_workers(configured: Settings, *, can_embed: bool, has_model: bool) -> list[Finding]:
    no_grader = CHECKS.skip("DeepTutor's interpreter was not found")
    try:
        settings = with_running_deeptutor(configured)
    except SetupError:
        return [RETRIEVAL.skip("the embedded DeepTutor has never run"), no_grader]
    try:
        command = await asyncio.to_thread(found_command, settings)
    except SetupError as error:
        home = likely_home(settings) or "/path/to/deeptutor"
        example = f"DEEPTUTOR_PYTHON={home}/.venv/bin/python and DEEPTUTOR_HOME={home}"
        return [RETRIEVAL.fail(str(error), f"For example, put {example} in the env file."), no_grader]
    retrieval = await _check_retrieval(command, can_embed=can_embed)
    if not settings.assess:
        return [retrieval, CHECKS.note(f"DEEPTUTOR_MCP_ASSESS is off, {_SO_NO_MASTERY}")]
    return [retrieval, await _check_grading(command, has_model=has_model)]


async def _check_retrieval(command: WorkerCommand | None, *, can_embed: bool) -> Finding:
    if command is None:
        return RETRIEVAL.note(
            "DeepTutor's Python was not found, so documents are found only by their words.",
            "Set DEEPTUTOR_PYTHON and DEEPTUTOR_HOME, or see docs/reference/documents.md.",
        )
    ready = await try_starting(command, "retrieval")
    if "problem" in ready:
        home = "DEEPTUTOR_HOME" if command.variable == "DEEPTUTOR_PYTHON" else "DEEPTUTOR_REMOTE_HOME"
        detail = f"DeepTutor's search does not start: {ready['detail'].rstrip('.')}."
        return RETRIEVAL.fail(detail, f"Check {command.variable}, and {home}. SSH must get in with no prompt.")
    if not can_embed:
        return RETRIEVAL.note("DeepTutor's search starts, but needs an embedding model to search by meaning.")
    effects = [_WITHOUT_HOOK[hook] for hook in ready["missing_hooks"]]
    if effects:
        return RETRIEVAL.note(f"DeepTutor's search starts, but with this DeepTutor version {' and '.join(effects)}.")
    return RETRIEVAL.ok("DeepTutor's search starts.")


async def _check_grading(command: WorkerCommand | None, *, has_model: bool) -> Finding:
    """Say whether DeepTutor will grade the learner's answers, so that they earn mastery."""
    if command is None:
        return CHECKS.note(
            f"DeepTutor's Python was not found, {_SO_NO_MASTERY}", "Set DEEPTUTOR_PYTHON and DEEPTUTOR_HOME."
        )
    ready = await try_starting(command, "grading")
    if "problem" in ready:
        detail = f"DeepTutor's grader does not start ({ready['detail'].rstrip('.')}), {_SO_NO_MASTERY}"
        return CHECKS.note(detail, f"Check {command.variable}, or set DEEPTUTOR_MCP_ASSESS=false.")
    if not (ready["judges"] and has_model):
        return CHECKS.ok(_GRADES)
    return CHECKS.ok(f"{_GRADES} If it gives no verdict, DeepTutor's model does.")


def check_local_model(settings: Settings) -> Iterator[Finding]:
    try:
        model = chosen_model(settings.state_dir)
    except SetupError as error:
        yield LOCAL_MODEL.fail(str(error), _SET_IT_AGAIN)
        return
    if model is None:
        return
    if not model.is_whole:
        yield LOCAL_MODEL.fail(
            f"The files of {model.name} are not in {model.folder}. A backup has none.", _SET_IT_AGAIN
        )
    elif is_served(model):
        yield LOCAL_MODEL.ok(f"{model.name} starts when it is needed.")
    else:
        fix = f"The service runs it: {START}. If that is running, another program has the port. {_SET_IT_AGAIN}"
        yield LOCAL_MODEL.fail(f"{model.name} does not answer on port {model.port}.", fix)
