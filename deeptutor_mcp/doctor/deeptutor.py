"""Checks DeepTutor: that it answers, is not exposed, and has the sign-ins, routes, workspaces and models we need."""

import json
import re
from collections.abc import AsyncIterator
from importlib.resources import files
from typing import Any

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.doctor.findings import CORRECT_THAT, JOURNAL, START, DoctorCheck, Finding
from deeptutor_mcp.doctor.ledgers import check_copies
from deeptutor_mcp.embedded.home import for_the_demo, is_demo, is_running, with_running_deeptutor
from deeptutor_mcp.embedded.install import DEEPTUTOR_VERSION
from deeptutor_mcp.errors import Code, SetupError, ToolError, shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import Account, Accounts, account_names, account_path, how_to_renew
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.local import exposed_address
from deeptutor_mcp.upstream.login import TELL_THE_OWNER
from deeptutor_mcp.upstream.models import active_models

# DeepTutor 1.6.11 lacks these, and the tools do without them.
OPTIONAL_ROUTES = {"GET /api/knowledge-bases/{}/indexing-run"}

DEEPTUTOR = DoctorCheck("deeptutor")
SIGN_IN = DoctorCheck("sign-in")
ROUTES = DoctorCheck("routes")
MODELS = DoctorCheck("models")
WORKSPACES = DoctorCheck("workspaces")

# What a request raises if DeepTutor refuses it, or answers in another shape than we know.
_UNUSABLE_ANSWER = (ToolError, LookupError, TypeError, AttributeError)
_START_THE_SERVICE = f"Start the service, which runs it ({START}), and read {JOURNAL}."

NO_CHAT = MODELS.note(
    "DeepTutor has no chat model, so its own tutor and memory updates do not work. Study in your chat app does.",
    f"Run `{MANAGE} model`.",
)
NO_EMBEDDING = MODELS.note(
    "DeepTutor has no embedding model, so it cannot index documents, and search finds only their words.",
    f"Run `{MANAGE} model --local`.",
)


async def check_deeptutor(configured: Settings) -> list[Finding]:
    """Check the DeepTutor in use. After `serve --demo` or `--embedded`, that is not the one in `configured`."""
    try:
        settings = with_running_deeptutor(configured)
        accounts = Accounts(settings)
    except SetupError as error:
        fix = _START_THE_SERVICE if configured.embedded else CORRECT_THAT
        return [DEEPTUTOR.fail(str(error), fix)]
    findings = []
    if is_running(for_the_demo(settings)):
        findings.append(_started_by_flag(configured, "--demo"))
    elif settings.embedded != configured.embedded:
        findings.append(_started_by_flag(configured, "--embedded"))
    try:
        return findings + await _ask_deeptutor(settings, accounts)
    finally:
        await accounts.close()


async def _ask_deeptutor(settings: Settings, accounts: Accounts) -> list[Finding]:
    as_visitor = Api(accounts.visitor)
    as_owner = Api(accounts.owner)
    try:
        await as_visitor.get("/health/ready")
        has_sign_in = (await as_visitor.get("/api/auth/status"))["enabled"]
    except _UNUSABLE_ANSWER as error:
        reason = "DeepTutor does not answer"
        return [_explain_no_answer(settings, error), SIGN_IN.skip(reason), ROUTES.skip(reason)]
    return [
        _check_exposure(settings, has_sign_in=has_sign_in),
        await _check_owner(as_owner, has_sign_in=has_sign_in),
        *[finding async for finding in _check_accounts(settings, accounts)],
        *[finding async for finding in check_copies(settings, accounts)],
        await _check_routes(as_visitor),
        await _check_workspaces(as_owner, "the owner's"),
        *[finding async for finding in _check_models(as_owner)],
    ]


def routes_by_tool() -> dict[str, list[str]]:
    """Return the routes that each tool needs, as `METHOD /path/{}`. scripts/generate reads them off the source."""
    used = json.loads((files(__package__) / "routes.json").read_text())
    return {tool: [route for route in routes if route not in OPTIONAL_ROUTES] for tool, routes in used.items()}


def route_name(method: str, path: str) -> str:
    """Name an OpenAPI operation as `routes_by_tool` does."""
    return f"{method.upper()} {re.sub('{[^}]*}', '{}', path)}"


def routes_offered(openapi: dict[str, Any]) -> set[str]:
    listed = {route_name(method, path) for path, methods in openapi["paths"].items() for method in methods}
    return listed | {"GET /openapi.json"}


def _started_by_flag(configured: Settings, flag: str) -> Finding:
    """Report that the service was started with `--demo` or `--embedded`, and so serves other data.

    That is a failure if there is a public URL, and the flag is `--demo` or contradicts DEEPTUTOR_MCP_EMBEDDED.
    """
    data = "sample data" if flag == "--demo" else "the embedded DeepTutor"
    detail = f"A service started with {flag} is serving {data}."
    if flag == "--embedded" or is_demo(configured):
        detail += " That is checked here, not what the settings name."
    is_deployed = configured.public_origins and (flag == "--demo" or "embedded" in configured.model_fields_set)
    if is_deployed:
        return DEEPTUTOR.fail(detail, f"Stop it, and start the real one: {START}.")
    return DEEPTUTOR.note(detail)


def _explain_no_answer(settings: Settings, error: Exception) -> Finding:
    address = settings.base_url
    code = error.code if isinstance(error, ToolError) else None
    if settings.embedded:
        return DEEPTUTOR.fail(f"The embedded DeepTutor does not answer at {address}.", _START_THE_SERVICE)
    if code is Code.DEEPTUTOR_TIMEOUT:
        return DEEPTUTOR.fail(f"{address} gave no answer in {settings.timeout:g} s.", "Restart DeepTutor.")
    if code is Code.DEEPTUTOR_UNREACHABLE:
        cause = "has a TLS certificate that is not trusted" if "certificate" in str(error) else "does not answer"
        return DEEPTUTOR.fail(
            f"DeepTutor at {address} {cause}.",
            "Start it (`deeptutor serve --host 127.0.0.1`) or correct DEEPTUTOR_BASE_URL. If you have none, "
            f"`{MANAGE} setup --embedded` installs one.",
        )
    return DEEPTUTOR.fail(
        f"What answers at {address} is not DeepTutor's API.",
        "Set DEEPTUTOR_BASE_URL to its API server (port 8001 by default), not its web app.",
    )


def _check_exposure(settings: Settings, *, has_sign_in: bool) -> Finding:
    exposed = exposed_address(settings.base_url)
    if exposed is None:
        which = "The embedded one" if settings.embedded else "It"
        return DEEPTUTOR.ok(f"{which} answers at {settings.base_url}.")
    fix = "Start it with `--host 127.0.0.1`; in Docker, publish its ports on 127.0.0.1."
    if has_sign_in:
        return DEEPTUTOR.note(f"It answers, and listens on {exposed}, where your network can try to sign in.", fix)
    detail = f"It listens on {exposed} with sign-in off, so anyone on your network is its administrator."
    return DEEPTUTOR.fail(detail, f"{fix} Or turn its sign-in on.")


async def _check_owner(api: Api, *, has_sign_in: bool) -> Finding:
    try:
        await api.get("/api/courses")
    except ToolError as error:
        return _explain_refusal("The owner", error)
    return SIGN_IN.ok("The owner is signed in." if has_sign_in else "DeepTutor asks for no sign-in.")


async def _check_accounts(settings: Settings, accounts: Accounts) -> AsyncIterator[Finding]:
    """Sign in as each stored account, and find the clients whose account is gone."""
    users = {}
    for name in account_names(settings):
        try:
            users[name] = Account.read(account_path(settings, name)).username
            login = accounts.login_for(name, users[name])
            await accounts.confirm(name, users[name])
            preset = (await Api(login).get("/api/auth/status"))["preset"]
        except SetupError as error:
            yield SIGN_IN.fail(str(error), how_to_renew(name))
        except ToolError as error:
            yield _explain_refusal(f"The account {name}", error)
        else:
            if preset == "learner":
                detail = f"The account {name} has the learner preset, so DeepTutor gets no debriefs or transcripts."
                yield SIGN_IN.note(detail, "Give its user the standard preset in DeepTutor.")
            else:
                yield SIGN_IN.ok(f"The account {name} is signed in.")
                yield await _check_workspaces(Api(login), f"{name}'s")
    for name, client in Directory(settings).clients().items():
        account = client.credential.account
        if account and users.get(account) != client.credential.username:
            yield SIGN_IN.fail(
                f"The client {name} acts as the account {account}, which is gone or is now another user.",
                f"Add the account, then `{MANAGE} set {name} --account {account}`; or revoke the client.",
            )


def _explain_refusal(who: str, error: ToolError) -> Finding:
    """Turn a failed sign-in into a finding. After TELL_THE_OWNER, the message has a cause and then a fix."""
    cause, _, fix = error.message.rpartition(TELL_THE_OWNER)[2].partition(". ")
    return SIGN_IN.fail(f"{who} is not signed in. {cause.rstrip('.')}.", fix or "Read DeepTutor's log.")


async def _check_routes(api: Api) -> Finding:
    try:
        offered = routes_offered(await api.get("/openapi.json"))
    except _UNUSABLE_ANSWER:
        return ROUTES.note("DeepTutor serves no usable /openapi.json, so its routes cannot be compared.")
    by_tool = routes_by_tool()
    used = {route for routes in by_tool.values() for route in routes}
    missing = used - offered
    if not missing:
        return ROUTES.ok(f"DeepTutor has all {len(used)} routes that the tools use.")
    broken = [tool for tool, routes in by_tool.items() if missing.intersection(routes)]
    return ROUTES.fail(
        f"DeepTutor lacks {', '.join(sorted(missing))}. That breaks, in whole or in part: {', '.join(broken)}.",
        f"Upgrade deeptutor-mcp, or install DeepTutor {DEEPTUTOR_VERSION}, which it was tested with.",
    )


async def _check_models(api: Api) -> AsyncIterator[Finding]:
    try:
        models = await active_models(api)
    except _UNUSABLE_ANSWER:
        models = None
    if models is None:
        yield MODELS.skip("DeepTutor's settings cannot be read as this user")
        return
    if not models["llm"]:
        yield NO_CHAT
    if not models["embedding"]:
        yield NO_EMBEDDING
        return
    if models["llm"]:
        yield MODELS.ok(f"Chat: {models['llm']}. Embedding: {models['embedding']}. Neither was called.")
    stale = await _bases_to_index_again(api)
    if stale:
        yield MODELS.note(
            f"Search by meaning does not work in {', '.join(map(shown, stale[:5]))}, as after a change of model.",
            f"Run `{MANAGE} model` again, which indexes them anew.",
        )


async def _bases_to_index_again(api: Api) -> list[str]:
    try:
        return [row["name"] for row in await api.get("/api/knowledge-bases") if row["statistics"].get("needs_reindex")]
    except _UNUSABLE_ANSWER:
        return []


async def _check_workspaces(api: Api, whose: str) -> Finding:
    try:
        rows = (await api.get("/api/settings/workspace/registrations"))["workspaces"]
        invalid = [row for row in rows if row["status"] != "ready" and not row["archived"]]
    except _UNUSABLE_ANSWER:
        return WORKSPACES.skip(f"{whose} workspaces cannot be listed")
    if not invalid:
        return WORKSPACES.ok(f"All of {whose} are usable.")
    names = ", ".join(shown(row["display_name"]) for row in invalid[:5])
    return WORKSPACES.fail(
        f"DeepTutor's tutor fails in {whose} {names}. {invalid[0].get('error', '')} The first is {invalid[0]['path']}.",
        "Put that folder back, or plug its disk in. To move DeepTutor's data, use `backup` and `restore`, which "
        "correct its paths.",
    )
