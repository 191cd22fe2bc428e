"""One worker process and the pipes to it."""

import asyncio
import contextlib
import json
import os
import signal
from typing import Any, Self

from deeptutor_mcp.upstream.helper.command import WorkerCommand

MARKER = b"deeptutor-mcp "
MAX_ANSWER_BYTES = 16 * 1024 * 1024


class WorkerGoneError(Exception):
    """The worker has ended or never started. The message is the last line that it printed."""


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._last_words = b""
        self._listening = asyncio.create_task(self._keep_last_words())

    @classmethod
    async def start(cls, command: WorkerCommand) -> Self:
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *command.argv,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=command.environment,
                limit=MAX_ANSWER_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            raise WorkerGoneError(error.strerror) from error
        return cls(process)

    async def exchange(self, line: bytes) -> dict[str, Any]:
        """Send one line, and return the worker's answer."""
        assert self._process.stdin
        assert self._process.stdout
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(line)
            await self._process.stdin.drain()
            # A login shell on the far side may print lines of its own.
            async for answer in self._process.stdout:
                if answer.startswith(MARKER):
                    return dict(json.loads(answer.removeprefix(MARKER)))
        await asyncio.wait([self._listening], timeout=1)
        raise WorkerGoneError(self._last_words.decode(errors="replace").strip().rpartition("\n")[2])

    async def stop(self) -> None:
        """Close the worker's pipe, and kill it if it stays. Only the pipe reaches a worker behind SSH or Docker."""
        assert self._process.stdin
        self._process.stdin.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), 1)
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 5)
        self._listening.cancel()

    async def _keep_last_words(self) -> None:
        """Keep the end of the worker's stderr. It is not logged, because it holds the learner's queries."""
        assert self._process.stderr
        while not self._process.stderr.at_eof():
            chunk = await self._process.stderr.read(65536)
            self._last_words = (self._last_words + chunk)[-500:]
