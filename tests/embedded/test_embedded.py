"""--demo and --embedded, from the command line to a stopped DeepTutor."""

import asyncio
import os
import signal

import pytest

from deeptutor_mcp.embedded.home import prepare_home
from deeptutor_mcp.embedded.instance import EmbeddedDeepTutor
from deeptutor_mcp.embedded.sample_data import ensure_sample_data
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from tests.support.checks import answered, choice, take
from tests.support.client import over_http
from tests.support.deeptutor import ENTRIES, PATHS, share_installation
from tests.support.service import MANAGE, http_client, is_listening, run, serving, status, wait_for


def deeptutor_port(process):
    return int(process.wait_for(r"DeepTutor runs at http://127.0.0.1:(\d+)")[1])


@pytest.mark.exhaustive
def test_the_demo_persists_stays_apart_and_stops_with_the_service(state, deeptutor_python):
    share_installation(state, deeptutor_python)

    with serving(state, "--demo", "--first-key", AUTH_ENABLED="false") as first:
        key = first.wait_for(r"dtmcp_\w+")[0]
        with over_http(f"{first.url}/mcp", key) as client:
            assert len(client.call("learning_overview")["courses"][0]["resources"]) == 3
            assert client.call("list_question_entries", mistakes_only=True)["total"] == 9
            assert client.call("list_reading_materials")[0]["title"] == "Rates of change"
            assert client.call("list_books")["books"][0]["id"] == "sample_calculus"
            briefing = client.call("start_session")
            assert (briefing["sessions_finished"], "Invented" in briefing["recent_debriefs"][0]["debrief"]) == (8, True)
            assert briefing["minutes_today"] == 60
            assert briefing["in_deeptutor"]["paths"][0]["knowledge_point_name"] == "Chain rule"
            reply = take(client, [choice(n, "Limits by factoring") for n in (1, 2, 3)], answered("2", "3", "4"))
            assert reply["results"][-1]["after"]["assessed_mastered"]
            client.write("create_notebook", name="Mine")
            found = client.bare("search", query="chain rule")
            assert ({row["id"].partition(":")[0] for row in found["results"]}, found["incomplete"]) == (
                {"path", "reading", "book", "note"},
                [],
            )
            assert "L2/chat: failed" in client.error("update_deeptutor_memory", confirm=True)["message"]
        # Commands find the DeepTutor that is running, with no setting.
        assert "General workspace" in run([*MANAGE, "add", "tied", "--workspace", "unknown"], state).stderr
        with http_client(first.url) as http:
            assert "Calculus (sample)" in http.get(first.wait_for(r"/progress/\w+")[0]).text
        assert first.stop() == 0
        assert not is_listening(deeptutor_port(first))

    with serving(state, "--demo", "--first-key") as second:
        with over_http(f"{second.url}/mcp", key) as client:
            names = [notebook["name"] for notebook in client.call("list_notebooks")["notebooks"]]
        assert sorted(names) == ["Calculus (sample)", "Calculus notes (sample)", "Mine"]
        assert "dtmcp_" not in second.output().replace("/dtmcp_page_", "")
        second.popen.kill()
        wait_for(lambda: not is_listening(deeptutor_port(second)))

    prepare_home(state / "deeptutor/home", deeptutor_python)
    with serving(state, "--embedded", "--first-key", TZ="Europe/Berlin") as third, http_client(third.url) as http:
        assert "time zone Europe/Berlin" in third.output()
        assert (status(http, key), http.get(second.wait_for(r"/progress/\w+")[0]).status_code) == (401, 404)
        with over_http(f"{third.url}/mcp", third.wait_for(r"dtmcp_\w+")[0]) as client:
            assert client.call("list_notebooks")["notebooks"] == []


def test_a_home_runs_only_once(deeptutor):
    with pytest.raises(SetupError, match="Another deeptutor-mcp"), EmbeddedDeepTutor(deeptutor.python, deeptutor.home):
        pass


@pytest.mark.exhaustive
def test_sample_data_that_was_cut_off_is_completed_without_doubles(api, deeptutor):
    def sizes():
        notebooks = api.get("/api/notebooks")["notebooks"]
        pages = api.get("/api/books/sample_calculus")["pages"]
        return (
            len(api.get("/api/courses")["courses"]),
            len(api.get(f"{PATHS}/topics")["topics"]),
            api.get(ENTRIES)["total"],
            sorted(notebook["record_count"] for notebook in notebooks),
            [len(page["blocks"]) for page in pages],
        )

    before = sizes()
    (deeptutor.home / "sample-data-added").unlink()
    asyncio.run(ensure_sample_data(deeptutor.connected(Settings()), deeptutor.home))
    assert sizes() == before


@pytest.mark.exhaustive
def test_a_crashed_deeptutor_comes_back_and_the_service_recovers(mcp, deeptutor):
    courses = mcp.call("list_courses")
    os.kill(deeptutor.process.pid, signal.SIGKILL)
    assert mcp.error("list_courses")["code"] == "DEEPTUTOR_UNREACHABLE"
    wait_for(lambda: is_listening(int(deeptutor.url.rpartition(":")[2])), 180)
    assert mcp.call("list_courses") == courses
