"""The steps of the upgrade that need DeepTutor. A learner's publisher runs each until it has succeeded once."""

from functools import partial
from typing import Any

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.publish.destination import Destination
from deeptutor_mcp.upgrade.copy_import import delete_bookkeeping, import_copy, import_transcripts
from deeptutor_mcp.upgrade.earlier_files import import_batch
from deeptutor_mcp.upgrade.places import require_upgraded


async def run_step(runner: Runner, destination: Destination, details: dict[str, Any]) -> None:
    match details["step"]:
        case "import":
            require_upgraded(destination.learner.state_dir)
            await import_copy(destination)
        # Release 0.3 left the lines of a delivered transcript in DeepTutor alone.
        case "after 0.3":
            await import_transcripts(destination)
            await delete_bookkeeping(destination)
        # Release 0.2 kept whole calls, and batches of a deck's cards, until DeepTutor had taken them.
        case "call":
            caller = Caller(**details["caller"] | {"tools": tuple(details["caller"]["tools"])})
            await runner.run_as_of(caller, details["tool"], details["arguments"], details["at"])
        case "batch":
            add = partial(import_batch, batch=details["arguments"], client=details["caller"]["name"], at=details["at"])
            await destination.ledger.write(add, is_durable=True)
