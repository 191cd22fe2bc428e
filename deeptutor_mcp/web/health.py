"""The two open routes for uptime monitors."""

import asyncio
import errno
import math
import os
import shutil
import tempfile
import time
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from deeptutor_mcp.publish.publisher import Publishers
from deeptutor_mcp.runtime import Runtime

# About what one study write needs, with its journal.
WRITE_BYTES = 128 * 1024
# How long a trial write's outcome is reused. Anyone may call this route, and writes wear out an SD card.
SECONDS_AFTER_SUCCESS = 300
SECONDS_AFTER_FAILURE = 10


async def liveness(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


class ReadinessProbe:
    """Says whether the state folder takes writes, the ledgers can be used and DeepTutor answers.

    One learner's damaged ledger counts as an outage, since a monitor is how the owner hears of it. The cause never
    names a path, an address or a learner.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._state_dir = runtime.settings.state_dir
        self._runtime = runtime
        self._one_at_a_time = asyncio.Lock()
        self._next_trial = -math.inf
        self._trial_error: int | None = None

    async def handle(self, _: Request) -> Response:
        cause = await self._cause_of_outage()
        headers = {"Cache-Control": "no-store"}
        if cause:
            return JSONResponse({"status": "unavailable", "cause": cause}, 503, headers)
        return JSONResponse({"status": "ok"}, 200, headers)

    async def _cause_of_outage(self) -> str | None:
        async with self._one_at_a_time:
            error = await asyncio.to_thread(self._write_error)
        if error:
            return f"Nothing can be saved in the state folder: {os.strerror(error)}."
        if self._runtime.part(Publishers).has_a_damaged_ledger():
            return "A learner's study record is damaged. The command `doctor` says whose."
        if not await self._runtime.presence.is_ready():
            return "DeepTutor does not answer."
        return None

    def _write_error(self) -> int | None:
        """Return the errno that a write would fail with, or None if it would succeed.

        A full or read-only disk shows at once, without writing. Only a trial write finds a quota or a failing disk.
        """
        if not os.access(self._state_dir, os.W_OK):
            # This trial cannot open its file, so it writes nothing and only finds the reason.
            return _error_of_trial_write(self._state_dir)
        if shutil.disk_usage(self._state_dir).free < WRITE_BYTES:
            return errno.ENOSPC
        if time.monotonic() >= self._next_trial:
            self._trial_error = _error_of_trial_write(self._state_dir)
            pause = SECONDS_AFTER_FAILURE if self._trial_error else SECONDS_AFTER_SUCCESS
            self._next_trial = time.monotonic() + pause
        return self._trial_error


def _error_of_trial_write(folder: Path) -> int | None:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            # Random, because a compressing file system stores zeros in no space.
            file.write(os.urandom(WRITE_BYTES))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return error.errno or errno.EIO
    return None
