"""Commands for the DeepTutor accounts that clients act as."""

import getpass
import sys
from typing import Annotated, Any

import typer

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.cli.deeptutor import ask_deeptutor
from deeptutor_mcp.cli.output import print_table, remark
from deeptutor_mcp.cli.served import served_settings
from deeptutor_mcp.embedded.running import with_running_deeptutor
from deeptutor_mcp.errors import SetupError, ToolError, shown
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.records import delete_record, record_names, record_path
from deeptutor_mcp.upstream.accounts import Account, Accounts, accounts_folder
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.login import TELL_THE_OWNER

commands = typer.Typer(help="Manage the DeepTutor users that clients act as.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The account's name here.")]

MAX_PASSWORD_CHARS = 1024


@commands.command()
def add(
    name: Name,
    username: Annotated[str, typer.Option(help="The user's name in DeepTutor.")],
    password_stdin: Annotated[bool, typer.Option("--password-stdin", help="Read the password from stdin.")] = False,
    as_owner: Annotated[
        bool, typer.Option("--as-owner", help="Accept an administrator, who sees your own data.")
    ] = False,
) -> None:
    """Store a DeepTutor user's sign-in, or renew its password."""
    settings = served_settings()
    path = record_path(accounts_folder(settings), name)
    if not (username.isprintable() and 0 < len(username.strip()) <= 320):
        raise SetupError("--username needs a value of 1 to 320 printable characters.")
    account = Account(username=username.strip(), password=_password(password_stdin))

    async def sign_in(accounts: Accounts) -> Any:
        session = accounts.sign_in_as(account, "Nothing was stored.")
        await session.replace(None)
        return await Api(session).get("/api/auth/status")

    try:
        user = ask_deeptutor(with_running_deeptutor(settings), sign_in)
    except ToolError as error:
        raise SetupError(error.message.rpartition(TELL_THE_OWNER)[2]) from None
    with changing_access(settings.state_dir):
        # A slip in the name would otherwise cut off another learner's clients.
        if (stored := _username(settings, name)) not in (None, account.username):
            raise SetupError(f"{name} is the user {shown(stored)}. Choose another name, or `account remove {name}`.")
        if user["is_admin"] and not (as_owner or stored):
            raise SetupError(
                f"Nothing was stored: {shown(account.username)} is a DeepTutor administrator, and would see and change "
                "your own data. Make a standard user in DeepTutor, or add --as-owner if that is what you want."
            )
        account.model_copy(update={"is_administrator": bool(user["is_admin"])}).write(path)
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
    names = record_names(accounts_folder(settings))
    rows = [(name, _username(settings, name) or "(damaged)", _clients_of(settings, name)) for name in names]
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
    clients = _clients_of(settings, name)
    remark(f"Removed {name}." + (f" These clients now reach no data; revoke them: {clients}." if clients else ""))


def _password(from_stdin: bool) -> str:
    if not from_stdin and not sys.stdin.isatty():
        raise SetupError("There is no terminal to ask for the password. Pipe it in with --password-stdin.")
    try:
        typed = sys.stdin.readline(MAX_PASSWORD_CHARS + 3) if from_stdin else getpass.getpass("DeepTutor password: ")
        typed.encode()
    except UnicodeError:
        raise SetupError("The password is not UTF-8 text.") from None
    password = typed.rstrip("\r\n").removeprefix("\ufeff")
    if not 0 < len(password) <= MAX_PASSWORD_CHARS:
        raise SetupError(f"The password must have 1 to {MAX_PASSWORD_CHARS} characters.")
    return password


def _username(settings: Settings, name: str) -> str | None:
    try:
        return Account.read(record_path(accounts_folder(settings), name)).username
    except SetupError:
        return None


def _clients_of(settings: Settings, name: str) -> str:
    return ", ".join(each.name for each in Directory(settings).clients().values() if each.credential.account == name)
