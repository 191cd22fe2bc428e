"""A real embedding model on this machine, under a service with an embedded DeepTutor of its own."""

import os
import re
import shutil
import signal
from contextlib import closing, suppress
from types import SimpleNamespace

import platformdirs
import psutil
import pytest
from filelock import FileLock
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.local_model.choice import DEFAULT_MODEL, DEFAULT_REVISION, chosen_model, fetched_model, save_choice
from deeptutor_mcp.local_model.listening import is_served, listening
from tests.support.client import over_http
from tests.support.deeptutor import owners_api
from tests.support.service import in_thread, serving, wait_for

pytestmark = pytest.mark.exhaustive

SMALL_MODEL = "Xenova/all-MiniLM-L6-v2"
NOTES = {
    "Plants": "Chlorophyll absorbs light, and the leaf uses it to build sugar from carbon dioxide.",
    "Money": "When the central bank raises interest rates, borrowing falls and inflation slows.",
    "Rocks": "Magma that cools slowly underground forms granite with large crystals.",
}


@pytest.fixture(scope="session")
def model_folder(deeptutor_python):
    cache = platformdirs.user_cache_path("deeptutor-mcp-tests", ensure_exists=True)
    with FileLock(cache / "model.lock"):
        return fetched_model(cache, deeptutor_python, SMALL_MODEL).folder


def children_of(process, named):
    found = []
    for child in psutil.Process(process).children():
        # One that has just ended has no command line.
        with suppress(psutil.NoSuchProcess):
            found += [child] if named in " ".join(child.cmdline()) else []
    return found


def is_being_indexed(api):
    return api.get("/api/knowledge-bases/Mixed (from chats)/indexing-run")["run"]["state"] == "running"


def model_of_the_base(api):
    return api.get("/api/knowledge-bases")[0]["metadata"].get("embedding_model")


def test_from_an_upload_to_a_passage_found_by_other_words(
    state, manage, doctor, model_folder, deeptutor_python, tmp_path
):
    (state / "deeptutor").mkdir(parents=True, mode=0o700)
    (state / "deeptutor" / deeptutor_python.parents[1].name).symlink_to(deeptutor_python.parents[1])
    key = manage("rotate")

    def states():
        return chat.call("start_session")["documents_by_search_state"]

    def best(question):
        return chat.bare("search", query=question)["results"][0]["title"]

    # The waits below poll far faster than a client may call.
    with (
        serving(state, "--embedded", DEEPTUTOR_MCP_RATE_LIMIT=0) as service,
        over_http(f"{service.url}/mcp", key) as chat,
    ):
        added = [chat.write("add_material", subject="Mixed", title=title, text=text) for title, text in NOTES.items()]
        assert [each["search_by_meaning"] for each in added] == ["no_model"] * 3
        assert chat.bare("search", query="how do trees make food")["results"] == []
        manage("model", "--local", "--embedding", str(model_folder))
        wait_for(lambda: states() == {"ready": 3}, 180)
        assert [best(each) for each in ("how do trees make food", "why do prices stop going up")] == ["Plants", "Money"]
        assert doctor()["local model"].startswith("ok")
        # Another model, and a DeepTutor that is killed while it indexes for it.
        other = shutil.copytree(model_folder, tmp_path / "other", copy_function=os.symlink)
        url = re.search("DeepTutor runs at ([^,]+)", service.output())[1]
        with closing(owners_api(SimpleNamespace(url=url, home=state / "deeptutor/home"))) as api:
            manage("model", "--local", "--embedding", other)
            wait_for(lambda: is_being_indexed(api) or model_of_the_base(api) == "other")
            children_of(service.popen.pid, "launcher")[0].send_signal(signal.SIGKILL)
            wait_for(lambda: chat.reply("list_courses").is_error, 30)
            wait_for(lambda: not chat.reply("list_courses").is_error, 120)
            wait_for(lambda: states() == {"ready": 3}, 180)
            assert model_of_the_base(api) == "other"
        assert best("stone from a volcano") == "Rocks"


def test_the_helper_starts_on_use_and_stops_when_idle(state, model_folder, deeptutor_python, monkeypatch):
    monkeypatch.setattr("deeptutor_mcp.local_model.listening.IDLE_SECONDS", 2)
    model = fetched_model(state, deeptutor_python, str(model_folder))
    with listening(deeptutor_python, lambda: chosen_model(state)):
        save_choice(state, model)
        assert children_of(os.getpid(), "local_model") == []
        for _ in range(2):
            wait_for(lambda: is_served(model))
            assert not is_served(model.model_copy(update={"key": "another"}))
            wait_for(lambda: not children_of(os.getpid(), "local_model"))


def test_the_pinned_commit_is_fetched_with_its_external_weights(state, deeptutor_python, monkeypatch, tmp_path):
    files = {
        "tokenizer.json": b"{}",
        # This is how ONNX names the file that holds a tensor.
        "onnx/model.onnx": b"\n\x08location\x12\x0fmodel.onnx_data\n\x08location\x12\x05bias7",
        **dict.fromkeys(("onnx/model.onnx_data", "onnx/bias7", "onnx/model_q4.onnx", "onnx/model_q4.onnx_data"), b"w"),
    }

    def describe(_):
        listed = [{"rfilename": name} for name in files]
        return JSONResponse({"id": DEFAULT_MODEL, "sha": DEFAULT_REVISION, "siblings": listed})

    def send(request):
        content = files[request.path_params["file"]]
        return Response(content, headers={"X-Repo-Commit": DEFAULT_REVISION, "ETag": f'"{len(content)}"'})

    # This hub has only the pinned commit.
    routes = [
        Route(f"/api/models/{DEFAULT_MODEL}/revision/{DEFAULT_REVISION}", describe),
        Route(f"/{DEFAULT_MODEL}/resolve/{DEFAULT_REVISION}/{{file:path}}", send),
    ]
    with in_thread(Starlette(routes=routes)) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        folder = fetched_model(state, deeptutor_python, DEFAULT_MODEL).folder
    assert sorted(each.name for each in (folder / "onnx").iterdir()) == ["bias7", "model.onnx", "model.onnx_data"]


def test_with_no_network_or_a_wrong_folder_the_cause_is_named(state, deeptutor_python, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(SetupError, match=r"could not be downloaded.*offline.*Search goes on by words"):
        fetched_model(state, deeptutor_python, SMALL_MODEL)
    with pytest.raises(SetupError, match=r"must hold tokenizer\.json"):
        fetched_model(state, deeptutor_python, str(tmp_path))
