"""The steps of the upgrade that need DeepTutor. A learner's publisher runs each until it has succeeded once."""

from dataclasses import replace
from typing import Any

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.runner import Runner, parsed_arguments
from deeptutor_mcp.publish.destination import Destination
from deeptutor_mcp.tools import CATALOG
from deeptutor_mcp.upgrade.copy_import import delete_bookkeeping, import_copy, import_transcripts
from deeptutor_mcp.upgrade.shared_ledger import require_upgraded


async def run_step(runner: Runner, destination: Destination, details: dict[str, Any]) -> None:
    if details["step"] == "import":
        require_upgraded(destination.learner.state_dir)
        await import_copy(destination)
    elif details["step"] == "after 0.3":
        await import_transcripts(destination, details["sessions"])
        await delete_bookkeeping(destination)
    else:
        caller = Caller(**details["caller"] | {"tools": tuple(details["caller"]["tools"])})
        await run_as_of(runner, caller, details["tool"], details["arguments"], details["at"])


async def run_as_of(runner: Runner, caller: Caller, tool_name: str, sent: dict[str, Any], at: float) -> None:
    """Do what a study tool would have done at that time. Release 0.2 kept whole calls until DeepTutor answered."""
    tool = CATALOG.tools[tool_name]
    arguments, _ = parsed_arguments(tool, sent)
    del arguments["cursor"]
    await tool.handler(replace(runner.call_for(caller), tool=tool_name, now=at), **arguments)
