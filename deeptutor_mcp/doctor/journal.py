"""Checks whether study writes are held up in the journal."""

from collections.abc import Iterator

from deeptutor_mcp.doctor.findings import Check, Finding
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.database import JournalError
from deeptutor_mcp.state.journal import Journal, State

WRITES = Check("writes")
MAX_NAMED = 5


def check_journal(settings: Settings) -> Iterator[Finding]:
    try:
        writes = Journal(settings.state_dir).writes()
    except JournalError as error:
        yield WRITES.fail(
            f"{error} Study writes now fail while DeepTutor is down.",
            "If it is damaged, stop the service and move the file away; undelivered writes stay in that copy.",
        )
        return
    failed = [each for each in writes if each.state == State.FAILED]
    waiting = [each for each in writes if each.state == State.WAITING]
    for write in failed[:MAX_NAMED]:
        yield WRITES.fail(
            f"A {write.tool} of {write.client} is one of {len(failed)} that DeepTutor did not take: {write.reason}",
            f"`{MANAGE} writes show {write.id}`, then `writes retry {write.id}` or `writes discard {write.id}`.",
        )
    if waiting:
        yield WRITES.note(
            f"{len(waiting)} study write(s) wait for DeepTutor.",
            "They are delivered once both it and the service run. If its address or user has changed since, run "
            f"`{MANAGE} writes retry all`.",
        )
    if not (failed or waiting):
        yield WRITES.ok("Every study write has reached DeepTutor.")
