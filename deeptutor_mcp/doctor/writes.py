"""Checks the ledger, and whether DeepTutor has been given all of it."""

from collections.abc import Iterator
from contextlib import closing

from deeptutor_mcp.doctor.findings import DoctorCheck, Finding
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import learners_with_a_ledger
from deeptutor_mcp.study.ledger.changes import undelivered_writes
from deeptutor_mcp.study.ledger.copies import copy_state
from deeptutor_mcp.study.ledger.database import LedgerFile
from deeptutor_mcp.upgrade.state_folder import upgrade_state_folder

WRITES = DoctorCheck("writes")
MAX_NAMED = 5


def check_writes(settings: Settings) -> Iterator[Finding]:
    problems = upgrade_state_folder(settings)
    states, writes = [], []
    try:
        for learner in learners_with_a_ledger(settings.state_dir):
            with closing(LedgerFile(learner.ledger_path)) as file:
                file.check()
                with file.reading() as ledger:
                    states.append(copy_state(ledger))
                    writes += undelivered_writes(ledger)
    except SetupError as error:
        yield WRITES.fail(
            f"{error} Nothing can be saved until that is mended.",
            "Make room on the disk. If the file is damaged, restore a backup, or stop the service and move the file "
            "away: it is then rebuilt from DeepTutor, without the exact history of reviews.",
        )
        return
    for problem in problems:
        yield WRITES.fail(problem, "If it is damaged, move it away. What had not reached DeepTutor stays in that copy.")
    if any(state.is_held for state in states):
        yield WRITES.fail(
            "The settings name a DeepTutor or user that has none of the study record, so nothing is exchanged with it.",
            f"Put the settings back. Or, to give it the whole record, run `{MANAGE} writes retry all`.",
        )
    failed = [write for write in writes if write.has_failed]
    for write in failed[:MAX_NAMED]:
        yield WRITES.fail(
            f"A {write.tool} of {write.client} is one of {len(failed)} that DeepTutor did not take: {write.reason}",
            f"`{MANAGE} writes show {write.id}`, then `writes retry {write.id}` or `writes discard {write.id}`.",
        )
    if waiting := len(writes) - len(failed):
        yield WRITES.note(
            f"{waiting} study write(s) wait for DeepTutor.", "They are delivered once both it and the service run."
        )
    if not writes:
        yield WRITES.ok("Every study write has reached DeepTutor.")
