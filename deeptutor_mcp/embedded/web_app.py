"""Runs DeepTutor's own web app, which its package holds, on loopback against an embedded DeepTutor."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from deeptutor_mcp.embedded.child import ChildServer
from deeptutor_mcp.embedded.home import try_port
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.addresses import note_address
from deeptutor_mcp.telemetry import NO_TELEMETRY

APP_LOCK = "app.lock"
OLDEST_NODE = (20, 9)

_GET_NODE = (
    "On Raspberry Pi OS 13 or Debian 13, run `sudo apt install nodejs`. Version 12 has only Node 18: there, unpack the "
    "Linux archive from https://nodejs.org/en/download, and put the path of its bin/node in DEEPTUTOR_MCP_NODE."
)
# The app ends when its standard input closes, which happens even if we are killed outright.
_START = "process.stdin.on('end', () => process.exit()).resume(); require(process.argv[1])"


@contextmanager
def web_app(settings: Settings, port: int) -> Iterator[str]:
    """Run the web app until the block ends, and yield its address. `settings` point at the embedded DeepTutor."""
    assert settings.home
    node = usable_node(settings)
    server = _server_script(settings)
    try:
        held = FileLock(settings.home / APP_LOCK).acquire(timeout=0)
    except Timeout:
        raise SetupError("DeepTutor's web app is running already.") from None
    with held:
        port = _require_free(port)
        url = f"http://127.0.0.1:{port}"
        # The app reads these as it starts. DeepTutor's own launcher is not used, because it would bind 0.0.0.0.
        variables = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TZ") if name in os.environ} | {
            "HOSTNAME": "127.0.0.1",
            "PORT": str(port),
            "DEEPTUTOR_API_BASE_URL": settings.base_url,
            "DEEPTUTOR_AUTH_ENABLED": "true",
            **NO_TELEMETRY,
        }
        child = ChildServer("DeepTutor's web app", (node, "-e", _START, server), variables, settings.home / "app.log")
        with child.running(f"{url}/login"):
            note_address(settings.state_dir, "app", url)
            yield url


def usable_node(settings: Settings) -> str:
    """Return the path of a Node that is new enough, or raise an error that says how to get one."""
    needs = "DeepTutor's web app needs Node {}.{} or later".format(*OLDEST_NODE)
    node = shutil.which(settings.node.absolute() if settings.node else "node")
    if node is None:
        raise SetupError(f"{needs}, and {settings.node or 'node'} was not found. {_GET_NODE}")
    try:
        printed = subprocess.run([node, "--version"], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        printed = ""
    version = re.match(r"v(\d+)\.(\d+)", printed)
    if not version:
        raise SetupError(f"{needs}, and {node} does not run. {_GET_NODE}")
    if (int(version[1]), int(version[2])) < OLDEST_NODE:
        raise SetupError(f"{needs}, and {node} is {version[0]}. {_GET_NODE}")
    return str(node)


def _server_script(settings: Settings) -> Path:
    assert settings.python
    environment = settings.python.parents[1]
    server = next(environment.glob("lib/python*/site-packages/deeptutor_web/server.js"), None)
    if server:
        return server
    raise SetupError(f"{environment} lacks the web app. Delete that folder and restart the service to install it anew.")


def _require_free(port: int) -> int:
    try:
        return try_port(port)
    except OSError as error:
        advice = "Choose another with `app --port`, or DEEPTUTOR_MCP_APP_PORT."
        raise SetupError(f"The web app cannot have port {port}: {os.strerror(error.errno or 0)}. {advice}") from None
