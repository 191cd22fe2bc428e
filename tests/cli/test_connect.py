"""What `connect` prints is read as its client would read it, and then used."""

import json
import re
import shlex
import tomllib

import pytest
from mcp import StdioServerParameters
from starlette.testclient import TestClient

from deeptutor_mcp.tools import CATALOG, TOOLS
from deeptutor_mcp.web.app import create_app
from tests.support.client import connected, over_http
from tests.support.deeptutor import as_if_running
from tests.support.oauth import OAuthApp
from tests.support.service import FAKE_DEEPTUTOR, status

ORIGIN = "https://tutor.example.org"
PUBLIC = {"DEEPTUTOR_MCP_PUBLIC_URL": ORIGIN}


def pasted(app, printed):
    text = printed.partition("\n\n")[2]
    if app == "codex":
        return tomllib.loads(text)["mcp_servers"]["deeptutor"]
    if app != "claude-code":
        return json.loads(text)["mcpServers"]["deeptutor"]
    words = shlex.split(text)
    return (
        json.loads(words[-1]) if "add-json" in words else {"url": words[-3], "headers": dict([words[-1].split(": ")])}
    )


def key_in(printed):
    (key,) = re.findall(r"dtmcp_\w+", printed)
    return key


@pytest.mark.parametrize(
    ("app", "count"), [("claude-code", len(TOOLS)), ("codex", len(TOOLS)), ("cursor", len(CATALOG.groups["study"]))]
)
def test_a_coding_client_over_http(manage, serve, app, count):
    server = pasted(app, manage("connect", app, DEEPTUTOR_MCP_LOCAL_URL=serve().base_url))
    assert "this machine only" in manage.remarks
    with over_http(server["url"], headers=server["http_headers" if app == "codex" else "headers"]) as client:
        assert len(client.tools()) == count
    assert pasted(app, manage("connect", app, "--name", "laptop", **PUBLIC))["url"] == f"{ORIGIN}/mcp"


@pytest.mark.parametrize("app", ["claude", "claude-code", "codex", "cursor"])
@pytest.mark.exhaustive
def test_a_local_client_over_stdio_from_any_folder(manage, state, tmp_path, app):
    env_file = tmp_path / 'it\'s "mine" 我的.env'
    env_file.write_text(f"DEEPTUTOR_BASE_URL={FAKE_DEEPTUTOR}\nDEEPTUTOR_MCP_STATE_DIR={state}\n")
    (tmp_path / "mcp.py").write_text("raise SystemExit('a stranger was imported')")
    printed = manage("connect", app, "--stdio", "--read-only", "--tools", "books", DEEPTUTOR_MCP_ENV_FILE=env_file)
    assert not state.exists()
    with connected(StdioServerParameters(**pasted(app, printed), cwd=tmp_path)) as client:
        assert client.tool_names() == {name for name in CATALOG.groups["books"] if not CATALOG.tools[name].writes}
        assert client.error("list_books")["code"] == "DEEPTUTOR_UNREACHABLE"
    assert "list_books" in (state / "audit.log").read_text()


@pytest.mark.parametrize("app", ["chatgpt", "claude"])
def test_an_oauth_client_is_told_what_is_off_and_its_key_passes_consent(manage, make_settings, app):
    printed = manage("connect", app, DEEPTUTOR_MCP_PUBLIC_HOST="tutor.example.org")
    advised = dict(re.findall(r"(DEEPTUTOR_\w+)=(\S+)", printed))
    assert advised == PUBLIC | {"DEEPTUTOR_MCP_OAUTH": "true"}
    assert f" {ORIGIN}/mcp\n" in printed
    assert "DEEPTUTOR_" not in manage("connect", app, "--name", "second", **advised)
    with TestClient(create_app(make_settings(**advised)), base_url=ORIGIN, follow_redirects=False) as http:
        assert status(http, OAuthApp(http).connect(key_in(printed))["access_token"]) == 200


def test_a_key_in_the_url_needs_no_oauth(manage, serve):
    printed = manage("connect", "chatgpt", "--url-key", **PUBLIC)
    assert "DEEPTUTOR_MCP_OAUTH" not in printed
    assert status(serve(), path=re.search(rf"{ORIGIN}(\S+)", printed)[1]) == 200


def test_poke(manage, serve):
    printed = manage("connect", "poke", **PUBLIC)
    assert "url=https%3A%2F%2Ftutor.example.org%2Fmcp" in printed
    assert "DEEPTUTOR_MCP_CLIENT_ID_HEADER=X-Poke-User-Id, which is off" in printed
    assert status(serve(), key_in(printed)) == 200
    assert "off" not in manage(
        "connect", "poke", "--name", "p", DEEPTUTOR_MCP_CLIENT_ID_HEADER="x-poke-user-id", **PUBLIC
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("chatgpt", "no public address"),
        ("poke --stdio", "cannot start a program"),
        ("codex --url-key", "safer"),
        ("codex --stdio --name x", "acts as the owner"),
        ("codex --account nobody", "no account"),
        ("codex --name ../x", "not a usable name"),
        ("cursor --tools none", "no choice"),
    ],
)
def test_a_refusal_makes_no_credential(manage, state, arguments, cause):
    assert cause in manage("connect", *arguments.split(), fails=True)
    assert list(state.glob("clients/*")) == []


def test_a_second_connect_leaves_the_first_key_alone(manage, serve):
    key = key_in(manage("connect", "codex"))
    assert all(text in manage("connect", "codex", fails=True) for text in ("never been used", "--name"))
    assert status(serve(), key) == 200
    assert "last used on" in manage("connect", "codex", fails=True)


def test_claudes_dialog_and_the_warning_about_a_key_in_the_url(manage):
    oauth = PUBLIC | {"DEEPTUTOR_MCP_OAUTH": "true"}
    printed = manage("connect", "claude", **oauth)
    assert all(text in printed for text in ("Customize, Connectors", "Sign in now", "published identity"))
    assert "Claude insists on OAuth" in manage("connect", "claude", "--url-key", "--name", "a", **oauth)
    assert "OAuth" not in manage("connect", "claude", "--url-key", "--name", "b", **PUBLIC)


def test_stdio_keeps_the_owners_limits_and_exported_settings_but_no_token(manage):
    printed = manage("connect", "cursor", "--stdio", DEEPTUTOR_MCP_TOOLS="courses", DEEPTUTOR_TOKEN="secret")
    variables = pasted("cursor", printed)["env"]
    assert (variables["DEEPTUTOR_MCP_TOOLS"], variables["DEEPTUTOR_BASE_URL"]) == ("courses", FAKE_DEEPTUTOR)
    assert "secret" not in printed


def test_stdio_follows_a_running_deeptutor_only_if_the_settings_name_none(manage, state):
    with as_if_running(state / "deeptutor/home"):
        assert "DEEPTUTOR_MCP_EMBEDDED" not in manage("connect", "codex", "--stdio")
        assert "DEEPTUTOR_MCP_EMBEDDED" in manage("connect", "codex", "--stdio", DEEPTUTOR_BASE_URL="")


def test_stdio_reaches_the_demo_with_the_demos_state_folder(manage, state):
    with as_if_running(state / "deeptutor/demo"):
        assert str(state / "deeptutor/demo/state") in manage("connect", "codex", "--stdio")
    assert "sample data" in manage.remarks
