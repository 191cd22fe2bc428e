import re
import socket
import subprocess
import sys
import zipfile

import pytest
from mcp import StdioServerParameters

from deeptutor_mcp.cli.main import _COMMANDS_BY_MODULE
from tests.support.client import connected, over_http
from tests.support.ledger import begin_an_empty_ledger
from tests.support.service import MANAGE, ROOT, environment, run, serving, started

pytestmark = pytest.mark.versioned

UVICORN = [sys.executable, "-m", "uvicorn", "remote_mcp:app", "--port", "0"]
STDIO = [sys.executable, "-m", "deeptutor_mcp"]


def test_bare_uvicorn_starts_while_deeptutor_is_down(state, key):
    with started(UVICORN, state) as process, over_http(f"{process.url}/mcp", key) as client:
        assert client.error("list_courses")["code"] == "DEEPTUTOR_UNREACHABLE"


@pytest.mark.slow
def test_the_first_start_shows_a_working_key_and_the_way_to_a_deeptutor(state):
    with serving(state, "--first-key") as process:
        with over_http(f"{process.url}/mcp", process.wait_for(r"dtmcp_\w+")[0]) as client:
            assert "list_courses" in client.tool_names()
        assert process.wait_for(r"No DeepTutor answers .* --demo .* --embedded")


@pytest.mark.slow
def test_plain_serve_prints_no_key_because_its_output_is_a_log(state):
    with serving(state) as process:
        assert process.url
        assert "manage_mcp.py connect APP" in process.output()
        assert "dtmcp_" not in process.output()


@pytest.mark.parametrize("command", [UVICORN, STDIO, [*MANAGE, "serve", "--port", "0"], [*MANAGE, "rotate"]])
@pytest.mark.exhaustive
def test_a_bad_setting_ends_every_entry_with_one_line(state, command):
    result = run(command, state, DEEPTUTOR_TIMEOUT="soon")
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("DEEPTUTOR_TIMEOUT ")


def test_a_taken_port_is_named(state):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run([*MANAGE, "serve", "--port", str(taken.getsockname()[1])], state)
    assert result.returncode == 1
    assert "Change --host or --port" in result.stderr


def test_stdio_ignores_the_working_directorys_env_file(state, tmp_path):
    (tmp_path / ".env").write_text("DEEPTUTOR_TIMEOUT=not even valid")
    server = StdioServerParameters(command=STDIO[0], args=STDIO[1:], env=environment(state), cwd=tmp_path)
    with connected(server) as client:
        assert "list_courses" in client.tool_names()


@pytest.mark.slow
def test_stdio_gives_the_review_link_of_the_owners_present_key(state, manage):
    begin_an_empty_ledger(state)
    with connected(StdioServerParameters(command=STDIO[0], args=STDIO[1:], env=environment(state))) as client:
        manage("rotate")
        assert client.call("show_cards")["page_url"] == manage("review-link")


def test_the_wheel_holds_the_entries_and_every_data_file(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info" not in name}
    files = (file for file in (ROOT / "deeptutor_mcp").rglob("*") if file.is_file() and file.suffix != ".pyc")
    assert shipped == {"remote_mcp.py", "manage_mcp.py", *(str(file.relative_to(ROOT)) for file in files)}


@pytest.mark.slow
def test_commands_find_the_service_where_it_last_listened(manage, state):
    with serving(state) as service:
        url = service.url
    assert f'"{url}/mcp"' in manage("connect", "codex")
    assert manage("progress-link").startswith(f"{url}/progress/")
    assert manage("progress-link", DEEPTUTOR_MCP_LOCAL_URL="http://localhost:1").startswith("http://localhost:1/")
    assert manage("progress-link", DEEPTUTOR_MCP_PUBLIC_HOST="a.example.org").startswith("https://a.example.org/")


def test_help_lists_exactly_the_commands_that_load_on_their_own(manage):
    listed = re.findall(r"^  ([a-z-]+)  ", manage("--help").partition("Commands:")[2], re.MULTILINE)
    assert sorted(listed) == sorted(command for commands in _COMMANDS_BY_MODULE.values() for command in commands)
    for command in listed:
        assert manage(command, "--help").startswith("Usage:")


@pytest.mark.parametrize("command", ["rotate", "list"])
def test_a_command_about_keys_loads_neither_the_sdk_nor_the_tools(state, command):
    result = run([MANAGE[0], "-X", "importtime", MANAGE[1], command], state)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in loaded
    assert loaded.isdisjoint({"mcp", "deeptutor_mcp.tools"})


def test_the_version(manage):
    assert manage("--version") == "0.4.0"
