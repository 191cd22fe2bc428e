import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from tests.support.client import over_http, structured
from tests.support.deeptutor import unique
from tests.support.library import CHINESE, PHOTOSYNTHESIS, pdf_of
from tests.support.service import MANAGE, run, serving, wait_for
from tests.support.sshd import ssh_to_loopback

WARM_SECONDS = "deeptutor_mcp.search.knowledge_bases.WARM_SECONDS"


def passages(client, kb_name, query="chlorophyll light", **more):
    return client.call("search_vector_knowledge", kb_name=kb_name, query=query, **more)["passages"]


class RecordedPython:
    """DeepTutor's interpreter behind a script that notes each process id and command line."""

    def __init__(self, python, folder):
        self.path, self._record = folder / "python", folder / "started"
        self._record.touch()
        self.path.write_text(f'#!/bin/sh\necho $$ "$@" >> {self._record}\necho Welcome\nexec {python} "$@"\n')
        self.path.chmod(0o755)

    @property
    def lines(self):
        return self._record.read_text().splitlines()

    @property
    def pid(self):
        return int(self.lines[-1].split()[0])

    def has_ended(self):
        try:
            return ") Z " in Path(f"/proc/{self.pid}/stat").read_text()
        except OSError:
            return True


@pytest.fixture
def python(deeptutor, tmp_path):
    return RecordedPython(deeptutor.python, tmp_path)


@pytest.fixture
def local(python, deeptutor, owner):
    return owner | {"DEEPTUTOR_PYTHON": python.path, "DEEPTUTOR_HOME": deeptutor.home}


def test_whole_passages_from_markdown_pdf_and_chinese(mcp, science, deeptutor, request):
    def traces():
        return {file: file.read_text() for file in deeptutor.home.glob("data/**/memory/trace/kb/*")}

    before = traces()
    result = mcp.call("search_vector_knowledge", kb_name=science, query="chlorophyll light", top_k=2)
    first, second = result.pop("passages")
    assert result == {"kb_name": science, "query": "chlorophyll light", "provider": "llamaindex"}
    assert set(first) == {"file", "title", "page", "chunk_id", "score", "text", "rank"}
    assert (first["file"], first["text"], first["rank"], second["rank"]) == (
        "plants/photosynthesis.md",
        PHOTOSYNTHESIS,
        1,
        2,
    )
    assert passages(mcp, science, "线粒体 能量")[0]["text"] == CHINESE
    lava = passages(mcp, science, "magma volcano lava")[0]
    assert (lava["file"], "as lava" in lava["text"]) == ("volcanoes.pdf", True)
    # Older versions index a PDF without its pages.
    assert lava["page"] == (None if request.config.getoption("--deeptutor") == "1.6.11" else 2)
    assert str(deeptutor.home) not in json.dumps([first, lava])
    assert traces() == before


def test_a_base_named_like_one_of_deeptutors_routes(mcp, api):
    api.new_knowledge_base({"sleep.md": b"Sleep aids memory."}, name="health")
    wait_for(lambda: api.get("/api/knowledge-bases/admin:kb:health")["status"] == "ready")
    assert passages(mcp, "health", "sleep")[0]["text"] == "Sleep aids memory."


def test_a_deleted_files_passages_give_way_to_the_next(mcp, api):
    base = api.new_indexed_base({"old/a.md": b"Comets have tails.", "new/a.md": b"Planets have moons."})
    assert passages(mcp, base, "comets tails", top_k=1)[0]["file"] == "old/a.md"
    api.send("DELETE", f"/api/knowledge-bases/{base}/files/old/a.md")
    assert [(row["file"], row["rank"]) for row in passages(mcp, base, "comets tails", top_k=1)] == [("new/a.md", 1)]


@pytest.mark.slow
@pytest.mark.versioned
def test_bases_of_the_same_name_never_mix(mcp, api, science, service, enrol, manage, connection):
    workspace = api.new_workspace()
    api.new_indexed_base({"呼吸.txt": b"In the workspace."}, workspace, name=science)
    tied = manage(
        "add",
        unique("tied"),
        "--as-owner",
        "--workspace",
        workspace,
        DEEPTUTOR_MCP_STATE_DIR=service.state,
        **connection,
    )
    pupil = enrol(unique("pupil"), shared=True)
    with over_http(f"{service.url}/mcp", pupil) as client:
        assert client.error("search_vector_knowledge", kb_name=science, query="q")["code"] == "NOT_FOUND"
        assert client.error("search_vector_knowledge", kb_name=f"admin:kb:{science}", query="q")["code"] == "FORBIDDEN"
        enrol.api.new_indexed_base({"呼吸.txt": b"The pupil's own."}, name=science)
        assert [row["text"] for row in passages(client, science)] == ["The pupil's own."]
    with over_http(f"{service.url}/mcp", tied) as client:
        assert [row["text"] for row in passages(client, science)] == ["In the workspace."]
        assert (
            client.error("search_vector_knowledge", kb_name=f"account:kb:{science}", query="q")["code"] == "FORBIDDEN"
        )
    assert passages(mcp, science)[0]["text"] == PHOTOSYNTHESIS
    assert passages(mcp, f"workspace:{workspace}:kb:{science}")[0]["text"] == "In the workspace."


@pytest.mark.parametrize("preset", ["standard", pytest.param("learner", marks=pytest.mark.exhaustive)])
def test_a_granted_base_can_be_searched_without_its_config(api, science, service, enrol, preset):
    key = enrol(unique("pupil"), preset, shared=True)
    route = f"/api/multi-user/users/{enrol.user_id}/grants"
    grant = api.get(route)["grant"] | {"knowledge_bases": [{"resource_id": f"admin:kb:{science}", "name": science}]}
    api.send("PUT", route, json={"grant": grant})
    with over_http(f"{service.url}/mcp", key) as client:
        if enrol.api.status_of(f"/api/knowledge-bases/{science}") == 403:
            assert client.error("search_vector_knowledge", kb_name=science, query="q")["code"] == "FORBIDDEN"
        else:
            assert passages(client, science)[0]["text"] == PHOTOSYNTHESIS
    assert (enrol.api.status_of(f"/api/knowledge-bases/{science}/config") == 403) == (preset == "learner")


def test_what_cannot_be_retrieved_is_an_error_that_names_another_tool(in_memory, owner, mcp, api, science, model):
    indexing = api.new_knowledge_base({"a.md": b"[slow]"})
    errors = [mcp.error("search_vector_knowledge", kb_name=indexing, query="q")]
    for variables in (
        {},
        {"DEEPTUTOR_PYTHON_COMMAND": "no-such-program"},
        {"DEEPTUTOR_PYTHON_COMMAND": sys.executable},
    ):
        with in_memory(**owner, **variables) as client:
            errors.append(client.error("search_vector_knowledge", kb_name=science, query="q"))
    causes = ["no usable index", "Search by meaning is not set up", *["check DEEPTUTOR_PYTHON_COMMAND"] * 2]
    for error, cause in zip(errors, causes, strict=True):
        assert error["code"] == "RETRIEVAL_UNAVAILABLE"
        assert cause in error["message"]
        assert "Use search instead" in error["message"]


@pytest.mark.exhaustive
def test_the_workers_life(in_memory, local, python, science, model, monkeypatch):
    ask = {"kb_name": science, "query": "chlorophyll light"}
    with in_memory(**local) as client:
        assert python.lines == []
        with monkeypatch.context() as patch:
            patch.setattr("deeptutor_mcp.catalog.runner.WRAP_UP_SECONDS", 0.5)
            assert client.error("search_vector_knowledge", **ask)["code"] == "RETRIEVAL_STARTING"
        answers = [structured(reply) for reply in client.at_once([("search_vector_knowledge", ask)] * 5)]
        assert ({each["result"]["passages"][0]["text"] for each in answers}, len(python.lines)) == ({PHOTOSYNTHESIS}, 1)

        held = model.held_embeddings
        slow = client.portal.start_task_soon(
            client.client.call_tool, "search_vector_knowledge", ask | {"query": "[slow] light"}
        )
        wait_for(lambda: model.held_embeddings > held)
        os.kill(python.pid, signal.SIGKILL)
        model.released.set()
        assert (structured(slow.result())["result"]["passages"][0]["text"], len(python.lines)) == (PHOTOSYNTHESIS, 2)

        os.kill(python.pid, signal.SIGSTOP)
        monkeypatch.setattr(WARM_SECONDS, 1)
        assert (passages(client, science)[0]["text"], len(python.lines)) == (PHOTOSYNTHESIS, 3)

        monkeypatch.setattr(WARM_SECONDS, 60)
        monkeypatch.setattr("deeptutor_mcp.upstream.workers.supervisor.IDLE_SECONDS", 0.1)
        passages(client, science)
        wait_for(python.has_ended)


@pytest.mark.exhaustive
def test_over_ssh_and_never_orphaned(state, owner, python, science, deeptutor, tmp_path):
    (tmp_path / "deeptutor").touch(0o755)
    (tmp_path / "it's linked").symlink_to(tmp_path / "deeptutor")
    key = run([*MANAGE, "rotate"], state).stdout.strip()
    remote = {"DEEPTUTOR_REMOTE_CLI": tmp_path / "it's linked", "DEEPTUTOR_REMOTE_HOME": deeptutor.home}
    with ssh_to_loopback(tmp_path / "ssh") as ssh, serving(state, **owner, **remote, **ssh) as process:
        with over_http(f"{process.url}/mcp", key) as client:
            assert passages(client, science, "chlorophyll light '$(false)\"\n;")[0]["text"] == PHOTOSYNTHESIS
        assert python.lines == [f"{python.pid} -P -q -i"]
        process.popen.kill()
        wait_for(python.has_ended)


@pytest.mark.exhaustive
def test_any_prefix_will_do_and_a_missing_hook_degrades(in_memory, owner, science, deeptutor, tmp_path):
    # Stands in for a version that has renamed both private hooks.
    (tmp_path / "sitecustomize.py").write_text(
        "import importlib\n"
        "real = importlib.import_module\n"
        "hooks = ('deeptutor.services.memory', 'deeptutor.services.rag.pipelines.llamaindex.pipeline')\n"
        "importlib.import_module = lambda name, package=None: object() if name in hooks else real(name, package)\n"
    )
    prefix = shlex.join(["env", f"PYTHONPATH={tmp_path}", str(deeptutor.python)])
    with in_memory(**owner, DEEPTUTOR_PYTHON_COMMAND=prefix, DEEPTUTOR_HOME=deeptutor.home) as client:
        result = client.call("search_vector_knowledge", kb_name=science, query="chlorophyll light")
    for trace in deeptutor.home.glob("data/memory/trace/kb/*"):
        trace.unlink()
    assert result["passages"][0]["text"] == PHOTOSYNTHESIS[:200]
    assert "only the start of each passage" in result["notice"]
    assert "administrator's memory" in result["notice"]


@pytest.mark.parametrize(("filename", "encoding"), [("a.md", "utf-8"), ("a.txt", "gb18030"), ("a.csv", "utf-8-sig")])
def test_text_files_are_read_past_the_preview(mcp, api, deeptutor, science, filename, encoding):
    text = "光合作用发生在叶绿体中，需要阳光和水。Some text.\n" * 10_000 + "The needle."
    folder = deeptutor.home / "data/knowledge_bases" / science / "raw" / ".unindexed"
    folder.mkdir(exist_ok=True)
    (folder / filename).write_bytes(text.encode(encoding))
    file = {"kb_name": science, "filename": f".unindexed/{filename}"}
    (match,) = mcp.call("search_knowledge_file", **file, query="NEEDLE")["matches"]
    assert match["offset"] == text.index("needle") > 200_000
    read = mcp.call("read_knowledge_file", **file, offset=match["offset"])
    assert read == file | {"text": "needle.", "offset": match["offset"], "total_chars": len(text), "has_more": False}


@pytest.mark.exhaustive
def test_a_long_pdf_says_what_is_out_of_reach_and_its_passages_can_still_be_fetched(mcp, api, deeptutor):
    filler = ["Plain filler words fill this page. " * 200] * 32
    base = api.new_indexed_base({"long.pdf": pdf_of(deeptutor.python, *filler, "Quasars outshine galaxies. " * 300)})
    found = mcp.call("search_knowledge_file", kb_name=base, filename="long.pdf", query="quasars")
    assert (found["matches"], found["truncated"], found["source_chars"]) == ([], True, 200_000)
    assert "search_vector_knowledge" in mcp.call("read_knowledge_file", kb_name=base, filename="long.pdf")["notice"]
    hits = mcp.bare("search", query="quasars outshine galaxies")["results"]
    assert "Quasars outshine" in mcp.bare("fetch", id=hits[0]["id"])["text"]


@pytest.mark.slow
@pytest.mark.versioned
def test_the_knowledge_root_alone_finds_the_running_deeptutor(in_memory, owner, deeptutor, science, doctor):
    alone = owner | {"DEEPTUTOR_KB_ROOT": deeptutor.home / "data/knowledge_bases"}
    with in_memory(**alone) as client:
        assert "hlorophyll" in passages(client, science)[0]["text"]
    assert doctor(**alone)["retrieval"].startswith("ok")


def test_the_knowledge_root_alone_says_what_to_add(in_memory, owner, deeptutor, science, doctor, monkeypatch):
    # As for another user's process, or one in a container.
    monkeypatch.setattr("deeptutor_mcp.upstream.local.listeners_at", lambda _: [])
    alone = owner | {"DEEPTUTOR_KB_ROOT": deeptutor.home / "data/knowledge_bases"}
    with in_memory(**alone) as client:
        error = client.error("search_vector_knowledge", kb_name=science, query="light")
    assert all(name in error["message"] for name in ("DEEPTUTOR_PYTHON", "DEEPTUTOR_HOME"))
    assert f"DEEPTUTOR_HOME={deeptutor.home} in the env file" in doctor(**alone)["retrieval"]
