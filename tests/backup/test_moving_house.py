"""A backup of the real DeepTutor, restored under another home."""

import shutil
import sys
import threading
from contextlib import closing

import pytest
from mcp import StdioServerParameters

from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from tests.support.client import connected, over_http
from tests.support.deeptutor import ENTRIES, PASSWORD, DeepTutorApi, owners_api, share_installation, sign_in_to
from tests.support.entries import notebook_of
from tests.support.ledger import delivered, rows, undelivered
from tests.support.library import PHOTOSYNTHESIS
from tests.support.oauth import OAuthApp, oauth_variables
from tests.support.service import environment, http_client, serving, status, wait_for

pytestmark = [pytest.mark.exhaustive, pytest.mark.uses_model]


def deeptutor_of(service, state):
    url = service.wait_for(r"DeepTutor runs at (http://[\d.:]+)")[1]
    return closing(DeepTutorApi(url, "owner", (state / "deeptutor/home/password").read_text().strip()))


def test_everything_works_under_another_users_home(manage, doctor, model, deeptutor_python, tmp_path, monkeypatch):
    old, new = (tmp_path / name for name in ("home/pi", "home/another user 我"))
    oauth = oauth_variables()
    port = str(oauth.pop("port"))
    settings = oauth | {"DEEPTUTOR_MCP_EMBEDDED": "true", "DEEPTUTOR_MCP_ALLOW_TURNS": "true"}

    def move_in(home):
        share_installation(home / "state", deeptutor_python)
        monkeypatch.chdir(home)
        return {"DEEPTUTOR_MCP_STATE_DIR": home / "state", "DEEPTUTOR_BASE_URL": ""}

    here = move_in(old)
    (old / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    key = manage("rotate", **here)
    with (
        serving(old / "state", "--port", port, TZ="Pacific/Auckland", **here) as service,
        http_client(service.url) as http,
    ):
        assert "time zone Pacific/Auckland" in service.output()
        found = doctor(**here)
        assert ("no embedding model" in found["models"], found["retrieval"][:4]) == (True, "note")
        manage("model", "--url", model.url, "--chat", "scripted", "--embedding", "scripted", **here)
        app = OAuthApp(http)
        tokens = app.connect(key)
        with deeptutor_of(service, old / "state") as api, over_http(f"{service.url}/mcp", key) as client:
            api.new_indexed_base({"plants.md": PHOTOSYNTHESIS}, name="science")
            tied = manage("add", "tied", "--workspace", api.new_workspace(), **here)
            manage(
                "account", "add", "pupil", "--username", api.new_user()[0], "--password-stdin", stdin=PASSWORD, **here
            )
            assert doctor(**here)["workspaces"].startswith("ok")
            client.write("finish_session", subject="生物", report="R", debrief="Plants next")
            assert client.call("search_vector_knowledge", kb_name="science", query="chlorophyll")["passages"]
        with over_http(f"{service.url}/mcp", tied) as client:
            client.write("create_notebook", name="In a workspace")
    variables = environment(old / "state", DEEPTUTOR_MCP_ENV_FILE=old / ".env", **here)
    with connected(
        StdioServerParameters(command=sys.executable, args=["-m", "deeptutor_mcp"], env=variables)
    ) as client:
        client.write("log_cards", subject="生物", cards=[{"front": "叶绿素", "back": "b"}])
        assert undelivered(old / "state") == ["waiting"]
        archive = manage("backup", tmp_path / "saved.tar.gz", **here)
        assert "Warning" not in manage.remarks
        assert "over stdio" in manage("restore", archive, fails=True, **here)

    here = move_in(new)
    shutil.rmtree(old)
    manage("restore", archive, **here)
    with serving(new / "state", "--port", port, **here) as service, http_client(service.url) as app.http:
        token = app.refresh(tokens).json()["access_token"]
        assert status(app.http, key) == 200
        with over_http(f"{service.url}/mcp", token) as client:
            assert client.call("start_session")["recent_debriefs"][0]["debrief"] == "Plants next"
            assert [card["front"] for card in client.call("get_due_cards")["cards"]] == ["叶绿素"]
            found = client.call("search_vector_knowledge", kb_name="science", query="chlorophyll")
            assert found["passages"][0]["file"] == "plants.md"
            turn = client.call(
                "send_message_to_deeptutor", capability="chat", message="Hi", direct_dt_conversation=True
            )
            assert turn["answer"].startswith("Scripted answer")
        with over_http(f"{service.url}/mcp", tied) as client:
            assert [each["name"] for each in client.call("list_notebooks")["notebooks"]] == ["In a workspace"]
        found = doctor(**here, DEEPTUTOR_MCP_LOCAL_URL=service.url)
        assert (doctor.failures, found["workspaces"][:2], found["models"][:2]) == ([], "ok", "ok")
    assert not old.exists()

    # A folder that was moved by hand is mended as it starts.
    moved = new.rename(tmp_path / "home/third")
    monkeypatch.chdir(moved)
    with (
        EmbeddedDeepTutor(deeptutor_python, moved / "state/deeptutor/home") as again,
        closing(owners_api(again)) as api,
    ):
        rows = api.get("/api/settings/workspace/registrations")["workspaces"]
    assert [row["status"] for row in rows] == ["ready"] * 3


def test_a_backup_amid_writes_holds_each_session_whole(
    manage, serve, key, in_memory, deeptutor_python, tmp_path, state, caplog
):
    home, copy, stop, finished = tmp_path / "tutor", tmp_path / "copy", threading.Event(), []

    def study(client):
        while not stop.wait(0.2):
            number = len(finished)
            mistake = {"question": f"Q{number}", "learner_answer": "a", "correct_answer": "b"}
            session = {"subject": "Busy", "session_id": f"s-{number}", "report": f"R{number}", "debrief": "D"}
            cards = [{"front": f"card {number}", "back": "b"}]
            finished.append(client.write("finish_session", **session, mistakes=[mistake], new_cards=cards))

    with EmbeddedDeepTutor(deeptutor_python, home) as tutor:
        own = sign_in_to(tutor) | {"DEEPTUTOR_HOME": home}
        with over_http(f"{serve(**own, DEEPTUTOR_MCP_RATE_LIMIT=0).base_url}/mcp", key) as client:
            learner = threading.Thread(target=study, args=(client,))
            learner.start()
            try:
                wait_for(lambda: len(finished) >= 3)
                archive = manage("backup", "saved.tar.gz", **own)
            finally:
                stop.set()
                learner.join()
        serve.stop()
        assert "DeepTutor is in use" in manage("restore", archive, fails=True, **own)
    there = {"DEEPTUTOR_HOME": copy, "DEEPTUTOR_PASSWORD_FILE": copy / "password", "DEEPTUTOR_USERNAME": "owner"}
    manage("restore", archive, **there)
    with EmbeddedDeepTutor(deeptutor_python, copy) as tutor, closing(owners_api(tutor)) as api:
        with in_memory(**sign_in_to(tutor)) as client:
            sessions = client.call("start_session")["sessions_finished"]
            delivered(state)
        assert sessions >= 3
        assert rows(state, "SELECT count(*) FROM items") == [(2 * sessions,)]
        assert api.get(ENTRIES)["total"] == 2 * sessions
        assert len(notebook_of(api)["records"]) == sessions
    assert "older than its copy" not in caplog.text
    assert "has lost study data" not in caplog.text
