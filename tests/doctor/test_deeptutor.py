"""The doctor's checks of DeepTutor, each with its fault, and what setup finds of a running one."""

import shutil
import sys

import pytest
from mcp import StdioServerParameters
from starlette.responses import JSONResponse
from starlette.routing import Route, Router

from deeptutor_mcp.doctor.deeptutor import routes_by_tool
from deeptutor_mcp.embedded.install import python_in
from deeptutor_mcp.settings.loading import settings_with
from deeptutor_mcp.upstream.local import ListeningSocket
from tests.support.client import connected
from tests.support.service import environment, files_under, in_thread, run, serving
from tests.support.sshd import ssh_to_loopback


@pytest.fixture
def examine(doctor, owner, service):
    return lambda *flags, **variables: doctor(*flags, **owner | {"DEEPTUTOR_MCP_LOCAL_URL": service.url} | variables)


@pytest.mark.exhaustive
def test_what_is_optional_is_a_note_and_nothing_changes(examine, manage, enrol, tmp_path):
    enrol("pupil")
    enrol("junior", "learner")
    before = files_under(tmp_path)
    found = examine()
    assert not manage.failed
    assert [found[name][:4] for name in ("retrieval", "public-url")] == ["note", "note"]
    assert found["sign-in"].startswith("note: The account junior has the learner preset")
    assert found["routes"].startswith("ok")
    assert files_under(tmp_path) == before


@pytest.mark.slow
def test_a_wrong_or_missing_owner_password(examine, doctor, tmp_path):
    (tmp_path / "password").touch(0o600)
    assert "is empty" in examine(DEEPTUTOR_PASSWORD_FILE=tmp_path / "password")["deeptutor"]
    (tmp_path / "password").write_text("wrong")
    found = examine(DEEPTUTOR_PASSWORD_FILE=tmp_path / "password")
    assert "refused the user name or password. Check DEEPTUTOR_USERNAME" in found["sign-in"]
    assert doctor.failures == ["sign-in"]
    assert (
        "needs a sign-in. Set DEEPTUTOR_USERNAME"
        in examine(DEEPTUTOR_USERNAME="", DEEPTUTOR_PASSWORD_FILE="")["sign-in"]
    )


@pytest.mark.slow
@pytest.mark.versioned
def test_an_account_whose_user_is_deleted_and_a_client_whose_account_is_gone(examine, enrol, api, manage):
    enrol("pupil")
    api.send("DELETE", f"/api/auth/users/{enrol.username}")
    assert "fail: The account pupil is not signed in" in examine()["sign-in"]
    manage("account", "remove", "pupil")
    assert "fail: The client pupil acts as the account pupil, which is gone" in examine()["sign-in"]


def test_an_upgrade_that_drops_a_route_names_the_tools(doctor, api, monkeypatch):
    document = api.get("/openapi.json")
    del document["paths"]["/api/notebooks/{notebook_id}/records/{record_id}"]["delete"]
    replies = {"/openapi.json": document, "/api/auth/status": {"enabled": False}, "/{rest:path}": {}}
    with in_thread(Router([Route(path, JSONResponse(reply)) for path, reply in replies.items()])) as url:
        found = doctor(DEEPTUTOR_BASE_URL=url)
        assert "DELETE /api/notebooks/{}/records/{}" in found["routes"]
        assert [tool in found["routes"] for tool in ("forget_session", "delete_notebook_record", "list_courses")] == [
            True,
            True,
            False,
        ]
        assert found["deeptutor"].startswith("ok")
        # A test may not really listen beyond loopback.
        monkeypatch.setattr("deeptutor_mcp.upstream.local.listeners_at", lambda _: [ListeningSocket("0.0.0.0", None)])
        assert "fail: It listens on 0.0.0.0 with sign-in off" in doctor(DEEPTUTOR_BASE_URL=url)["deeptutor"]
    assert all(routes_by_tool().values())


@pytest.mark.exhaustive
def test_the_worker_is_tried_without_touching_its_home(examine, doctor, deeptutor, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    worker = {"DEEPTUTOR_PYTHON": deeptutor.python, "DEEPTUTOR_HOME": home}
    assert "has no data folder" in examine(**worker)["retrieval"]
    (home / "data").mkdir()
    before = files_under(home)
    assert examine(**worker)["retrieval"].startswith("ok")
    assert files_under(home) == before
    assert "No module named 'deeptutor'" in examine(**worker | {"DEEPTUTOR_PYTHON": sys.executable})["retrieval"]
    assert "No such file" in examine(**worker | {"DEEPTUTOR_PYTHON": home / "python"})["retrieval"]
    assert doctor.failures == ["retrieval"]


@pytest.mark.exhaustive
def test_a_worker_behind_ssh_that_does_not_get_in(examine, deeptutor, tmp_path):
    remote = {"DEEPTUTOR_REMOTE_CLI": deeptutor.python.with_name("deeptutor"), "DEEPTUTOR_REMOTE_HOME": deeptutor.home}
    with ssh_to_loopback(tmp_path / "ssh") as ssh:
        assert examine(**remote, **ssh)["retrieval"].startswith("ok")
        shutil.copy(tmp_path / "ssh/host.pub", tmp_path / "ssh/user.pub")
        assert "Permission denied" in examine(**remote, **ssh)["retrieval"]


@pytest.mark.parametrize("rights", [("--tools", "study", "--client-id", "poke-1"), ("--tools", "books")])
def test_a_narrow_or_tied_key_makes_its_read(examine, manage, service, rights):
    shared = {"DEEPTUTOR_MCP_STATE_DIR": service.state}
    key = manage("add", f"doctor-{rights[1]}", *rights, **shared)
    assert examine("--key-stdin", stdin=f"\ufeff{key}\r\n", **shared)["key"].startswith("ok: The key lists")


def test_setup_finds_the_interpreter_and_home_of_a_running_deeptutor(manage, owner, deeptutor, tmp_path):
    manage("setup", "--host", "tutor.example.org", "--proxy", "caddy", **owner)
    written = settings_with(tmp_path / ".env")
    assert (written.python, written.home, written.embedded) == (deeptutor.python, deeptutor.home, False)
    assert (written.base_url, written.password_file) == (deeptutor.url, owner["DEEPTUTOR_PASSWORD_FILE"])
    assert f"ReadWritePaths={deeptutor.home}/data\n" in (tmp_path / "deploy-local/deeptutor-mcp.service").read_text()


@pytest.mark.exhaustive
def test_a_deeptutor_that_lacks_a_private_hook(examine, deeptutor, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['deeptutor.services.memory'] = None")
    command = f"env PYTHONPATH={tmp_path} {deeptutor.python}"
    found = examine(DEEPTUTOR_PYTHON_COMMAND=command, DEEPTUTOR_REMOTE_HOME=deeptutor.home)
    assert found["retrieval"].startswith(
        "note: DeepTutor's search starts, but with this DeepTutor version queries may be noted"
    )


@pytest.mark.exhaustive
def test_the_embedded_setting_serves_http_stdio_and_the_doctor(doctor, state, deeptutor_python):
    (state / "deeptutor").mkdir(parents=True)
    python_in(state / "deeptutor").parents[1].symlink_to(deeptutor_python.parents[1])
    embedded = {"DEEPTUTOR_MCP_EMBEDDED": "true"}
    bare_uvicorn = run([sys.executable, "-m", "uvicorn", "remote_mcp:app", "--port", "0"], state, **embedded)
    assert "only `./manage_mcp.py serve` runs that DeepTutor" in bare_uvicorn.stderr
    with serving(state, **embedded) as service:
        found = doctor(**embedded, DEEPTUTOR_MCP_LOCAL_URL=service.url)
        assert (doctor.failures, found["retrieval"][:4], "embedded one" in found["deeptutor"]) == ([], "note", True)
        assert "embedding model" in found["retrieval"]
        env = environment(state, **embedded)
        with connected(StdioServerParameters(command=sys.executable, args=["-m", "deeptutor_mcp"], env=env)) as client:
            assert client.call("list_courses")["courses"] == []


def test_a_workspace_whose_folder_is_gone(doctor, owner, new_workspace, deeptutor, tmp_path):
    folder = deeptutor.home / "data/user/workspaces" / new_workspace()
    assert doctor(**owner)["workspaces"].startswith("ok")
    shutil.move(folder, tmp_path / "moved")
    found = doctor(**owner)["workspaces"]
    assert (found[:4], str(folder) in found) == ("fail", True)
