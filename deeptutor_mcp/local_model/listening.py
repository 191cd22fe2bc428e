"""Holds the local model's port, and starts its helper when somebody connects. Idle, it costs one sleeping thread."""

import logging
import os
import select
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.local_model.choice import HELPER, LocalModel
from deeptutor_mcp.telemetry import NO_TELEMETRY

logger = logging.getLogger(__name__)

IDLE_SECONDS = 300
LOOK_SECONDS = 1
# After a helper has died, so that one that cannot start is not started without end.
PAUSE_SECONDS = 5


@contextmanager
def listening(python: Path, chosen: Callable[[], LocalModel | None]) -> Iterator[None]:
    """`chosen` is asked every second, so a model that the owner sets is served with no restart."""
    stopping = threading.Event()
    thread = threading.Thread(target=_Listener(python, chosen, stopping).run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def is_served(model: LocalModel) -> bool:
    """It starts the helper, which loads nothing until it is given a text."""
    with suppress(httpx.HTTPError), httpx.Client(trust_env=False, timeout=20) as client:
        return client.get(f"{model.url}/models", headers={"Authorization": f"Bearer {model.key}"}).is_success
    return False


class _Listener:
    def __init__(self, python: Path, chosen: Callable[[], LocalModel | None], stopping: threading.Event) -> None:
        self._python, self._chosen, self._stopping = python, chosen, stopping

    def run(self) -> None:
        while not self._stopping.is_set():
            # Another process of ours may have the port for now.
            with suppress(OSError):
                if model := self._current():
                    with socket.create_server(("127.0.0.1", model.port)) as listener:
                        self._serve(model, listener)
                    continue
            self._stopping.wait(LOOK_SECONDS)

    def _current(self) -> LocalModel | None:
        with suppress(SetupError):
            return None if self._stopping.is_set() else self._chosen()
        return None

    def _is_still_wanted(self, model: LocalModel) -> bool:
        return (current := self._current()) is not None and (current.port, current.key) == (model.port, model.key)

    def _serve(self, model: LocalModel, listener: socket.socket) -> None:
        while self._is_still_wanted(model):
            if select.select([listener], [], [], LOOK_SECONDS)[0] and (status := self._run_helper(model, listener)):
                logger.error(
                    "The local model's helper ended with status %s. It starts again when it is needed.", status
                )
                self._stopping.wait(PAUSE_SECONDS)

    def _run_helper(self, model: LocalModel, listener: socket.socket) -> int:
        arguments = ("serve", str(model.folder), str(listener.fileno()), str(IDLE_SECONDS))
        command = [str(self._python), "-P", str(HELPER), *arguments]
        # Leaving this block closes the helper's input, and the helper then ends.
        with subprocess.Popen(
            command,
            env=os.environ | NO_TELEMETRY,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ) as helper:
            assert helper.stdin
            helper.stdin.write(f"{model.key}\n".encode())
            helper.stdin.flush()
            while helper.poll() is None and self._is_still_wanted(model):
                self._stopping.wait(LOOK_SECONDS)
        return helper.returncode
