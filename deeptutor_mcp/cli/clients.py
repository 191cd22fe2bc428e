"""Commands that change who may come in."""

from enum import StrEnum
from typing import Annotated

import typer

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.auth.credential import Credential
from deeptutor_mcp.auth.directory import CLIENT_KEYS_FILE, read_client_keys
from deeptutor_mcp.auth.progress_links import ProgressLinks
from deeptutor_mcp.caller import OWNER
from deeptutor_mcp.cli import rights
from deeptutor_mcp.cli.output import remark, show_qr_code
from deeptutor_mcp.cli.served import served_settings
from deeptutor_mcp.cli.times import parse_duration
from deeptutor_mcp.cli.ways_in import say_what_still_opens, user_behind
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.addresses import origin_for_links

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
    account: rights.Account = None,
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
    account: rights.Account = None,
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
    both = cleared.keys() & changes.keys()
    if both:
        raise SetupError(f"--{min(both).replace('_', '-')} is both given and cleared.")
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
    """Replace a client's key, or create or replace the owner's, and print it once."""
    settings = served_settings()
    administration = Administration(settings)
    name, username = _name_and_user(settings, name)
    if grace is None:
        print(administration.rotate(name))
        remark(f"{_SHOWN_ONCE} An earlier key, with the apps it let in, stops now.")
    else:
        print(administration.rotate(name, parse_duration(grace, "--grace")))
        remark(f"{_SHOWN_ONCE} An earlier key, with the apps it let in, stops in {grace}.")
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
    had_link = ProgressLinks(settings.state_dir).has_link(name)
    link = f"{origin_for_links(settings)}/progress/{administration.new_progress_link(name)}"
    print(link, flush=True)
    show_qr_code(link)
    remark(
        "This is the only time that the link is shown. Anyone who has it can see the page, until you run "
        f"`progress-link {name} --revoke`."
    )
    if not settings.public_origins:
        remark("No public URL is set, so it opens on this machine only.")
    if had_link:
        remark(f"The earlier progress link of {name} has ended.")
        say_what_still_opens(settings, name, username, skip_link=True)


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
    return {name: value for name, value in context.params.items() if name in Credential.model_fields and value != ()}
