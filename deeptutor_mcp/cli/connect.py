"""The connect command."""

from typing import Annotated, Any

import typer

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.caller import ALL_TOOLS
from deeptutor_mcp.cli import rights
from deeptutor_mcp.cli.installation import served_settings
from deeptutor_mcp.cli.terminal import local_time, own_command, remark
from deeptutor_mcp.deployment import recipes, site
from deeptutor_mcp.deployment.recipes import ChatApp, Remote
from deeptutor_mcp.embedded.home import is_demo, is_running, names_a_deeptutor, with_running_deeptutor
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import IS_CLONE, ROOT
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import ENV_FILE_VARIABLE, VARIABLES, commands_env_file, exported_variables
from deeptutor_mcp.settings.values import is_on_loopback
from deeptutor_mcp.state.audit import Usage
from deeptutor_mcp.upstream.accounts import account_names

commands = typer.Typer()


@commands.command()
def connect(
    app: Annotated[ChatApp, typer.Argument(help="The app.")],
    stdio: Annotated[bool, typer.Option("--stdio", help="For an app on this machine: no key, as the owner.")] = False,
    name: Annotated[str | None, typer.Option(help="The client's name, if not the app's.")] = None,
    url_key: Annotated[bool, typer.Option("--url-key", help="ChatGPT, Claude: a key in the URL, not OAuth.")] = False,
    read_only: rights.ReadOnly = None,
    tools: rights.Tools = None,
    account: rights.ActsAs = None,
    as_owner: rights.AsOwner = False,
) -> None:
    """Make a client for an app, and print what to paste where. `set` changes its rights later."""
    settings = served_settings()
    is_narrowed_by_settings = stdio and ALL_TOOLS not in settings.tools
    if app in recipes.USUAL_TOOLS and not tools and not is_narrowed_by_settings:
        tools = [recipes.USUAL_TOOLS[app]]
        remark(f"{app} takes only so many tools, so it gets the {tools[0]} tools. `--tools all` gives it every tool.")
    if stdio:
        if app in (ChatApp.CHATGPT, ChatApp.POKE):
            raise SetupError(f"{app} runs on its vendor's servers and cannot start a program here. Leave --stdio out.")
        if name or url_key or account is not None:
            raise SetupError("stdio has no key and acts as the owner. Leave out --name, --url-key and --account.")
        if not as_owner and account_names(settings):
            raise SetupError(
                "stdio opens your own data, to whoever uses that app. If that is meant, add --as-owner. For a learner, "
                "leave --stdio out and give --account NAME."
            )
        granted = rights.checked_rights(settings, {"read_only": read_only, "tools": tools})
        print(recipes.local_recipe(app, _stdio_server(settings, granted)))
        return
    account = rights.account_for_new_client(settings, account, as_owner=as_owner)
    granted = rights.checked_rights(settings, {"read_only": read_only, "tools": tools, "account": account})
    if url_key and app not in recipes.SIGN_IN_BY_OAUTH:
        raise SetupError(f"{app} can send its key in a header, which is safer. Leave --url-key out.")
    origin = _origin_for(app, settings)
    if name is None:
        name = app.value
    administration = Administration(settings)
    if name in administration.directory.clients():
        use = Usage(settings.state_dir).last(name)
        since = f"last used on {local_time(use.time, settings.timezone)}" if use else "which has never been used"
        raise SetupError(
            f"{name} has a key already, {since}. To see these steps again with a new key, first run `revoke {name}`. "
            "For another device of the same person, add --name. A second person needs an account, or would see this "
            "one's data: run `learner add NAME`, and then add --name and --account NAME for their other apps."
        )
    remote = Remote(origin, name, administration.add(name, url_key=url_key, **granted), url_key)
    print(recipes.remote_recipe(app, remote, settings, own_command()), flush=True)
    remark(f"\nThe key is shown only now. {rights.whose_data(account)}")


def _origin_for(app: ChatApp, settings: Settings) -> str:
    """Return the public address, or else the local one. An app on its vendor's servers needs a public one."""
    public = [origin for origin in settings.public_origins if not is_on_loopback(origin)]
    if public:
        return public[0]
    if app in recipes.HOSTED:
        other_way = " For Claude Desktop on this machine, add --stdio." if app is ChatApp.CLAUDE else ""
        raise SetupError(
            f"{app} calls from the internet, and no public address is set. Run `setup` to add one.{other_way}"
        )
    remark("No public address is set, so this works on this machine only.")
    return settings.local_url


def _stdio_server(settings: Settings, granted: dict[str, Any]) -> dict[str, Any]:
    """Return the command, arguments and environment with which an app starts the stdio server."""
    site.refuse_cached_environment()
    variables = {"PYTHONPATH": str(ROOT)} if IS_CLONE else {}
    env_file = commands_env_file()
    if env_file.exists():
        variables[ENV_FILE_VARIABLE] = str(env_file.absolute())
    # The client will not have this shell's variables.
    variables |= exported_variables(settings) | _embedded_by_flag(settings)
    if variables.pop("DEEPTUTOR_TOKEN", None):
        remark("DEEPTUTOR_TOKEN is a secret and is left out. Put it in the env file.")
    if "read_only" in granted:
        variables["DEEPTUTOR_MCP_READ_ONLY"] = str(granted["read_only"]).lower()
    if "tools" in granted:
        variables["DEEPTUTOR_MCP_TOOLS"] = ",".join(granted["tools"])
    # -P keeps the working directory off the import path, since the app may start the server in any project's folder.
    return {"command": str(site.PYTHON), "args": ["-P", "-m", "deeptutor_mcp"], "env": variables}


def _embedded_by_flag(settings: Settings) -> dict[str, str]:
    """Return the variables that point at a DeepTutor started by `serve --demo` or `serve --embedded`.

    The env file does not name such a DeepTutor, so the stdio server would not find it.
    """
    if is_demo(settings):
        remark("This connects to the demo's sample data, while the demo runs. For real study, connect again later.")
        demo = with_running_deeptutor(settings)
        fields = ("base_url", "username", "password_file", "python", "home", "state_dir")
        own = {variable: str(getattr(demo, field)) for variable, field in VARIABLES.items() if field in fields}
        return own | {"DEEPTUTOR_MCP_EMBEDDED": "false"}
    is_configured = "embedded" in settings.model_fields_set or names_a_deeptutor(settings)
    if is_running(settings) and not is_configured:
        return {"DEEPTUTOR_MCP_EMBEDDED": "true"}
    return {}
