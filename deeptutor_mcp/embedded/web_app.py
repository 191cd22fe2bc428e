"""Runs DeepTutor's own web app, which its package holds, on loopback against an embedded DeepTutor."""

import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from deeptutor_mcp.embedded.child import Child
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
    """Yields its address. `settings` point at the embedded DeepTutor."""
    assert settings.home
    node, server = usable_node(settings), _server_in(settings)
    lock = FileLock(settings.home / APP_LOCK)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        raise SetupError("DeepTutor's web app is running already.") from None
    with held:
        port = _free(port)
        url = f"http://127.0.0.1:{port}"
        # It reads these as it starts, so its files need no patching. DeepTutor's own launcher would bind 0.0.0.0.
        variables = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TZ") if name in os.environ} | {
            "HOSTNAME": "127.0.0.1",
            "PORT": str(port),
            "DEEPTUTOR_API_BASE_URL": settings.base_url,
            "DEEPTUTOR_AUTH_ENABLED": "true",
            **NO_TELEMETRY,
        }
        child = Child("DeepTutor's web app", (node, "-e", _START, server), variables, settings.home / "app.log")
        with child.running(f"{url}/login"):
            note_address(settings.state_dir, "app", url)
            yield url


def usable_node(settings: Settings) -> str:
    needs = "DeepTutor's web app needs Node {}.{} or later".format(*OLDEST_NODE)
    node = shutil.which(settings.node.absolute() if settings.node else "node")
    if node is None:
        raise SetupError(f"{needs}, and {settings.node or 'node'} was not found. {_GET_NODE}")
    try:
        printed = subprocess.run([node, "--version"], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        printed = ""
    version = re.match(r"v(\d+)\.(\d+)", printed)
    if not version or (int(version[1]), int(version[2])) < OLDEST_NODE:
        raise SetupError(f"{needs}, and {node} {f'is {version[0]}' if version else 'does not run'}. {_GET_NODE}")
    return str(node)


def _server_in(settings: Settings) -> Path:
    assert settings.python
    environment = settings.python.parents[1]
    if server := next(environment.glob("lib/python*/site-packages/deeptutor_web/server.js"), None):
        return server
    raise SetupError(f"{environment} lacks the web app. Delete that folder and restart the service to install it anew.")


def _free(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        advice = "Choose another with `app --port`, or DEEPTUTOR_MCP_APP_PORT."
        raise SetupError(f"The web app cannot have port {port}: {os.strerror(error.errno or 0)}. {advice}") from None
