"""Runs an embedded DeepTutor on loopback for as long as we run."""

import contextlib
import logging
import os
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Self

import httpx
from filelock import FileLock, Timeout

from deeptutor_mcp.embedded.home import RUNNING_LOCK, USERNAME, connected, environment_for, password_file, prepare_home
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder, read_secret
from deeptutor_mcp.settings import Settings

logger = logging.getLogger(__name__)

START_SECONDS = 300  # a Raspberry Pi compiles DeepTutor's modules on the first start
STOP_SECONDS = 15
RESTART_PAUSE_SECONDS = 5


class EmbeddedDeepTutor:
    def __init__(self, python: Path, home: Path) -> None:
        self.python = python
        self.home = home
        self.log = home / "server.log"
        self._stopping = threading.Event()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            make_private_folder(self.home)
            try:
                stack.enter_context(FileLock(self.home / RUNNING_LOCK, timeout=0))
            except Timeout:
                raise SetupError(f"Another deeptutor-mcp is running the DeepTutor in {self.home}. Stop it.") from None
            self._port = prepare_home(self.home, self.python)
            self.url = f"http://127.0.0.1:{self._port}"
            self._launch()
            stack.callback(self._end_process)
            with httpx.Client(base_url=self.url, trust_env=False, timeout=60) as client:
                self._await_ready(client)
                self._register_owner(client)
            supervisor = threading.Thread(target=self._supervise, daemon=True)
            supervisor.start()
            stack.callback(supervisor.join)
            stack.callback(self._stopping.set)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def connected(self, settings: Settings) -> Settings:
        return connected(settings, self.home, self._port).model_copy(update={"python": self.python})

    def _launch(self) -> None:
        launcher = Path(__file__).with_name("launcher.py")
        if self.log.exists():
            self.log.replace(self.log.with_suffix(".previous.log"))
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [self.python, "-P", launcher, "serve", "--host", "127.0.0.1", "--port", str(self._port)],
                cwd=self.home,
                env=environment_for(self.home),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                # Ctrl-C must reach us alone, so that calls in flight finish before DeepTutor goes.
                start_new_session=True,
            )

    def _await_ready(self, client: httpx.Client) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if client.get("/health/ready").is_success:
                    return
            time.sleep(0.2)
        raise SetupError(f"DeepTutor did not start. Its log is {self.log}.")

    def _register_owner(self, client: httpx.Client) -> None:
        account = {"username": USERNAME, "password": read_secret(password_file(self.home), "The embedded password")}
        if client.post("/api/auth/login", json=account).is_success:
            return
        if not client.post("/api/auth/register", json=account).is_success:
            raise SetupError(f"Put the password of DeepTutor's user {USERNAME} in {password_file(self.home)}.")

    def _supervise(self) -> None:
        while not self._stopping.wait(1):
            if self.process.poll() is not None:
                logger.error("DeepTutor ended with status %s and is being restarted.", self.process.returncode)
                self._end_process()
                self._launch()
                self._stopping.wait(RESTART_PAUSE_SECONDS)

    def _end_process(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_SECONDS)
        # Whatever it started and left behind is in its process group.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
