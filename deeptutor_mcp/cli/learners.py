"""Commands for a household or a class: its learners, and the DeepTutor accounts that their clients act as."""

import shutil
from functools import partial
from typing import Annotated, Any

import typer

from deeptutor_mcp import erasing
from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.caller import OWNER, Caller, owner_caller
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.cli import learner_reports, rights
from deeptutor_mcp.cli.acting_as import (
    LONGEST_SECONDS,
    NO_LEARNERS,
    all_learners,
    clients_of,
    learner_named,
    removed_notice,
    with_all_rights,
    with_runner,
)
from deeptutor_mcp.cli.clients import review_link_of, say_what_still_opens
from deeptutor_mcp.cli.installation import ask_as_owner, connected_settings, served_settings
from deeptutor_mcp.cli.terminal import confirm, own_command, print_table, printable, read_password, remark, show_qr_code
from deeptutor_mcp.embedded.home import with_running_deeptutor
from deeptutor_mcp.errors import SetupError, ToolError, shown
from deeptutor_mcp.household import add_account, check_name, enrol, update_grants
from deeptutor_mcp.material.uploads import new_folder
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.addresses import origin_for_links
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.records import delete_record
from deeptutor_mcp.study.material.assigning import AssignmentChange
from deeptutor_mcp.study.service.assigning import Assignment, AssignmentReport, give_assignment, read_assignment
from deeptutor_mcp.text.plurals import counted
from deeptutor_mcp.tools import CATALOG
from deeptutor_mcp.upstream.accounts import (
    Account,
    account_names,
    account_path,
    read_account,
    save_account,
)

learner_commands = typer.Typer(help="Give other people a tutor of their own.", no_args_is_help=True)
account_commands = typer.Typer(help="Manage the DeepTutor users that clients act as.", no_args_is_help=True)
learner_commands.add_typer(learner_reports.commands)
commands = typer.Typer()
commands.add_typer(learner_commands, name="learner")
commands.add_typer(account_commands, name="account")

Name = Annotated[str, typer.Argument(help="The learner's name here, such as a first name.")]
AccountName = Annotated[str, typer.Argument(help="The account's name here.")]

# The whole list of tools would be twice the size in each of the learner's chats.
LEARNERS_TOOLS = "study"


@learner_commands.command()
def add(
    name: Name, timezone: rights.TimeZone = None, tools: rights.Tools = None, returning: rights.Returning = False
) -> None:
    """Make a learner, with data of their own, and print what to hand over. After a failure, run it again.

    Their key has the study tools, unless --tools says otherwise.
    """
    settings = connected_settings()
    administration = Administration(settings)
    granted = rights.checked_rights(settings, {"timezone": timezone, "tools": tools or [LEARNERS_TOOLS]})
    clients = {each.name.casefold(): each for each in administration.directory.clients().values()}
    client = clients.get(name.casefold())
    if name.casefold() == OWNER or (client and client.credential.account != name):
        raise SetupError(f"The name {shown(name)} is taken. Choose another for the learner.")
    check_name(settings, name, has_a_key=client is not None, returning=returning)
    had_an_account = account_path(settings, name).exists()
    account, has_model = ask_as_owner(settings, lambda api: enrol(api, settings, name, returning=returning))
    if returning and not had_an_account:
        remark(f"DeepTutor's user {account.username} has a new password, which is stored here.")
    if client and returning and not account.is_unfinished:
        remark(f"{name} has a user in DeepTutor, and their key and study record work as before.")
        return
    if client and not account.is_unfinished:
        remark(
            f"{name} is set up already. `rotate {name}` and `progress-link {name}` make a new key and link. For "
            "another person, choose another name."
        )
        return
    if client:
        key = administration.rotate(name)
    else:
        key = administration.add(name, account=name, username=account.username, **granted)
    origin = origin_for_links(settings)
    link = f"{origin}/progress/{administration.new_progress_link(name)}"
    save_account(settings, name, account.model_copy(update={"is_unfinished": False}))
    remark(f"Hand these to {name}. They open only {name}'s data. The key is shown only now.\n")
    print(f"Address:       {origin}/mcp\nKey:           {key}\nProgress page: {link}", flush=True)
    show_qr_code(link)
    review_link = review_link_of(settings, name)
    if review_link:
        print(f"Review page:   {review_link}", flush=True)
        show_qr_code(review_link)
    remark("")
    if not settings.public_origins:
        remark("No public address is set, so these work on this machine only. For a phone or ChatGPT, run `setup`.")
    elif settings.oauth:
        remark(
            "In ChatGPT or Claude, they add the address as a custom server, and type the key on the page that opens."
        )
    else:
        remark("ChatGPT and Claude sign in through OAuth: put DEEPTUTOR_MCP_OAUTH=true in .env, and restart.")
    remark(
        f"`{own_command()} connect APP --name {name}-APP --account {name} --tools study` prints the steps for one app, "
        "with a key of its own."
    )
    if has_model:
        remark("They may use DeepTutor's chat model, at your cost.")


@learner_commands.command()
def remove(
    name: Name,
    erase: Annotated[bool, typer.Option("--erase", help="Also erase their data, here and in DeepTutor.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False,
) -> None:
    """End a learner's keys. Without --erase their data stays, and `learner add NAME --returning` lets them back in."""
    settings = served_settings()
    if erase:
        _erase(with_running_deeptutor(settings), name, is_confirmed=yes)
    else:
        _shut_out(settings, name)


def _erase(settings: Settings, name: str, *, is_confirmed: bool) -> None:
    leaver = erasing.find_leaver(settings, name)
    if not is_confirmed:
        question = (
            f"To keep their cards, first run `{own_command()} export FILE.apkg --learner {name} --subject SUBJECT`.\n"
            f"Erase all of {name}'s data, and DeepTutor's user {leaver.username}, for good?"
        )
        refusal = "Nothing was erased, since there is no terminal to ask at. Add --yes."
        if not confirm(question, without_terminal=refusal):
            raise SetupError("Nothing was erased.")
    erasing.revoke_clients(settings, leaver)
    left = ask_as_owner(settings, lambda api: erasing.erase(api, settings, leaver))
    backups = f"Earlier backups, such as those in {settings.backup_dir}." if settings.backup_dir else "Earlier backups."
    remark(f"{name} is erased. These are out of reach, and may still hold their data:")
    for place in (*left, backups, "Their chats in the chat app, and any file that was exported."):
        remark(f"  {printable(place)}")
    remark(f"`log` still shows {name}'s name, with the times and ids of their calls. DeepTutor's audit log may too.")


def _shut_out(settings: Settings, name: str) -> None:
    account = learner_named(settings, name).account
    clients = clients_of(settings, name)
    for client in clients:
        Administration(settings).revoke(client)
    account = save_account(settings, name, account.model_copy(update={"may_use_the_model": False}))
    remark(f"{name} is shut out. Their data is kept, until you run `learner remove {name} --erase`.")
    if clients:
        remark(f"These keys and their links have ended: {', '.join(clients)}.")
    say_what_still_opens(settings, name, account.username)
    remark("If they ever had a password for DeepTutor's own web app, it still works there.")
    try:
        ask_as_owner(with_running_deeptutor(settings), lambda api: update_grants(api, [account]))
    except SetupError as error:
        remark(f"DeepTutor still lets their user have its model. Run this again later. {error}")


@learner_commands.command()
def assign(
    subject: Annotated[str, typer.Argument(help="One of your own subjects.")],
    names: Annotated[list[str] | None, typer.Argument(help="The learners.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every learner who is not removed.")] = False,
) -> None:
    """Give learners your cards, documents, outline and goal for a subject. Run it again after any change."""
    settings = connected_settings()
    if bool(names) == everyone:
        raise SetupError("Name the learners, or give --all.")
    if names:
        learners = [learner_named(settings, name) for name in dict.fromkeys(names)]
    else:
        learners = [learner for learner in all_learners(settings) if not learner.is_removed]
    if not learners:
        raise SetupError(NO_LEARNERS)
    for learner in learners:
        if learner.is_removed:
            raise SetupError(f"Nothing was assigned. {removed_notice(learner.name)}")
    folder = new_folder(settings.state_dir)
    failed = []

    async def give_all(runner: Runner) -> None:
        read = partial(read_assignment, name=subject, folder=folder)
        owner = with_all_rights(owner_caller(settings))
        assignment = await runner.run_for(owner, "export_cards", read, LONGEST_SECONDS)
        for learner in learners:
            try:
                given = await _give(runner, learner.caller, assignment)
                print(f"{learner.name}: {_in_words(given)}", flush=True)
            except ToolError as error:
                failed.append(learner.name)
                remark(f"{learner.name}: {printable(error.message)}")

    try:
        with_runner(settings, give_all)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if failed:
        raise SetupError(f"Not all of it reached {', '.join(failed)}. Run this again: nothing is given twice.")


@account_commands.command("add")
def add_an_account(
    name: AccountName,
    username: Annotated[str, typer.Option(help="The user's name in DeepTutor.")],
    password_stdin: Annotated[bool, typer.Option("--password-stdin", help="Read the password from stdin.")] = False,
    as_owner: Annotated[bool, typer.Option("--as-owner", help="Accept an administrator, who sees your data.")] = False,
    returning: rights.Returning = False,
) -> None:
    """Store a DeepTutor user's sign-in, or renew its password."""
    settings = served_settings()
    username = rights.checked_text(username, "--username")
    account = Account(username=username, password=read_password(from_stdin=password_stdin))
    store = partial(add_account, settings=settings, name=name, account=account, as_owner=as_owner, returning=returning)
    preset = ask_as_owner(with_running_deeptutor(settings), store)
    remark(f"Stored the account {name}. Give it a key with `add NAME --account {name}`.")
    if preset == "learner":
        remark(
            "Warning: this user has DeepTutor's learner preset, which is barred from notebooks, imports and memory. "
            "Studying works, but DeepTutor's own tutor sees only the cards and mistakes."
        )


@account_commands.command("list")
def list_accounts() -> None:
    """Show the accounts and the clients that act as each."""
    settings = served_settings()
    rows = []
    for name in account_names(settings):
        account = read_account(settings, name)
        rows.append((name, account.username if account else "(damaged)", ", ".join(clients_of(settings, name))))
    print_table(("ACCOUNT", "DEEPTUTOR USER", "CLIENTS"), rows)


@account_commands.command("remove")
def remove_account(name: AccountName) -> None:
    """Forget an account's sign-in. The user and their data stay in DeepTutor."""
    settings = served_settings()
    path = account_path(settings, name)
    with changing_access(settings.state_dir):
        if not path.exists():
            raise SetupError(f"There is no account {name}. `account list` shows them.")
        delete_record(path)
    remark(f"Removed {name}. Its user and data stay, and `learner add {name} --returning` opens them again.")
    clients = clients_of(settings, name)
    if clients:
        remark(f"These clients now reach no data; revoke them: {', '.join(clients)}.")


async def _give(runner: Runner, learner: Caller, assignment: Assignment) -> AssignmentReport:
    """Give the assignment to one learner, by calling the tools in their account."""

    async def use_tool(name: str, arguments: dict[str, Any]) -> Any:
        return await runner.run_whole(learner, CATALOG.tools[name], arguments | {"confirm": True})

    give = partial(give_assignment, assignment=assignment, use_tool=use_tool)
    return await runner.run_for(learner, "add_material", give, LONGEST_SECONDS)


def _in_words(given: AssignmentReport) -> str:
    changes = []
    for change in AssignmentChange:
        noun, verb = change.value
        if given.counts[change]:
            changes.append(f"{counted(given.counts[change], noun)} {verb}")
    summary = ", ".join(changes) or "nothing new"
    return printable(" ".join([f"{summary}.", *given.remarks]))
