"""Checks each ledger, which is one learner's study record on this machine.

DeepTutor gets a copy of what is written to a ledger. The checks are that the ledger is undamaged, that the copy has
every write, and that the copy holds nothing that the ledger lacks.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.doctor.findings import DoctorCheck, Finding
from deeptutor_mcp.errors import SetupError, ToolError, shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.runtime import learners_on_disk
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import OWNERS_USER
from deeptutor_mcp.study.service.upkeep import StoredLedger, stored_ledgers
from deeptutor_mcp.upgrade.state_folder import upgrade_state_folder
from deeptutor_mcp.upstream.accounts import Accounts, readable_accounts
from deeptutor_mcp.upstream.api import Api

WRITES = DoctorCheck("writes")
COPY = DoctorCheck("copy")
DOCUMENTS = DoctorCheck("documents")

MAX_NAMED = 5


def check_writes(settings: Settings) -> list[Finding]:
    fix = "If it is damaged, move it away. What had not reached DeepTutor stays in that copy."
    findings = [WRITES.fail(problem, fix) for problem in upgrade_state_folder(settings)]
    for ledger in stored_ledgers(settings).values():
        findings += _problems_of(ledger)
    return findings or [WRITES.ok("DeepTutor has its copy of everything that was saved here.")]


def _problems_of(ledger: StoredLedger) -> Iterator[Finding]:
    try:
        ledger.check()
        status = ledger.status()
    except SetupError as error:
        yield WRITES.fail(
            f"{error} Nothing can be saved for {ledger.whose} until that is mended.",
            "Make room on the disk. If the file is damaged, /health/ready answers 503 although other learners can go "
            "on. Restore a backup, or stop the service and move the file away: it is then rebuilt from DeepTutor, "
            "without the exact history of reviews.",
        )
        return
    if status.is_held:
        yield WRITES.fail(
            f"The settings name a DeepTutor or user that has none of the study record of {ledger.whose}, so nothing "
            "is exchanged with it.",
            f"Put the settings back. Or, to give it the whole record, run `{MANAGE} writes retry all`.",
        )
    failed = [write for write in status.writes if write.has_failed]
    for write in failed[:MAX_NAMED]:
        yield WRITES.fail(
            f"DeepTutor did not take {len(failed)} write(s) of {ledger.whose}. One is a {write.tool} from "
            f"{write.client}: {write.reason}",
            f"`{MANAGE} writes show {write.id}`, then `writes retry {write.id}` or `writes discard {write.id}`.",
        )
    waiting = len(status.writes) - len(failed)
    if waiting:
        detail = f"{waiting} study write(s) wait for DeepTutor. They are saved here, for {ledger.whose}."
        yield WRITES.note(detail, "They are delivered once both it and the service run.")


async def check_copies(settings: Settings, accounts: Accounts) -> AsyncIterator[Finding]:
    """Compare each ledger with what DeepTutor holds now."""
    ledgers = stored_ledgers(settings)
    for learner, caller in learners_on_disk(settings):
        whose = ledgers[learner].whose
        try:
            if caller.account:
                await accounts.confirm(caller.account, caller.username)
            api = Api(accounts.login_for(caller.account, caller.username), learner.workspace)
            comparison = await ledgers[learner].compare_with_copy(api)
        except (ToolError, SetupError, LookupError, TypeError):
            yield COPY.skip(f"the data of {whose} cannot be read")
            continue
        if comparison is None:
            continue
        if comparison.is_shared:
            yield COPY.fail(
                f"Another installation has saved study data of {whose} in this DeepTutor. The two share no progress.",
                "Keep one: point the second machine's apps at the first one's address (`connect APP` there prints it), "
                f"and stop the second service. Then run `{MANAGE} import-study` on the one that stays.",
            )
        elif comparison.unknown_entries:
            yield COPY.fail(
                f"DeepTutor holds {comparison.unknown_entries} card(s) or mistake(s) of {whose} that the study "
                "record here lacks, as after a restore of the state folder alone.",
                f"Run `{MANAGE} import-study`, which only adds.",
            )
        else:
            yield COPY.ok(f"DeepTutor holds no card or mistake of {whose} that is missing here.")


def check_documents(settings: Settings) -> Iterator[Finding]:
    """Say whether the documents can be searched by meaning, for the owner and each learner who is not removed."""
    accounts_with_a_key = {client.credential.account for client in Directory(settings).clients().values()}
    users = {each.folder_name for name, each in readable_accounts(settings).items() if name in accounts_with_a_key}
    for learner, ledger in stored_ledgers(settings).items():
        if learner.user == OWNERS_USER or learner.user in users:
            # `check_writes` reports a ledger that cannot be read.
            with suppress(SetupError):
                yield from _check_documents_in(ledger)


def _check_documents_in(ledger: StoredLedger) -> Iterator[Finding]:
    status = ledger.status()

    def titles(*states: str) -> list[str]:
        return [shown(document.title) for document in status.documents if document.state in states]

    def named(titles: list[str]) -> str:
        return f"{', '.join(titles[:MAX_NAMED])} of {ledger.whose}. {status.indexing_problem}".strip()

    failed = titles("failed")
    waiting = titles("indexing", "retrying")
    if failed:
        yield DOCUMENTS.fail(
            f"{len(failed)} are not indexed, so only their words are found: {named(failed)}",
            f"Mend the embedding model. Then run `{MANAGE} model` again, which has them tried anew.",
        )
    if waiting:
        yield DOCUMENTS.note(f"{len(waiting)} are not indexed yet: {named(waiting)}")
    if titles("ready") and not (failed or waiting):
        yield DOCUMENTS.ok(f"{len(titles('ready'))} can be searched by meaning, for {ledger.whose}.")
