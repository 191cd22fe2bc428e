"""Finds the learners, and lets one of the owner's commands work in a learner's data."""

from dataclasses import replace

from deeptutor_mcp.caller import ALL_TOOLS, OWNER, Caller, owner_caller
from deeptutor_mcp.cli.clients import clients_of
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import Account, account_names, account_path

NO_LEARNERS = "There are no learners. `learner add NAME` makes one."


def learner_accounts(settings: Settings) -> dict[str, Account]:
    """Return the accounts by name, except those of administrators, which open the owner's own data."""
    accounts = {name: Account.read(account_path(settings, name)) for name in account_names(settings)}
    return {name: account for name, account in accounts.items() if not account.is_administrator}


def account_of(settings: Settings, name: str) -> Account:
    account = learner_accounts(settings).get(name)
    if account is None:
        raise SetupError(f"There is no learner {shown(name)}. `learner list` shows them.")
    return account


def caller_for(settings: Settings, name: str, account: Account) -> Caller:
    """Return the owner acting in the learner's account, with the time zone and workspace of their first client."""
    clients = list(clients_of(settings, name).values())
    if clients:
        caller = clients[0].as_caller(settings)
    else:
        caller = replace(owner_caller(settings), account=name, username=account.username)
    return with_all_rights(replace(caller, name=OWNER))


def with_all_rights(caller: Caller) -> Caller:
    return replace(caller, read_only=False, tools=(ALL_TOOLS,))
