"""Finds what opens somebody's data, and tells the owner what is left after a command has ended one way in."""

from deeptutor_mcp.auth.credential import Client
from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.progress_links import ProgressLinks
from deeptutor_mcp.caller import OWNER
from deeptutor_mcp.cli.output import printable, remark
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import read_account


def say_what_still_opens(
    settings: Settings, name: str, username: str | None, *, skip_key: bool = False, skip_link: bool = False
) -> None:
    """List the ways in that the client `name` has left, and the other clients that open the same data.

    `username` is the DeepTutor user whose data it is, or None for the owner. A key or link that was just made is
    skipped, since the owner has just been told of it.
    """
    clients = Directory(settings).clients()
    client = clients.pop(name, None)
    ways = []
    if client and not skip_key:
        ways.append(f"The key of {name}, and the apps that it let in. `rotate {name}` ends them.")
    if ProgressLinks(settings.state_dir).has_link(name) and not skip_link:
        ways.append(f"The progress link of {name}. `progress-link {name} --revoke` ends it.")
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


def user_behind(settings: Settings, client: Client | None) -> str | None:
    """Return the DeepTutor user whose data the client opens, or None for the owner's, which administrators share."""
    if client is None or client.credential.account is None:
        return None
    account = read_account(settings, client.credential.account)
    if account and account.is_administrator:
        return None
    return client.credential.username


def clients_of(settings: Settings, account: str) -> dict[str, Client]:
    """Return the clients that act as the account, by name."""
    return {name: each for name, each in Directory(settings).clients().items() if each.credential.account == account}
