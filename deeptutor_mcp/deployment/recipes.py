"""What to paste into each client, and where. Taken from the vendors' documentation."""

import json
import shlex
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from urllib.parse import urlencode

from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import POKE_HEADER

SERVER_NAME = "deeptutor"


class ChatApp(StrEnum):
    CHATGPT = "chatgpt"
    POKE = "poke"
    CLAUDE = "claude"
    CLAUDE_CODE = "claude-code"
    CODEX = "codex"
    CURSOR = "cursor"


# These call from their vendor's servers.
HOSTED = (ChatApp.CHATGPT, ChatApp.POKE, ChatApp.CLAUDE)
# These cannot send a key in a header.
SIGN_IN_BY_OAUTH = (ChatApp.CHATGPT, ChatApp.CLAUDE)
# The tools that an app gets by default, if not all. Cursor takes only about 80 from all its servers together.
USUAL_TOOLS = {ChatApp.CURSOR: "study"}

_CONFIG_FILES = {
    ChatApp.CLAUDE: "claude_desktop_config.json (Claude Desktop: Settings, Developer, Edit Config)",
    ChatApp.CURSOR: "~/.cursor/mcp.json",
}
_FORMS = {
    ChatApp.CHATGPT: 'In ChatGPT on the web, open Plugins, press +, and choose "Add custom MCP server".\n'
    "(Older accounts: Settings, Apps, turn on Developer mode, Create.)",
    ChatApp.CLAUDE: 'In Claude, open Customize, Connectors, press "+ Add", and choose "Add custom connector".',
}
# What to choose in that form, with OAuth and with a key in the URL.
_OAUTH_CHOICES = {
    ChatApp.CHATGPT: "OAuth; leave the client id and secret empty",
    ChatApp.CLAUDE: "Sign in now\n  OAuth client:    Use Claude's published identity (or: Register automatically)",
}
_URL_KEY_CHOICES = {ChatApp.CHATGPT: "none", ChatApp.CLAUDE: "No sign-in"}
_CLAUDE_INSISTS = (
    "Warning: OAuth is on here, and Claude insists on OAuth wherever a service offers it, even for this URL. If it "
    "asks you to sign in, use {origin}/mcp instead and enter the key on the page that opens. Or turn "
    "DEEPTUTOR_MCP_OAUTH off, which disconnects the apps that use it."
)


@dataclass(frozen=True)
class Remote:
    """How a new client reaches the service over HTTP."""

    origin: str
    client: str
    key: str
    key_in_url: bool

    @property
    def url(self) -> str:
        return f"{self.origin}/mcp/{self.key}" if self.key_in_url else f"{self.origin}/mcp"


def remote_recipe(app: ChatApp, remote: Remote, settings: Settings, manage: str) -> str:
    """Return the steps for an app that calls over HTTP. `manage` is what the owner types to run this program."""
    if app in SIGN_IN_BY_OAUTH:
        return _connector_form(app, remote, settings)
    if app is ChatApp.POKE:
        return _poke(remote, settings, manage)
    if app is ChatApp.CLAUDE_CODE:
        add = ["claude", "mcp", "add", "--transport", "http", "--scope", "user", SERVER_NAME, remote.url]
        return _claude_code_step([*add, "--header", f"Authorization: Bearer {remote.key}"])
    headers_field = "http_headers" if app is ChatApp.CODEX else "headers"
    return _configuration(app, {"url": remote.url, headers_field: {"Authorization": f"Bearer {remote.key}"}})


def _connector_form(app: ChatApp, remote: Remote, settings: Settings) -> str:
    form = f"{_FORMS[app]}\n\n  Name:            DeepTutor\n  URL:             {remote.url}\n  Authentication:  "
    if not remote.key_in_url:
        form += f"{_OAUTH_CHOICES[app]}\n\nA page of this service then asks for a key. Enter:\n\n  {remote.key}"
        if settings.oauth:
            return form
        lines = "  DEEPTUTOR_MCP_OAUTH=true\n"
        if not settings.public_url:
            lines += f"  DEEPTUTOR_MCP_PUBLIC_URL={remote.origin}\n"
        first = f"{app} signs in through OAuth, which is off. First put this in .env and restart the service:"
        return f"{first}\n\n{lines}\n{form}"
    form += _URL_KEY_CHOICES[app]
    if app is ChatApp.CLAUDE and settings.oauth:
        form += f"\n\n{_CLAUDE_INSISTS.format(origin=remote.origin)}"
    return f"{form}\n\nThat URL holds the key, so keep it secret."


def local_recipe(app: ChatApp, server: dict[str, Any]) -> str:
    """Return the steps for an app on this machine. `server` has the `command`, `args` and `env` for stdio."""
    if app is ChatApp.CLAUDE_CODE:
        definition = json.dumps({"type": "stdio"} | server, ensure_ascii=False)
        return _claude_code_step(["claude", "mcp", "add-json", "--scope", "user", SERVER_NAME, definition])
    if app is ChatApp.CODEX:
        # Codex waits 10 s by default, and a Raspberry Pi can need more.
        server = server | {"startup_timeout_sec": 30}
    return _configuration(app, server)


def _poke(remote: Remote, settings: Settings, manage: str) -> str:
    form = f"https://poke.com/integrations/new?{urlencode({'name': 'DeepTutor', 'url': remote.url})}"
    first = ""
    if settings.client_id_header.lower() != POKE_HEADER.lower():
        first = f"set DEEPTUTOR_MCP_CLIENT_ID_HEADER={POKE_HEADER}, which is off, and restart the service.\nThen, "
    return (
        f"Open {form}\nand enter this as the API key:\n\n  {remote.key}\n\n"
        f"To tie the key to your own Poke user, {first}after Poke has connected once, run:\n\n"
        f"  {manage} list    # shows the id that Poke sent\n  {manage} set {remote.client} --client-id THE-ID"
    )


def _claude_code_step(command: list[str]) -> str:
    return f"Where you use Claude Code, run:\n\n{shlex.join(command)}"


def _configuration(app: ChatApp, server: dict[str, Any]) -> str:
    if app is ChatApp.CODEX:
        lines = "\n".join(f"{name} = {_toml(value)}" for name, value in server.items())
        return f"Add this to ~/.codex/config.toml, and restart Codex:\n\n[mcp_servers.{SERVER_NAME}]\n{lines}"
    document = json.dumps({"mcpServers": {SERVER_NAME: server}}, indent=2, ensure_ascii=False)
    return f"Put this in {_CONFIG_FILES[app]}, beside any servers that are there, and restart the app:\n\n{document}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{{ {} }}".format(", ".join(f"{name} = {_toml(child)}" for name, child in value.items()))
    # JSON's strings, numbers and lists are TOML's too.
    return json.dumps(value, ensure_ascii=False)
