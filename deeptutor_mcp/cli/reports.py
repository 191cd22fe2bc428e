"""The commands that list the clients, and show the audit log of their calls."""

import json
from collections import deque
from contextlib import closing
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from deeptutor_mcp.auth.credential import Client
from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.oauth.store import GrantStore, store_path
from deeptutor_mcp.cli.installation import served_settings
from deeptutor_mcp.cli.terminal import AsJson, local_time, print_table, remark
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.audit import AuditLog, Usage
from deeptutor_mcp.upstream.accounts import read_account

commands = typer.Typer()

_FIELDS_IN_NOTES = ("workspace", "client_id", "identity", "timezone")


@commands.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show every client with its rights, last use and connected apps. No secret is shown."""
    settings = served_settings()
    directory = Directory(settings)
    clients = directory.clients()
    connections = _connections(settings, clients)
    rows = [
        _describe(client, settings) | {"connections": connections.get(name, [])} for name, client in clients.items()
    ]
    damaged = [name for name in directory.stored_names() if name not in clients]
    if as_json:
        rows += [{"name": name, "status": "damaged"} for name in damaged]
        print(json.dumps(rows, indent=2, default=datetime.isoformat))
    elif rows or damaged:
        _print_clients(rows, damaged, settings.timezone)
    else:
        remark("There is no key yet. `rotate` makes the owner's, and `add NAME` a client's.")


@commands.command()
def log(
    client: Annotated[str | None, typer.Option(help="Only this client's calls.")] = None,
    writes: Annotated[bool, typer.Option("--writes", help="Only calls of tools that write.")] = False,
    refusals: Annotated[bool, typer.Option("--refusals", help="Only refused sign-ins and ended connections.")] = False,
    last: Annotated[int, typer.Option(min=0, help="How many of the latest to show; 0 for all.")] = 200,
    as_json: AsJson = False,
) -> None:
    """Show the audit log of tool calls, refused sign-ins and ended connections, oldest first."""
    settings = served_settings()
    recorded = AuditLog(settings.state_dir).entries()
    if refusals:
        # Only refused sign-ins and ended connections have a `cause`.
        recorded = (entry for entry in recorded if entry.cause)
    if writes:
        recorded = (entry for entry in recorded if entry.write)
    if client is not None:
        recorded = (entry for entry in recorded if entry.client == client)
    entries = deque(recorded, maxlen=last or None)
    if as_json:
        print(json.dumps([entry.model_dump(mode="json", exclude_none=True) for entry in entries], indent=2))
    elif entries:
        rows = []
        for entry in entries:
            time = local_time(entry.time, settings.timezone)
            targets = " ".join(f"{name}={value}" for name, value in entry.targets.items())
            rows.append((time, entry.client, entry.tool, entry.outcome, str(entry.ms), entry.cause or targets))
        print_table((f"TIME ({settings.timezone})", "CLIENT", "TOOL", "OUTCOME", "MS", "TARGETS"), rows)
    else:
        remark("No such calls are recorded.")


def _describe(client: Client, settings: Settings) -> dict[str, Any]:
    caller = client.as_caller(settings)
    credential = client.credential
    use = Usage(settings.state_dir).last(client.name)
    return {
        "name": client.name,
        "status": "expired" if client.has_expired else "active",
        "read_only": caller.read_only,
        "tools": caller.tools,
        "opens_data_of": _whose_data(credential.account, settings),
        **{
            name: getattr(credential, name)
            for name in ("expires", "account", *_FIELDS_IN_NOTES, "url_key", "allow_turns")
        },
        "hashed": client.plain_key is None,
        "old_key_until": max((key.valid_until for key in client.live_keys if key.valid_until), default=None),
        "last_used": use and use.time,
        "last_client_id": use and use.client_id,
    }


def _whose_data(account: str | None, settings: Settings) -> str:
    if account is None:
        return "the owner"
    stored = read_account(settings, account)
    if stored is None:
        return f"nobody: account {account} is missing"
    return f"the owner, through account {account}" if stored.is_administrator else f"account {account}"


def _connections(settings: Settings, clients: dict[str, Client]) -> dict[str, list[dict[str, Any]]]:
    """Return the apps that each client's key has let in through OAuth."""
    if not store_path(settings.state_dir).exists():
        return {}
    # Imported here because it loads the SDK, which takes most of a second.
    from deeptutor_mcp.auth.oauth.apps import App
    from deeptutor_mcp.auth.oauth.provider import client_behind, resource_of

    found: dict[str, list[dict[str, Any]]] = {}
    with closing(GrantStore(store_path(settings.state_dir), upgrade=False)) as store:
        for grant in store.grants():
            # This command may be run without the service's public URL.
            if client_behind(grant, clients, resource_of(settings) if settings.public_url else grant.resource):
                found.setdefault(grant.client, []).append(
                    {
                        "app": App.model_validate_json(store.app(grant.app_id) or "").client_name,
                        "returns_to": json.loads(grant.request)["redirect_uri"].partition("?")[0],
                        "scope": grant.scope,
                        "connected": datetime.fromtimestamp(int(grant.created), UTC),
                        "last_refreshed": datetime.fromtimestamp(int(grant.renewed), UTC),
                    }
                )
    return found


def _print_clients(rows: list[dict[str, Any]], damaged: list[str], timezone: str) -> None:
    def when(moment: datetime | None) -> str:
        return local_time(moment, timezone) if moment else "never"

    def notes(row: dict[str, Any]) -> str:
        parts = [f"{name.replace('_', ' ')} {row[name]}" for name in _FIELDS_IN_NOTES if row[name]]
        flags = {"URL key": row["url_key"], "turns": row["allow_turns"], "plain key": not row["hashed"]}
        parts += [name for name, is_set in flags.items() if is_set]
        if row["old_key_until"]:
            parts.append(f"old key until {when(row['old_key_until'])}")
        return "; ".join(parts)

    table = [
        (
            row["name"],
            row["opens_data_of"],
            f"{'read-only' if row['read_only'] else 'read-write'}: {','.join(row['tools'])}",
            when(row["expires"]) + (" (expired)" if row["status"] == "expired" else ""),
            when(row["last_used"]),
            row["last_client_id"] or "",
            notes(row),
        )
        for row in rows
    ]
    table += [(name, "", "none: its file is damaged", "", "", "", "") for name in damaged]
    print_table(("CLIENT", "OPENS DATA OF", "SCOPE", "EXPIRES", "LAST USE", "CLIENT ID SEEN", "NOTES"), table)
    apps = [
        (row["name"], app["app"], app["scope"], when(app["connected"]), app["returns_to"])
        for row in rows
        for app in row["connections"]
    ]
    if apps:
        print()
        print_table(("CLIENT", "CONNECTED APP", "SCOPE", "SINCE", "RETURNS TO"), apps)
    remark(f"Times are in {timezone}.")
