"""A server that runs as our child. It is restarted when it ends, and stops when its standard input closes."""

import contextlib
import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import httpx

from deeptutor_mcp.errors import SetupError

logger = logging.getLogger(__name__)

START_SECONDS = 300  # a Raspberry Pi compiles DeepTutor's modules on the first start
STOP_SECONDS = 15
RESTART_PAUSE_SECONDS = 5


class ChildServer:
    def __init__(self, name: str, command: Sequence[str | Path], variables: dict[str, str], log: Path) -> None:
        """`name` is for messages. The child runs in the folder that holds `log`."""
        self._name = name
        self._command = command
        self._variables = variables
        self._log = log
        self._stopping = threading.Event()

    @contextlib.contextmanager
    def running(self, ready_url: str) -> Iterator[None]:
        """Start the child, wait until `ready_url` answers, and keep the child running until the block ends."""
        self._launch()
        with contextlib.ExitStack() as stack:
            stack.callback(self._end_process)
            self._await_ready(ready_url)
            supervisor = threading.Thread(target=self._supervise, daemon=True)
            supervisor.start()
            stack.callback(supervisor.join)
            stack.callback(self._stopping.set)
            yield

    def _launch(self) -> None:
        if self._log.exists():
            self._log.replace(self._log.with_suffix(".previous.log"))
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=self._log.parent,
                env=self._variables,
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
                with contextlib.suppress(httpx.TransportError):
                    if client.get(url).is_success:
                        return
                time.sleep(0.2)
        raise SetupError(f"{self._name} did not start. Its log is {self._log}.")

    def _supervise(self) -> None:
        while not self._stopping.wait(1):
            if self.process.poll() is not None:
                logger.error("%s ended with status %s and is being restarted.", self._name, self.process.returncode)
                self._end_process()
                self._launch()
                self._stopping.wait(RESTART_PAUSE_SECONDS)

    def _end_process(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_SECONDS)
        # The child's process group holds whatever it started and left behind.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
