"""DeepTutor's own web app, in Chromium."""

import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from deeptutor_mcp.embedded.install import DEEPTUTOR_VERSION
from deeptutor_mcp.upstream.local import listeners_at
from tests.support.client import over_http
from tests.support.deeptutor import as_if_running, share_installation
from tests.support.programs import program
from tests.support.service import MANAGE, http_client, is_listening, serving, started, wait_for

ADDRESS = r"web app: (http://[\d.:]+)"


@pytest.mark.exhaustive
def test_sign_in_and_see_a_card_that_a_chat_saved(state, deeptutor_python, browser, manage, key):
    program("node")
    share_installation(state, deeptutor_python)
    with serving(state, "--embedded") as service, over_http(f"{service.url}/mcp", key) as client:
        client.write("log_cards", subject="Biology", cards=[{"front": "What does 叶绿素 absorb?", "back": "Light"}])
        with started([*MANAGE, "app", "--port", "0"], state) as app:
            url = app.wait_for(ADDRESS)[1]
            port = urlsplit(url).port
            assert f"ssh -L {port}:127.0.0.1:{port} " in app.output()
            assert [each.address for each in listeners_at(url)] == ["127.0.0.1"]
            password = Path(re.search(r"cat (\S+)", app.output())[1]).read_text().strip()
            assert password not in app.output()
            assert url in manage("app")
            (link,) = (
                row["url"] for row in client.bare("search", query="absorb")["results"] if "question" in row["id"]
            )
            assert link.startswith(f"{url}/")

            page = browser.new_page(locale="en-US")
            page.route(lambda address: not address.startswith(url), lambda route: route.abort())
            page.goto(link)
            page.wait_for_url(f"{url}/login*")
            page.wait_for_load_state("networkidle")
            page.locator("input:not([type=password])").first.fill("owner")
            page.locator("input[type=password]").fill(password)
            page.keyboard.press("Enter")
            page.wait_for_url(lambda address: "/login" not in address)
            page.goto(link)
            page.get_by_text("What does 叶绿素 absorb?").first.wait_for()
            app.popen.kill()
            wait_for(lambda: not is_listening(port))

    with serving(state, "--demo", DEEPTUTOR_MCP_APP="true", DEEPTUTOR_MCP_APP_PORT=port) as service:
        service.wait_for("MCP URL")
        assert service.wait_for(ADDRESS)[1] == url
        with http_client(url) as http:
            assert http.get("/api/auth/status").json()["enabled"]
        assert service.stop() == 0
        assert not is_listening(port)


def test_it_says_what_is_missing(manage, state, tmp_path):
    assert "DeepTutor of your own" in manage("app", fails=True)
    assert "is not running" in manage("app", fails=True, DEEPTUTOR_BASE_URL="")
    node, server = (
        tmp_path / "node",
        state / f"deeptutor/env-{DEEPTUTOR_VERSION}/lib/python3/site-packages/deeptutor_web",
    )
    with as_if_running(state / "deeptutor/home"), socket.create_server(("127.0.0.1", 0)) as taken:
        assert "apt install nodejs" in manage("app", fails=True, PATH=tmp_path)
        node.touch(0o755)
        node.write_text("#!/bin/sh\necho v18.19.0")
        assert "needs Node 20.9 or later" in manage("app", fails=True, PATH=tmp_path)
        node.write_text("#!/bin/sh\necho v20.10.0")
        assert "lacks the web app" in manage("app", fails=True, DEEPTUTOR_MCP_NODE=node)
        server.mkdir(parents=True)
        (server / "server.js").touch()
        assert "app --port" in manage("app", "--port", taken.getsockname()[1], fails=True, DEEPTUTOR_MCP_NODE=node)
        assert "did not start" in manage("app", "--port", 0, fails=True, DEEPTUTOR_MCP_NODE=node)
