"""The options that give a client its rights, and their checks. `add`, `set`, `connect` and `learner` share them."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from deeptutor_mcp.auth.credential import CLIENT_ID, Credential
from deeptutor_mcp.cli.installation import ask_deeptutor
from deeptutor_mcp.cli.terminal import ask, parse_expiry, remark
from deeptutor_mcp.embedded.home import with_running_deeptutor
from deeptutor_mcp.errors import SetupError, ToolError, shown
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import WORKSPACE_ID, check_timezone, split_commas
from deeptutor_mcp.upstream.accounts import Account, account_names, account_path
from deeptutor_mcp.upstream.api import Api

_MINE = "me"

ReadOnly = Annotated[bool | None, typer.Option("--read-only/--read-write", help="Whether it may only read.")]
Tools = Annotated[
    list[str] | None, typer.Option(help="all, study, or toolsets (docs/reference/tools.md), with commas.")
]
Expires = Annotated[str | None, typer.Option(help="When its access ends: 90d, 2030-06-30 or never.")]
TimeZone = Annotated[str | None, typer.Option(help="A time zone such as Europe/Madrid, if not the service's.")]
Workspace = Annotated[str | None, typer.Option(help="Confine it to this DeepTutor workspace, by id or name.")]
ActsAs = Annotated[str | None, typer.Option(help="Act as this account (see `account add`), not as the owner.")]
AsOwner = Annotated[bool, typer.Option("--as-owner", help="Open your own data. Once there are accounts, say which.")]
Returning = Annotated[bool, typer.Option("--returning", help="This is the same person as before, who gets their data.")]
ClientId = Annotated[str | None, typer.Option(help="Work only beside this value of the client id header.")]
Identity = Annotated[str | None, typer.Option(help="Let this identity at the gateway act as the client.")]
UrlKey = Annotated[bool | None, typer.Option("--url-key/--no-url-key", help="Let the key be sent as /mcp/<key>.")]
AllowTurns = Annotated[
    bool | None,
    typer.Option("--allow-turns/--no-allow-turns", help="Let it talk to DeepTutor's tutor, which spends your budget."),
]


def account_for_new_client(settings: Settings, account: str | None, *, as_owner: bool) -> str | None:
    """Return the account that a new client acts as, or None for the owner.

    Once there are accounts the owner has to say which, so that a forgotten option never hands out their own data.
    """
    if account is not None and as_owner:
        raise SetupError("Give --account or --as-owner, not both.")
    accounts = account_names(settings)
    if account is not None or as_owner or not accounts:
        return account
    listed = ", ".join(accounts)
    question = f"Whose data does it open? Type an account ({listed}), or {_MINE} for your own"
    refusal = f"No client was made. Say whose data it opens: --account NAME (one of {listed}), or --as-owner for yours."
    answer = ask(question, without_terminal=refusal)
    return None if answer == _MINE and _MINE not in accounts else answer


def whose_data(account: str | None) -> str:
    return f"It opens the data of the account {account}." if account else "It opens your own data."


def checked_rights(settings: Settings, options: dict[str, Any], before: Credential | None = None) -> dict[str, Any]:
    """Check the options that were given, and return them as a credential's fields.

    `before` is the client's present credential, if the options are to change one.
    """
    rights = {name: value for name, value in options.items() if value not in (None, (), [])}
    for name, value in rights.items():
        if isinstance(value, str):
            rights[name] = checked_text(value, f"--{name.replace('_', '-')}")
    merged = (vars(before) if before else {}) | rights
    if "tools" in rights:
        # Imported here because the tools take half a second to load.
        from deeptutor_mcp.tools import CATALOG

        rights["tools"] = split_commas(",".join(rights["tools"]))
        CATALOG.check_groups(rights["tools"] or [""], "--tools")
    if "timezone" in rights:
        try:
            check_timezone(rights["timezone"])
        except ValueError as error:
            raise SetupError(f"--timezone {error}.") from None
    if "expires" in rights:
        rights["expires"] = parse_expiry(rights["expires"], merged.get("timezone") or settings.timezone)
        if rights["expires"] and rights["expires"] <= datetime.now(UTC):
            remark("That moment has passed, so the client is shut out until --expires is changed.")
    if "client_id" in rights and not CLIENT_ID.fullmatch(rights["client_id"]):
        raise SetupError("--client-id must be 1 to 200 ASCII characters, as a header carries them.")
    if "account" in rights:
        path = account_path(settings, rights["account"])
        if not path.exists():
            raise SetupError(f"There is no account {rights['account']}. Make it first with `account add`.")
        account = Account.read(path)
        if account.is_unfinished:
            raise SetupError(f"Adding that learner did not finish. First run `learner add {rights['account']}` again.")
        merged["username"] = rights["username"] = account.username
    if "workspace" in rights:
        rights["workspace"] = _workspace_id(settings, merged)
    if "identity" in rights and not settings.gateway_host:
        remark("--identity has no effect until the DEEPTUTOR_MCP_PROXY_JWT_ settings name a gateway.")
    if rights.get("allow_turns") and not settings.allow_turns:
        remark("--allow-turns has no effect until DEEPTUTOR_MCP_ALLOW_TURNS is true.")
    return rights


def checked_text(value: str, option: str) -> str:
    """Return the value, stripped. An empty one is refused, so an unset shell variable never gives wider rights."""
    if not (value.strip() and value.isprintable() and len(value) <= 320):
        raise SetupError(f"{option} needs a value of 1 to 320 printable characters.")
    return value.strip()


def _workspace_id(settings: Settings, rights: dict[str, Any]) -> str:
    """Look up the workspace that `rights` give by id or name, among those of their account."""
    from deeptutor_mcp.tools.status import workspaces_in

    wanted: str = rights["workspace"]

    async def list_workspaces(api: Api) -> list[dict[str, Any]]:
        return workspaces_in(await api.get("/api/settings/workspace/registrations"))

    try:
        connected = with_running_deeptutor(settings)
        workspaces = ask_deeptutor(connected, list_workspaces, rights.get("account"), rights.get("username"))
    except ToolError as error:
        if not re.fullmatch(WORKSPACE_ID, wanted):
            raise SetupError(f"Give --workspace as an id, since names cannot be looked up. {error.message}") from None
        remark(f"DeepTutor could not confirm the workspace ({error.code}). With a wrong id, the client sees nothing.")
        return wanted
    matches = [row["workspace_id"] for row in workspaces if wanted in (row["workspace_id"], row["display_name"])]
    if len(matches) != 1:
        choices = ", ".join(f"{row['workspace_id']} ({shown(row['display_name'])})" for row in workspaces)
        raise SetupError(f"--workspace must name exactly one of: {choices}.")
    return str(matches[0])
