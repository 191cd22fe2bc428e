import json
import re
import subprocess

import pytest

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.tools import CATALOG, TOOLS
from deeptutor_mcp.upstream.accounts import Account
from tests.support.client import over_http
from tests.support.samples import sample_of
from tests.support.service import LIST_TOOLS, MANAGE, bearer, environment, status


def listed(manage, **variables):
    return {row["name"]: row for row in json.loads(manage("list", "--json", **variables))}


def test_each_client_has_one_private_hashed_file(manage, state):
    key = manage("add", "小明", "--read-only", "--tools", "reading, books", "--tools", "status")
    assert re.fullmatch(r"dtmcp_\w+", key)
    file = state / "clients" / "小明.json"
    stored = json.loads(file.read_text())
    assert stored == {"format": 1, "keys": stored["keys"], "read_only": True, "tools": ["reading", "books", "status"]}
    assert key.rpartition("_")[2] not in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600


def test_set_changes_only_what_it_names(manage):
    manage("add", "a", "--read-only", "--client-id", "id", "--timezone", "Asia/Tokyo", "--tools", "books", "--url-key")
    manage("set", "a", "--expires", "2090-06-30")
    before = listed(manage)["a"]
    assert (before["expires"], before["read_only"], before["tools"]) == ("2090-06-30T14:59:59+00:00", True, ["books"])
    manage("set", "a", "--read-write", "--no-url-key", "--clear", "client-id", "--expires", "never")
    assert listed(manage)["a"] == before | {"read_only": False, "url_key": False, "client_id": None, "expires": None}


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["add", "taken"], "is taken"),
        (["add", "TAKEN"], "is taken"),
        (["add", "owner"], "is taken"),
        (["add", "../escape"], "not a usable name"),
        (["add", "a" * 61], "not a usable name"),
        (["add", "b", "--tools", "notebook"], "Choose from: all, study, planning, status"),
        (["add", "b", "--tools", ""], "Choose from"),
        (["add", "b", "--account", ""], "--account needs a value"),
        (["add", "b", "--account", "missing"], "no account missing"),
        (["add", "b", "--expires", "01/02/2030"], "--expires must be"),
        (["add", "b", "--expires", "9999-12-31"], "--expires must be"),
        (["add", "b", "--timezone", "CEST+2"], "--timezone must be"),
        (["add", "b", "--client-id", "用户"], "--client-id must be"),
        (["add", "b", "--workspace", "My space"], "as an id"),
        (["add", "b", "--identity", "Taken@example.org"], "already belongs to taken"),
        (["set", "taken"], "at least one option"),
        (["set", "taken", "--expires", "1d", "--clear", "expires"], "both given and cleared"),
        (["set", "owner", "--read-only"], "DEEPTUTOR_MCP_READ_ONLY"),
        (["rotate", "missing"], "no client 'missing'"),
        (["rotate", "taken", "--grace", "soon"], "--grace must be"),
        (["revoke", "missing"], "no client 'missing'"),
        (["revoke", "owner"], "cannot be revoked"),
        (["import-keys"], "DEEPTUTOR_MCP_CLIENT_KEYS_FILE"),
        (["account", "add", "a", "--username", "u"], "--password-stdin"),
    ],
)
def test_a_refused_command_says_why_and_changes_nothing(manage, arguments, says):
    manage("add", "taken", "--identity", "taken@example.org")
    before = listed(manage)
    assert says in manage(*arguments, fails=True)
    assert listed(manage) == before


def test_list_shows_use_and_no_secret(serve, manage):
    key = manage("add", "poke", "--expires", "2090-01-01")
    assert listed(manage)["poke"]["last_used"] is None
    http = serve()
    assert (status(http, key, {"X-Client-Id": "[bold]user-1"}), status(http, key)) == (200, 200)
    row = listed(manage)["poke"]
    assert row["last_used"]
    assert row["last_client_id"] == "[bold]user-1"
    table = manage("list")
    assert re.search(r"poke +the owner +read-write: all +2090-01-01 23:59 +20\S+ \S+ +\[bold]user-1", table)
    assert not re.search("dtmcp_|argon2", table + json.dumps(row))


def test_a_damaged_file_shuts_out_that_client_alone(serve, manage, state, caplog):
    keys = [manage("add", name) for name in ("a", "b")]
    (state / "clients" / "a.json").write_bytes(b"\xff\x00garbage")
    http = serve()
    assert [status(http, key) for key in keys] == [401, 200]
    assert caplog.text.count("a.json") == 1
    assert listed(manage)["a"] == {"name": "a", "status": "damaged"}
    assert "rights are unknown" in manage("rotate", "a", fails=True)
    manage("revoke", "a")
    assert list(listed(manage)) == ["b"]


@pytest.mark.exhaustive
def test_commands_at_the_same_time_all_count(serve, manage, state):
    first = manage("add", "shared")
    commands = [["rotate", "shared", "--grace", "1h"]] * 3 + [["set", "shared", "--read-only"]] + [["add", "new"]] * 2
    options = {"env": environment(state), "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    running = [subprocess.Popen([*MANAGE, *command], **options) for command in commands]
    keys = [key for process in running if (key := process.communicate()[0].strip())]
    assert sorted(process.returncode for process in running) == [0, 0, 0, 0, 0, 1]
    http = serve()
    assert [status(http, key) for key in (first, *keys)] == [200] * 5
    assert listed(manage)["shared"]["read_only"]


def test_poke(serve, manage):
    key, other = (manage("add", name, "--client-id", f"id-{name}") for name in ("poke", "other"))
    http = serve(DEEPTUTOR_MCP_CLIENT_ID_HEADER="X-Poke-User-Id")
    # Poke's documented request has no Accept header and no handshake.
    del http.headers["accept"]
    assert status(http, key, {"X-Poke-User-Id": "id-poke"}) == 200
    assert status(http, key) == 401
    assert status(http, key, {"X-Client-Id": "id-poke"}) == 401
    assert status(http, other, {"X-Poke-User-Id": "id-poke"}) == 401
    assert status(http, None, {"X-Poke-User-Id": "id-poke"}) == 401
    twice = [*bearer(key).items(), ("X-Poke-User-Id", "id-poke"), ("X-Poke-User-Id", "id-other")]
    assert http.post("/mcp", json=LIST_TOOLS, headers=twice).status_code == 401


def test_only_a_url_key_works_in_the_url(serve, manage):
    ordinary, for_url, owner = manage("add", "a"), manage("add", "b", "--url-key"), manage("rotate")
    http = serve()
    assert [status(http, path=f"/mcp/{key}") for key in (for_url, ordinary, owner)] == [200, 404, 404]
    assert {status(http, owner, path=f"/mcp/{for_url[:-1]}x") for _ in range(15)} == {404}
    assert http.post(f"/mcp/{ordinary}").text == http.post("/elsewhere").text


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        (["--read-only"], lambda tool: not tool.writes),
        (["--tools", "books,notebooks"], lambda tool: tool.toolset in ("books", "notebooks")),
        (["--tools", "study"], lambda tool: tool.name in CATALOG.groups["study"]),
        (["--workspace", "ws_1"], lambda tool: "memory" not in tool.name),
    ],
)
def test_what_is_not_listed_cannot_be_called(serve, manage, upstream, options, allowed):
    upstream.route().respond(403, json={"detail": "No"})
    key = manage("add", "limited", *options)
    upstream.reset()
    with over_http(f"{serve().base_url}/mcp", key) as client:
        assert client.tool_names() == {tool.name for tool in TOOLS if allowed(tool)}
        errors = [client.error(tool.name, **sample_of(tool.input_schema)) for tool in TOOLS if not allowed(tool)]
    assert {error["code"] for error in errors} == {"FORBIDDEN"}
    assert not upstream.calls


def test_settings_limit_the_owner_and_stdio_but_no_client(serve, manage, in_memory):
    limits = {"DEEPTUTOR_MCP_READ_ONLY": "true", "DEEPTUTOR_MCP_TOOLS": "notebooks"}
    url = f"{serve(**limits).base_url}/mcp"
    with in_memory(**limits) as local, over_http(url, manage("rotate")) as owner:
        assert local.tool_names() == owner.tool_names() == {"list_notebooks", "get_notebook"}
    with over_http(url, manage("add", "client")) as client:
        assert len(client.tools()) == len(TOOLS)
    with pytest.raises(SetupError, match="DEEPTUTOR_MCP_TOOLS has no choice 'notes'"):
        in_memory(DEEPTUTOR_MCP_TOOLS="notes")


def test_a_clients_time_zone_decides_its_day(serve, manage, upstream):
    upstream.route().respond(json={})
    with over_http(f"{serve().base_url}/mcp", manage("add", "a", "--timezone", "America/Lima")) as client:
        client.call("practice_summary")
    assert upstream.calls.last.request.url.params["timezone"] == "America/Lima"


def test_clearing_the_account_leaves_nothing_of_its_user(manage, state):
    (state / "accounts").mkdir(parents=True)
    (state / "accounts" / "pupil.json").write_text('{"format": 1, "username": "user-1", "password": "secret"}')
    manage("add", "phone", "--account", "pupil")
    assert "user-1" in (state / "clients" / "phone.json").read_text()
    manage("set", "phone", "--clear", "account")
    assert set(json.loads((state / "clients" / "phone.json").read_text())) == {"format", "keys"}
    assert "opens your own data" in manage.remarks


@pytest.mark.parametrize("command", [("add", "new"), ("connect", "codex", "--name", "new")])
def test_once_there_is_an_account_a_new_client_says_whose_it_is(manage, state, command):
    def opens():
        found = {row["name"]: row["opens_data_of"] for row in json.loads(manage("list", "--json"))}
        manage("revoke", "new")
        return found

    manage("add", "earlier")
    Account(username="pupil", password="secret").write(state / "accounts/pupil.json")
    assert "--account NAME (one of pupil), or --as-owner" in manage(*command, fails=True)
    assert "not both" in manage(*command, "--as-owner", "--account", "pupil", fails=True)
    for options, typed, whose in [
        (["--as-owner"], "", "the owner"),
        (["--account", "pupil"], "", "account pupil"),
        ([], "me\n", "the owner"),
        ([], "pupil\n", "account pupil"),
    ]:
        manage(*command, *options, stdin=typed, terminal=True)
        assert opens() == {"earlier": "the owner", "new": whose}
