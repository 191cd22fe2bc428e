"""Commands for the DeepTutor accounts that clients act as."""

from typing import Annotated, Any

import typer

from deeptutor_mcp.cli.asking import read_password
from deeptutor_mcp.cli.deeptutor import ask_deeptutor
from deeptutor_mcp.cli.output import print_table, remark
from deeptutor_mcp.cli.rights import Returning, checked_text
from deeptutor_mcp.cli.served import served_settings
from deeptutor_mcp.cli.ways_in import clients_of
from deeptutor_mcp.embedded.home import with_running_deeptutor
from deeptutor_mcp.errors import SetupError, ToolError
from deeptutor_mcp.household.enrolling import add_account
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.records import delete_record, record_names, record_path
from deeptutor_mcp.upstream.accounts import Account, Accounts, account_path, accounts_folder, read_account
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.login import TELL_THE_OWNER

commands = typer.Typer(help="Manage the DeepTutor users that clients act as.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The account's name here.")]


@commands.command()
def add(
    name: Name,
    username: Annotated[str, typer.Option(help="The user's name in DeepTutor.")],
    password_stdin: Annotated[bool, typer.Option("--password-stdin", help="Read the password from stdin.")] = False,
    as_owner: Annotated[bool, typer.Option("--as-owner", help="Accept an administrator, who sees your data.")] = False,
    returning: Returning = False,
) -> None:
    """Store a DeepTutor user's sign-in, or renew its password."""
    settings = served_settings()
    # A bad name is refused before the password is asked for.
    account_path(settings, name)
    account = Account(username=checked_text(username, "--username"), password=read_password(from_stdin=password_stdin))

    async def sign_in(accounts: Accounts) -> Any:
        return await Api(accounts.sign_in_as(account, "Nothing was stored.")).get("/api/auth/status")

    try:
        user = ask_deeptutor(with_running_deeptutor(settings), sign_in)
    except ToolError as error:
        raise SetupError(error.message.rpartition(TELL_THE_OWNER)[2]) from None
    account = account.model_copy(update={"user_id": user["user_id"], "is_administrator": bool(user["is_admin"])})
    add_account(settings, name, account, as_owner=as_owner, returning=returning)
    remark(f"Stored the account {name}. Give it a key with `add NAME --account {name}`.")
    if user["preset"] == "learner":
        remark(
            "Warning: this user has DeepTutor's learner preset, which is barred from notebooks, imports and memory. "
            "Studying works, but DeepTutor's own tutor sees only the cards and mistakes."
        )


@commands.command("list")
def list_() -> None:
    """Show the accounts and the clients that act as each."""
    settings = served_settings()
    rows = []
    for name in record_names(accounts_folder(settings)):
        account = read_account(settings, name)
        rows.append((name, account.username if account else "(damaged)", ", ".join(clients_of(settings, name))))
    print_table(("ACCOUNT", "DEEPTUTOR USER", "CLIENTS"), rows)


@commands.command()
def remove(name: Name) -> None:
    """Forget an account's sign-in. The user and their data stay in DeepTutor."""
    settings = served_settings()
    path = record_path(accounts_folder(settings), name)
    with changing_access(settings.state_dir):
        if not path.exists():
            raise SetupError(f"There is no account {name}. `account list` shows them.")
        delete_record(path)
    remark(f"Removed {name}.")
    clients = clients_of(settings, name)
    if clients:
        remark(f"These clients now reach no data; revoke them: {', '.join(clients)}.")
