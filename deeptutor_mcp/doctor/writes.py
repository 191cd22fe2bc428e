"""Checks the ledger, and whether DeepTutor has been given all of it."""

from collections.abc import Iterator

from deeptutor_mcp.doctor.findings import DoctorCheck, Finding
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.study.earlier_files import adopt_earlier_files
from deeptutor_mcp.study.ledger.database import Ledger
from deeptutor_mcp.study.ledger.learners import all_learners
from deeptutor_mcp.study.ledger.outbox import undelivered_writes

WRITES = DoctorCheck("writes")
MAX_NAMED = 5


def check_writes(settings: Settings) -> Iterator[Finding]:
    ledger, problems = Ledger(settings.state_dir), adopt_earlier_files(settings)
    try:
        ledger.check()
        with ledger.reading() as db:
            learners = all_learners(db)
            writes = [write for learner in learners for write in undelivered_writes(db, learner.id)]
    except SetupError as error:
        yield WRITES.fail(
            f"{error} Nothing can be saved until that is mended.",
            "Make room on the disk. If the file is damaged, restore a backup, or stop the service and move the file "
            "away: it is then rebuilt from DeepTutor, without the exact history of reviews.",
        )
        return
    for problem in problems:
        yield WRITES.fail(problem, "If it is damaged, move it away. What had not reached DeepTutor stays in that copy.")
    if any(learner.is_held for learner in learners):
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
