"""Keeps one worker, a child process under DeepTutor's interpreter.

The worker is started on first use, replaced after a crash or a hang, and stopped when idle.
"""

import asyncio
import contextlib
import json
import logging
import os
import signal
from collections.abc import Hashable
from typing import Any, Self

from deeptutor_mcp.concurrency import cancel_all, mark_as_read
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.workers.command import WorkerCommand, WorkerKind, found_command

logger = logging.getLogger(__name__)

ANSWER_PREFIX = b"deeptutor-mcp "
MAX_ANSWER_BYTES = 16 * 1024 * 1024
IDLE_SECONDS = 600  # a worker holds 40 to 240 MB
COLD_SECONDS = 240  # to start, or to load a base's index, on a Raspberry Pi
# The grader may call DeepTutor's model twice, and may wait 30 s for its database.
ANSWER_SECONDS = 180


class NoWorkerError(Exception):
    """No worker could answer. The message says why, for a model to pass on."""


class WorkerGoneError(Exception):
    """The worker has ended, hangs or never started. The message may be the last line that it printed."""


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        # What the worker said at its start.
        self.report: dict[str, Any] = {}
        # The last two indexes that were searched, which DeepTutor keeps loaded.
        self.loaded_indexes: list[Hashable] = []
        self._stderr_tail = b""
        self._reading_stderr = asyncio.create_task(self._keep_stderr_tail())

    @classmethod
    async def start(cls, command: WorkerCommand, job: WorkerKind, *, trial: bool = False) -> Self:
        """Start a worker, and wait until it is ready. A `trial` leaves DeepTutor's home untouched."""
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
        worker = cls(process)
        program = command.program(IDLE_SECONDS + COLD_SECONDS, trial=trial, job=job)
        try:
            worker.report = await worker.exchange(program, COLD_SECONDS)
            if "problem" in worker.report:
                raise WorkerGoneError(worker.report["detail"])
        except BaseException:
            await worker.stop()
            raise
        return worker

    async def exchange(self, line: bytes, seconds: float) -> dict[str, Any]:
        """Send one line, and return the worker's answer."""
        assert self._process.stdin
        assert self._process.stdout
        try:
            async with asyncio.timeout(seconds):
                self._process.stdin.write(line)
                await self._process.stdin.drain()
                # A login shell on the far side may print lines of its own.
                async for answer in self._process.stdout:
                    if answer.startswith(ANSWER_PREFIX):
                        return dict(json.loads(answer.removeprefix(ANSWER_PREFIX)))
        except TimeoutError:
            raise WorkerGoneError("it gave no answer") from None
        except (OSError, ValueError):
            pass
        await asyncio.wait([self._reading_stderr], timeout=1)
        raise WorkerGoneError(self._stderr_tail.decode(errors="replace").strip().rpartition("\n")[2])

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
        self._reading_stderr.cancel()

    async def _keep_stderr_tail(self) -> None:
        """Keep the end of the worker's stderr. It is not logged, because it holds the learner's queries."""
        assert self._process.stderr
        while not self._process.stderr.at_eof():
            chunk = await self._process.stderr.read(65536)
            self._stderr_tail = (self._stderr_tail + chunk)[-500:]


async def try_starting(command: WorkerCommand, job: WorkerKind) -> dict[str, Any]:
    """Start a worker and stop it again. Return what it reported, or a `problem` with its `detail`."""
    try:
        worker = await WorkerProcess.start(command, job, trial=True)
    except WorkerGoneError as error:
        return {"problem": "failed", "detail": str(error) or "it gave no answer"}
    await worker.stop()
    return worker.report


class Supervisor:
    def __init__(self, settings: Settings, job: WorkerKind) -> None:
        self._settings = settings
        self._job = job
        self._worker: WorkerProcess | None = None
        self._one_at_a_time = asyncio.Lock()
        self._answering: asyncio.Task[dict[str, Any]] | None = None
        self._idling: asyncio.Task[None] | None = None
        # What the latest worker said at its start.
        self.report: dict[str, Any] = {}

    async def ask(
        self, request: dict[str, Any], seconds: float = ANSWER_SECONDS, index: Hashable = None
    ) -> dict[str, Any]:
        """The worker's answer. If the caller gives up, the work goes on, so that a second try is faster.

        The worker counts as hung after `seconds`, or after COLD_SECONDS if it has to load `index` first.
        """
        await self._one_at_a_time.acquire()
        self._answering = asyncio.create_task(self._answer(request, seconds, index))
        self._answering.add_done_callback(self._finished)
        return await asyncio.shield(self._answering)

    async def close(self) -> None:
        # The end of an answer starts a new idle timer, so the timer is cancelled second.
        await cancel_all(self._answering)
        await cancel_all(self._idling)
        await self._stop()

    async def _answer(self, request: dict[str, Any], seconds: float, index: Hashable) -> dict[str, Any]:
        """Ask the worker, and ask a new one if the first crashes or hangs."""
        for _ in range(2):
            worker = self._worker or await self._start()
            is_warm = index is None or index in worker.loaded_indexes
            limit = seconds if is_warm else COLD_SECONDS
            try:
                answer = await worker.exchange(json.dumps(request).encode() + b"\n", limit)
            except WorkerGoneError:
                logger.warning("The %s worker ended or hung.", self._job)
                await self._stop()
            else:
                others = [each for each in worker.loaded_indexes if each != index]
                worker.loaded_indexes = [*others[-1:], index]
                return answer
        raise NoWorkerError(f"The {self._job} worker crashed or hung twice on this; it may be short of memory.")

    async def _start(self) -> WorkerProcess:
        try:
            # The command is looked for at each start, because DeepTutor may start after us.
            command = await asyncio.to_thread(found_command, self._settings)
        except SetupError as error:
            raise NoWorkerError(str(error)) from None
        assert command
        try:
            self._worker = await WorkerProcess.start(command, self._job)
        except WorkerGoneError as error:
            logger.error("The %s worker did not start: %r. Check %s.", self._job, str(error), command.variable)
            raise NoWorkerError(
                f"The {self._job} worker did not start. The owner should check {command.variable}; the service's "
                "log has the reason."
            ) from error
        self.report = self._worker.report
        return self._worker

    async def _stop(self) -> None:
        # The worker is forgotten only afterwards, so that `close` can finish a stop that it interrupted.
        if self._worker:
            await self._worker.stop()
        self._worker = None

    def _finished(self, task: asyncio.Task[Any]) -> None:
        """Let the next request in, and start the idle timer again."""
        self._one_at_a_time.release()
        mark_as_read(task)
        if self._idling:
            self._idling.cancel()
        self._idling = asyncio.create_task(self._stop_when_idle())

    async def _stop_when_idle(self) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        async with self._one_at_a_time:
            await self._stop()
