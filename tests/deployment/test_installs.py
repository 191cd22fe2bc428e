"""The package as pip installs it, away from the checkout."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from mcp import StdioServerParameters

from tests.support.client import connected, over_http
from tests.support.programs import program
from tests.support.service import FAKE_DEEPTUTOR, ROOT, environment, run, started

pytestmark = pytest.mark.exhaustive


def wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working files, so that uncommitted changes are tested too."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".venv", ".env", ".*_cache", "__pycache__"))
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)
    return f"git+file://localhost{folder}"


@pytest.fixture
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("env")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder / "bin"


def test_an_install_from_git_has_the_wheels_files(tmp_path):
    """Those include the dependencies and the commands, so the next test speaks for both ways of installing."""
    installed = tmp_path / "installed"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", installed]
    subprocess.run([*install, f"deeptutor-mcp[http] @ {git_url(tmp_path / 'source')}"], check=True)
    with zipfile.ZipFile(wheel(tmp_path / "built")) as built:
        # pip adds to RECORD, and WHEEL names the version of the build tool.
        names = [name for name in built.namelist() if not name.endswith(("/RECORD", "/WHEEL"))]
        assert "deeptutor_mcp/embedded/deeptutor.lock" in names
        assert [name for name in names if (installed / name).read_bytes() != built.read(name)] == []


def test_it_serves_a_call_over_http_and_stdio(programs, tmp_path, state, connection, api, new_workspace):
    variables = connection | {"PYTHONPATH": ""}
    # Held to the locked versions, so that a release elsewhere cannot fail this test.
    pins = [line.rstrip("\\") for line in (ROOT / "requirements.lock").read_text().splitlines() if "==" in line]
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    requirement = f"deeptutor-mcp[http] @ {wheel(tmp_path / 'source').as_uri()}"
    subprocess.run(
        [programs / "pip", "install", "-q", "--no-compile", "-c", tmp_path / "pins.txt", requirement], check=True
    )
    shutil.rmtree(tmp_path / "source")

    def manage(*arguments, **more):
        return run([programs / "deeptutor-mcp-manage", *arguments], state, **variables | more).stdout

    assert list(programs.parent.glob("lib/*/site-packages/deeptutor_mcp/embedded/deeptutor.lock"))
    advice = manage("doctor", DEEPTUTOR_MCP_LOCAL_URL=FAKE_DEEPTUTOR)
    assert ("`deeptutor-mcp-manage connect" in advice, "manage_mcp.py" in advice, "scripts/" in advice) == (
        True,
        False,
        False,
    )
    key = manage("rotate").strip()
    with started([programs / "deeptutor-mcp-manage", "serve", "--port", "0"], state, **variables) as service:
        with over_http(f"{service.url}/mcp", key) as client:
            assert client.call("list_courses") == api.get("/api/courses")
        with over_http(f"{service.url}/mcp", manage("add", "chat", "--workspace", new_workspace()).strip()) as chat:
            chat.write("add_material", subject="Spanish", kind="cards", text="#separator:tab\nuno\tone\ndos\ttwo")
            results = [{"card": "uno", "result": "missed"}]
            chat.write("finish_session", subject="Spanish", report="Numbers", debrief="Slow", card_results=results)
            assert chat.call("start_session")["recent_debriefs"][0]["debrief"] == "Slow"
            assert [each["front"] for each in chat.call("list_cards", sort="most_missed")["cards"]] == ["uno"]
        assert json.loads(manage("doctor", "--json", DEEPTUTOR_MCP_LOCAL_URL=service.url))["ok"]
    stdio = StdioServerParameters(
        command=str(programs / "deeptutor-mcp"), env=environment(state, **variables), cwd=tmp_path
    )
    with connected(stdio) as client:
        assert client.call("list_courses") == api.get("/api/courses")
    manage(
        "setup",
        "--host",
        "tutor.example.org",
        "--proxy",
        "caddy",
        "--no-embedded",
        DEEPTUTOR_MCP_ENV_FILE="",
        DEEPTUTOR_BASE_URL=str(api.http.base_url),
    )
    start = (tmp_path / "deploy-local/deeptutor-mcp.service").read_text().partition("ExecStart=")[2].split()
    assert "doctor" in run([*start[:2], "--help"], state, **variables).stdout
