"""The demo's credentials and the owner's open only their own side."""

import json

import pytest

from deeptutor_mcp.embedded.home import for_the_demo
from deeptutor_mcp.web.app import create_app
from tests.support.deeptutor import as_if_running
from tests.support.service import http_client, in_thread, status

PLAIN_KEY = "a-plain-key-of-the-adapter-0123456789"


def names(manage, *options):
    return [row["name"] for row in json.loads(manage(*options, "list", "--json"))]


def test_neither_key_opens_the_other_side(manage, serve, make_settings, tmp_path):
    (tmp_path / "key").write_text(PLAIN_KEY)
    settings = {"DEEPTUTOR_MCP_API_KEY_FILE": tmp_path / "key"}
    keys = [PLAIN_KEY, manage("add", "phone", **settings), manage("--demo", "rotate", **settings)]
    assert [status(serve(**settings), key) for key in keys] == [200, 200, 401]
    with in_thread(create_app(for_the_demo(make_settings(**settings)))) as url, http_client(url) as demo:
        assert [status(demo, key) for key in keys] == [401, 401, 200]


def test_commands_follow_a_running_demo_only_while_there_is_no_real_key(manage, state):
    with as_if_running(state / "deeptutor/demo"):
        manage("add", "for-the-demo")
        assert "for the demo alone" in manage.remarks
    manage("add", "real")
    with as_if_running(state / "deeptutor/demo"):
        assert (names(manage), names(manage, "--demo")) == (["real"], ["for-the-demo"])


@pytest.mark.parametrize("command", ["serve", "setup", "backup"])
def test_commands_that_have_no_demo_side(manage, command):
    assert "--demo cannot stand before" in manage("--demo", command, fails=True)
