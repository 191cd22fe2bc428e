"""Commands that add, change and revoke clients, and list what still gives access to the data afterwards.

A client is a named key with its rights. It opens the owner's data, or acts as an account: a stored DeepTutor user.
"""

from enum import StrEnum
from typing import Annotated

import typer

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.auth.credential import Client, Credential
from deeptutor_mcp.auth.directory import CLIENT_KEYS_FILE, Directory, read_client_keys
from deeptutor_mcp.caller import OWNER
from deeptutor_mcp.cli import rights
from deeptutor_mcp.cli.installation import served_settings
from deeptutor_mcp.cli.terminal import parse_duration, printable, remark, show_qr_code
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.addresses import origin_for_links
from deeptutor_mcp.state.links import Links, ProgressLink, ReviewLink, review_url
from deeptutor_mcp.upstream.accounts import read_account

commands = typer.Typer()

Name = Annotated[str, typer.Argument(help="The client's name.")]

_SHOWN_ONCE = "This is the only time that the key is shown."


class Clearable(StrEnum):
    EXPIRES = "expires"
    TIMEZONE = "timezone"
    WORKSPACE = "workspace"
    ACCOUNT = "account"
    CLIENT_ID = "client-id"
    IDENTITY = "identity"


@commands.command()
def add(
    context: typer.Context,
    name: Name,
    read_only: rights.ReadOnly = None,
    tools: rights.Tools = None,
    expires: rights.Expires = None,
    timezone: rights.TimeZone = None,
    workspace: rights.Workspace = None,
    account: rights.ActsAs = None,
    as_owner: rights.AsOwner = False,
    client_id: rights.ClientId = None,
    identity: rights.Identity = None,
    url_key: rights.UrlKey = None,
    allow_turns: rights.AllowTurns = None,
) -> None:
    """Add a client, and print its key once."""
    settings = served_settings()
    account = rights.account_for_new_client(settings, account, as_owner=as_owner)
    granted = rights.checked_rights(settings, _rights_in(context) | {"account": account})
    print(Administration(settings).add(name, **granted))
    remark(f"{_SHOWN_ONCE} {rights.whose_data(account)}")
    if url_key:
        remark(f"Its URL is {settings.public_url or 'https://<your host>'}/mcp/<key>. Keep that as secret as the key.")


@commands.command("set")
def set_(
    context: typer.Context,
    name: Name,
    read_only: rights.ReadOnly = None,
    tools: rights.Tools = None,
    expires: rights.Expires = None,
    timezone: rights.TimeZone = None,
    workspace: rights.Workspace = None,
    account: rights.ActsAs = None,
    client_id: rights.ClientId = None,
    identity: rights.Identity = None,
    url_key: rights.UrlKey = None,
    allow_turns: rights.AllowTurns = None,
    clear: Annotated[list[Clearable] | None, typer.Option(help="Take an option away. May be repeated.")] = None,
) -> None:
    """Change a client's rights. Its key and its other options stay."""
    settings = served_settings()
    administration = Administration(settings)
    client = administration.directory.clients().get(name)
    # Each cleared field, with the value None.
    cleared = dict.fromkeys(option.name.lower() for option in clear or ())
    if "account" in cleared:
        cleared["username"] = None
    before = client.credential.model_copy(update=cleared) if client else None
    changes = rights.checked_rights(settings, _rights_in(context), before)
    conflicts = cleared.keys() & changes.keys()
    if conflicts:
        raise SetupError(f"--{min(conflicts).replace('_', '-')} is both given and cleared.")
    if not (changes or cleared):
        raise SetupError("Give at least one option to change. See `set --help`.")
    administration.change(name, **changes, **cleared)
    remark(f"Changed {name}.")
    if "account" in cleared:
        remark("It now opens your own data.")


@commands.command()
def rotate(
    name: Name = OWNER,
    grace: Annotated[str | None, typer.Option(help="Let the old key work this much longer, such as 1h.")] = None,
) -> None:
    """Replace a client's key, and print the new one once. With no name, make or replace the key of the client owner."""
    settings = served_settings()
    administration = Administration(settings)
    name, username = _name_and_user(settings, name)
    had_a_key = name in administration.directory.clients()
    grace_period = None if grace is None else parse_duration(grace, "--grace")
    print(administration.rotate(name, grace_period))
    remark(_SHOWN_ONCE)
    if not had_a_key:
        remark(
            f"It is the first key of the client {OWNER}, and opens your own data. No other key has ended. To replace "
            "the key of an app or a learner, give its name."
        )
    elif grace is None:
        remark("The earlier key has ended, and so has its review link. Its apps must connect again, with this key.")
        remark(f"For a new review link, run `review-link {name}`.")
    else:
        remark(f"The earlier key, with its review link and the apps that it let in, ends in {grace}.")
        remark(f"Upload and download links run their course. `rotate {name}` with no --grace ends all of these now.")
    say_what_still_opens(settings, name, username, skip_key=True)


@commands.command()
def revoke(name: Name) -> None:
    """Shut a client out, with the apps that its key let in. Its learning data stays."""
    settings = served_settings()
    administration = Administration(settings)
    client = administration.directory.client(name)
    administration.revoke(name)
    remark(f"Revoked {name}.")
    # A damaged file does not say whose data its client opened.
    if client:
        say_what_still_opens(settings, name, user_behind(settings, client))


@commands.command()
def progress_link(
    name: Name = OWNER, revoke: Annotated[bool, typer.Option("--revoke", help="End the link instead.")] = False
) -> None:
    """Print a secret link to a client's progress page, replacing any earlier one."""
    settings = served_settings()
    administration = Administration(settings)
    name, username = _name_and_user(settings, name)
    if revoke:
        administration.revoke_progress_link(name)
        remark(f"The progress link of {name} has ended.")
        say_what_still_opens(settings, name, username)
        return
    had_link = bool(Links(settings.state_dir).of_client(name, ProgressLink))
    link = f"{origin_for_links(settings)}/progress/{administration.new_progress_link(name)}"
    _show_link(settings, link)
    remark(
        "This is the only time that the link is shown. Anyone who has it can see the page, until you run "
        f"`progress-link {name} --revoke`."
    )
    if had_link:
        remark(f"The earlier progress link of {name} has ended.")
        say_what_still_opens(settings, name, username, skip_link=True)


@commands.command()
def review_link(
    name: Name = OWNER, revoke: Annotated[bool, typer.Option("--revoke", help="End the link instead.")] = False
) -> None:
    """Print a client's secret link to the review page, making one if it has none."""
    settings = served_settings()
    name, username = _name_and_user(settings, name)
    if revoke:
        Administration(settings).revoke_review_links(name)
        remark(f"The review link of {name} has ended. `review-link {name}`, or a chat of {name}, gives a new one.")
        say_what_still_opens(settings, name, username)
        return
    link = review_link_of(settings, name)
    if link is None:
        raise SetupError(
            f"{name} gets no review link, because it is read-only, has expired or lacks the toolset study. "
            "`list` shows its rights."
        )
    _show_link(settings, link)
    remark(
        f"Anyone who has this link can see and answer the cards. It stays the same until `review-link {name} --revoke` "
        f"or `rotate {name}` ends it."
    )


def _show_link(settings: Settings, link: str) -> None:
    print(link, flush=True)
    show_qr_code(link)
    if not settings.public_origins:
        remark("No public address is set, so it opens on this machine only.")


def review_link_of(settings: Settings, name: str) -> str | None:
    """Return the address of the client's review page, or None if the client may not record reviews."""
    # Imported here because the tools take most of a second to load, and few commands need them.
    from deeptutor_mcp.tools import CATALOG

    caller = Directory(settings).caller_named(name)
    if caller is None or not CATALOG.allows(caller, "review_card"):
        return None
    return review_url(settings, Links(settings.state_dir).review_secret(name, caller.key_reference))


def _name_and_user(settings: Settings, typed: str) -> tuple[str, str | None]:
    """Return the name of the client that was typed, by name or by client id, and the user whose data it opens."""
    if typed == OWNER:
        return OWNER, None
    client = Administration(settings).find(typed)
    return client.name, user_behind(settings, client)


@commands.command()
def import_keys() -> None:
    """Hash the keys of DEEPTUTOR_MCP_CLIENT_KEYS_FILE into credential files. No key changes."""
    settings = served_settings()
    if settings.client_keys_file is None:
        raise SetupError(f"Set {CLIENT_KEYS_FILE} to the file to import.")
    unusable = read_client_keys(settings.client_keys_file).unusable
    names = Administration(settings).import_keys()
    remark(f"Imported: {', '.join(names)}." if names else "There was nothing new to import.")
    if unusable:
        raise SetupError(
            f"Not imported; make these new keys with `add NAME --client-id ID`. {' '.join(unusable.values())}"
        )
    remark(f"You can now unset {CLIENT_KEYS_FILE} and delete {settings.client_keys_file}.")


def _rights_in(context: typer.Context) -> dict[str, object]:
    """Return the command's options that are rights. Each is named after the credential's field that it sets."""
    return {name: value for name, value in context.params.items() if name in Credential.model_fields}


def say_what_still_opens(
    settings: Settings, name: str, username: str | None, *, skip_key: bool = False, skip_link: bool = False
) -> None:
    """List the ways in that the client `name` has left, and the other clients that open the same data.

    `username` is the DeepTutor user whose data it is, or None for the owner. A key or link that was just made is
    skipped, since the owner has just been told of it.
    """
    directory = Directory(settings)
    clients = directory.clients()
    client = clients.pop(name, None)
    ways = []
    if client and not skip_key:
        ways.append(f"The key of {name}, and the apps that it let in. `rotate {name}` ends them.")
    if Links(settings.state_dir).of_client(name, ProgressLink) and not skip_link:
        ways.append(f"The progress link of {name}. `progress-link {name} --revoke` ends it.")
    review_links = Links(settings.state_dir).of_client(name, ReviewLink).values()
    if any(directory.is_working_key(name, link.key_reference) for link in review_links):
        ways.append(f"The review link of {name}. `review-link {name} --revoke` ends it.")
    if client and client.credential.identity:
        ways.append(f"The gateway identity {client.credential.identity}. `set {name} --clear identity` ends it.")
    if username is None and settings.gateway_subjects:
        ways.append(
            f"The gateway identity {', '.join(settings.gateway_subjects)}. To end it, take it out of "
            "DEEPTUTOR_MCP_PROXY_JWT_ALLOWED_SUBJECT and restart the service."
        )
    for other in clients.values():
        if user_behind(settings, other) == username and not other.has_expired:
            command = "rotate" if other.name == OWNER else f"revoke {other.name}"
            ways.append(f"The client {other.name}. `{command}` ends its key.")
    if ways:
        remark("These still open the same data:")
    for way in ways:
        remark(f"  {printable(way)}")


def user_behind(settings: Settings, client: Client) -> str | None:
    """Return the DeepTutor user whose data the client opens. None means the owner, or any administrator."""
    if client.credential.account is None:
        return None
    account = read_account(settings, client.credential.account)
    if account and account.is_administrator:
        return None
    return client.credential.username
