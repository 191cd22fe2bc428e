"""Runs an embedded DeepTutor and its web app on loopback, for as long as we run."""

import logging
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx
from filelock import FileLock, Timeout

from deeptutor_mcp.embedded.home import (
    RUNNING_LOCK,
    USERNAME,
    embedded_folder,
    environment_for,
    home_of,
    password_file,
    pointed_at,
    prepare_home,
)
from deeptutor_mcp.embedded.install import python_in
from deeptutor_mcp.embedded.moving import follow_move
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder, read_secret
from deeptutor_mcp.processes import NO_TELEMETRY, in_background, try_port
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.addresses import save_address

logger = logging.getLogger(__name__)

START_SECONDS = 300  # a Raspberry Pi compiles DeepTutor's modules on the first start
STOP_SECONDS = 15
RESTART_PAUSE_SECONDS = 5

APP_LOCK = "app.lock"
OLDEST_NODE = (20, 9)

_GET_NODE = (
    "On Raspberry Pi OS 13 or Debian 13, run `sudo apt install nodejs`. Version 12 has only Node 18: there, unpack the "
    "Linux archive from https://nodejs.org/en/download, and put the path of its bin/node in DEEPTUTOR_MCP_NODE."
)
# This script ends the app when its standard input closes, which happens even if we are killed outright.
_APP_START_SCRIPT = "process.stdin.on('end', () => process.exit()).resume(); require(process.argv[1])"


@dataclass
class ChildServer:
    """A server that runs as our child. It is restarted when it ends, and stops when its standard input closes."""

    # For messages.
    name: str
    command: Sequence[str | Path]
    variables: dict[str, str]
    # The child runs in the folder that holds its log.
    log: Path

    @contextmanager
    def running(self, ready_url: str) -> Iterator[None]:
        """Start the child, wait until `ready_url` answers, and keep the child running until the block ends."""
        self._launch()
        try:
            self._await_ready(ready_url)
            with in_background(self._supervise):
                yield
        finally:
            self._end_process()

    def _launch(self) -> None:
        if self.log.exists():
            self.log.replace(self.log.with_suffix(".previous.log"))
        # Opened for appending, so that the log can be emptied while the child runs.
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.log.parent,
                env=self.variables,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                # Ctrl-C must reach us alone, so that calls in flight finish before the child ends.
                start_new_session=True,
            )

    def _await_ready(self, url: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        with httpx.Client(trust_env=False, timeout=60) as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(url).is_success:
                        return
                time.sleep(0.2)
        raise SetupError(f"{self.name} did not start. Its log is {self.log}.")

    def _supervise(self, stopping: threading.Event) -> None:
        while not stopping.wait(1):
            if self.process.poll() is not None:
                logger.error("%s ended with status %s and is being restarted.", self.name, self.process.returncode)
                self._end_process()
                self._launch()
                stopping.wait(RESTART_PAUSE_SECONDS)

    def _end_process(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_SECONDS)
        # The child's process group holds whatever it started and left behind.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class EmbeddedDeepTutor:
    def __init__(self, python: Path, home: Path, wanted_port: int | None = None) -> None:
        self._wanted_port = wanted_port
        self.python = python
        self.home = home
        self.log = home / "server.log"
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            make_private_folder(self.home)
            try:
                stack.enter_context(FileLock(self.home / RUNNING_LOCK, timeout=0))
            except Timeout:
                raise SetupError(f"Another deeptutor-mcp is running the DeepTutor in {self.home}. Stop it.") from None
            follow_move(self.home / "data")
            port = prepare_home(self.home, self.python, self._wanted_port)
            self.url = f"http://127.0.0.1:{port}"
            launcher = Path(__file__).with_name("launcher.py")
            command = (self.python, "-P", launcher, "serve", "--host", "127.0.0.1", "--port", str(port))
            self._child = ChildServer("DeepTutor", command, environment_for(self.home), self.log)
            stack.enter_context(self._child.running(f"{self.url}/health/ready"))
            self._register_owner()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        return self._child.process

    def connected(self, settings: Settings) -> Settings:
        """Return the settings, pointed at this DeepTutor."""
        return pointed_at(settings, self.home).model_copy(update={"python": self.python})

    def _register_owner(self) -> None:
        """Make sure that the owner can sign in. In a new home, the first user to register becomes administrator."""
        account = {"username": USERNAME, "password": read_secret(password_file(self.home), "The embedded password")}
        with httpx.Client(base_url=self.url, trust_env=False, timeout=60) as client:
            can_sign_in = client.post("/api/auth/login", json=account).is_success
            if not (can_sign_in or client.post("/api/auth/register", json=account).is_success):
                raise SetupError(f"Put the password of DeepTutor's user {USERNAME} in {password_file(self.home)}.")


@contextmanager
def web_app(settings: Settings, port: int) -> Iterator[str]:
    """Run the web app until the block ends, and yield its address. `settings` point at the embedded DeepTutor."""
    home = home_of(settings)
    node = usable_node(settings)
    server = _server_script(settings)
    try:
        held = FileLock(home / APP_LOCK).acquire(timeout=0)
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
        child = ChildServer("DeepTutor's web app", (node, "-e", _APP_START_SCRIPT, server), variables, home / "app.log")
        with child.running(f"{url}/login"):
            save_address(settings.state_dir, "app", url)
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
    environment = python_in(embedded_folder(settings)).parents[1]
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
