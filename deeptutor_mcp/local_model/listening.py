"""Listens on the local embedding model's port, and starts the model's server, helper.py, when somebody connects."""

import logging
import os
import select
import socket
import subprocess
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.local_model.choice import HELPER, LocalModel
from deeptutor_mcp.processes import NO_TELEMETRY, in_background

logger = logging.getLogger(__name__)

IDLE_SECONDS = 300
LOOK_SECONDS = 1
# The pause after a helper has died, so that a broken one is not restarted in a tight loop.
PAUSE_SECONDS = 5


def listening(python: Path, chosen: Callable[[], LocalModel | None]) -> AbstractContextManager[None]:
    """Serve the model that `chosen` returns. `chosen` is called every second, so a new model needs no restart."""
    return in_background(lambda stopping: _Listener(python, chosen, stopping).run())


def is_served(model: LocalModel) -> bool:
    """Return whether our helper answers on the model's port. Asking starts the helper, but loads no model."""
    with suppress(httpx.HTTPError), httpx.Client(trust_env=False, timeout=20) as client:
        return client.get(f"{model.url}/models", headers={"Authorization": f"Bearer {model.key}"}).is_success
    return False


@dataclass
class _Listener:
    python: Path
    chosen: Callable[[], LocalModel | None]
    stopping: threading.Event

    def run(self) -> None:
        while not self.stopping.is_set():
            model = self._wanted_model()
            if model:
                # Another process of ours may have the port for now.
                with suppress(OSError), socket.create_server(("127.0.0.1", model.port)) as listener:
                    self._serve(model, listener)
                    continue
            self.stopping.wait(LOOK_SECONDS)

    def _wanted_model(self) -> LocalModel | None:
        if self.stopping.is_set():
            return None
        with suppress(SetupError):
            return self.chosen()
        return None

    def _is_still_wanted(self, model: LocalModel) -> bool:
        wanted = self._wanted_model()
        return wanted is not None and wanted.port == model.port and wanted.key == model.key

    def _serve(self, model: LocalModel, listener: socket.socket) -> None:
        """Start the helper whenever a connection is waiting."""
        while self._is_still_wanted(model):
            has_connection = select.select([listener], [], [], LOOK_SECONDS)[0]
            if has_connection:
                self._run_helper(model, listener)

    def _run_helper(self, model: LocalModel, listener: socket.socket) -> None:
        """Run the helper until it ends by itself or the model is no longer wanted."""
        arguments = ("serve", str(model.folder), str(listener.fileno()), str(IDLE_SECONDS))
        command = [str(self.python), "-P", str(HELPER), *arguments]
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
                self.stopping.wait(LOOK_SECONDS)
        if helper.returncode:
            logger.error("The local model's helper ended with status %s. It starts again on use.", helper.returncode)
            self.stopping.wait(PAUSE_SECONDS)
