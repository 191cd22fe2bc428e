"""Finds the learners, and lets one of the owner's commands work in a learner's data."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from deeptutor_mcp.auth.credential import Client
from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.caller import ALL_TOOLS, OWNER, Caller, owner_caller
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.cli.installation import Answer
from deeptutor_mcp.errors import SetupError, ToolError, shown
from deeptutor_mcp.server import create_runner
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import Account, account_names, account_path

NO_LEARNERS = "There are no learners. `learner add NAME` makes one."
# How long a command may work on one learner's data.
LONGEST_SECONDS = 1800


@dataclass(frozen=True)
class LearnerAccount:
    name: str
    account: Account
    # The owner acting in this account, with the time zone and workspace of the learner's first client.
    caller: Caller
    # The learner has no key, as after `learner remove`.
    is_removed: bool


def all_learners(settings: Settings) -> list[LearnerAccount]:
    """Return every account but those of administrators, which open the owner's own data."""
    learners = []
    for name in account_names(settings):
        account = Account.read(account_path(settings, name))
        if account.is_administrator:
            continue
        clients = list(clients_of(settings, name).values())
        if clients:
            caller = replace(clients[0].as_caller(settings), name=OWNER)
        else:
            caller = replace(owner_caller(settings), account=name, username=account.username)
        learners.append(LearnerAccount(name, account, with_all_rights(caller), is_removed=not clients))
    return learners


def learner_named(settings: Settings, name: str) -> LearnerAccount:
    learners = {learner.name: learner for learner in all_learners(settings)}
    if name not in learners:
        others = f"The learners are: {', '.join(learners)}." if learners else NO_LEARNERS
        raise SetupError(f"There is no learner {shown(name)}. {others}")
    return learners[name]


def removed_notice(name: str) -> str:
    return f"{name} is removed, and has no key. `learner add {name} --returning` lets them back in."


def clients_of(settings: Settings, account: str) -> dict[str, Client]:
    return {name: each for name, each in Directory(settings).clients().items() if each.credential.account == account}


def with_all_rights(caller: Caller) -> Caller:
    return replace(caller, read_only=False, tools=(ALL_TOOLS,))


def with_runner(settings: Settings, work: Callable[[Runner], Awaitable[Answer]]) -> Answer:
    """Run `work` with a tool runner of its own, for a command that does what a tool does."""

    async def run() -> Answer:
        runner = create_runner(settings)
        try:
            return await work(runner)
        finally:
            await runner.close()

    try:
        return asyncio.run(run())
    except ToolError as error:
        raise SetupError(error.message) from None
