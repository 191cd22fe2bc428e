"""Keeps one worker: started on first use, replaced after a crash or a hang, and stopped when idle."""

import asyncio
import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar, TypeVar

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.upstream.helper.command import WorkerCommand
from deeptutor_mcp.upstream.helper.process import WorkerGoneError, WorkerProcess

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

IDLE_SECONDS = 600  # a worker holds 40 to 240 MB
COLD_SECONDS = 240  # to start, or to load a base's index, on a Raspberry Pi


async def try_starting(command: WorkerCommand, job: str) -> dict[str, Any]:
    """Start a worker and stop it again. Return what it reported, or a `problem` with its `detail`."""
    worker = None
    try:
        worker = await WorkerProcess.start(command)
        async with asyncio.timeout(COLD_SECONDS):
            return await worker.exchange(command.program(COLD_SECONDS, trial=True, job=job))
    except (WorkerGoneError, TimeoutError) as error:
        return {"problem": "failed", "detail": str(error) or "it gave no answer"}
    finally:
        if worker:
            await worker.stop()


class Supervisor(ABC):
    # The package that holds the worker's `worker.py`.
    job: ClassVar[str]

    def __init__(self, command: WorkerCommand | Callable[[], WorkerCommand]) -> None:
        """`command` may be a function, which is called at each start, because DeepTutor may start after us."""
        self._command = command
        self._worker: WorkerProcess | None = None
        self._one_at_a_time = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._idle: asyncio.TimerHandle | None = None
        # What the running worker said at its start.
        self._report: dict[str, Any] = {}

    async def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """The worker's answer. If the caller gives up, the work goes on, so that a second try is faster."""
        await self._one_at_a_time.acquire()
        task = self._spawn(self._answer(request))
        task.add_done_callback(self._finished)
        return await asyncio.shield(task)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._idle:
            self._idle.cancel()
        await self._stop()

    @abstractmethod
    def _failure(self, cause: str) -> Exception:
        """What to raise when there is no answer."""

    @abstractmethod
    def _seconds_for(self, request: dict[str, Any]) -> float:
        """How long the worker may take over this request before it counts as hung."""

    async def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """Ask the worker, and ask a new one if the first crashes or hangs."""
        for _ in range(2):
            worker = self._worker or await self._start()
            try:
                async with asyncio.timeout(self._seconds_for(request)):
                    return await worker.exchange(json.dumps(request).encode() + b"\n")
            except (WorkerGoneError, TimeoutError) as error:
                logger.warning("The %s worker %s.", self.job, "hung" if isinstance(error, TimeoutError) else "ended")
                await self._stop()
        raise self._failure(f"The {self.job} worker crashed or hung twice on this; it may be short of memory.")

    async def _start(self) -> WorkerProcess:
        try:
            command = await asyncio.to_thread(self._command) if callable(self._command) else self._command
        except SetupError as error:
            raise self._failure(str(error)) from None
        try:
            self._worker = await WorkerProcess.start(command)
            async with asyncio.timeout(COLD_SECONDS):
                ready = await self._worker.exchange(command.program(IDLE_SECONDS + COLD_SECONDS, job=self.job))
            if "problem" in ready:
                raise WorkerGoneError(ready["detail"])
        except (WorkerGoneError, TimeoutError) as error:
            await self._stop()
            reason = str(error) or "it gave no answer"
            logger.error("The %s worker did not start: %r. Check %s.", self.job, reason, command.variable)
            raise self._failure(
                f"The {self.job} worker did not start. The owner should check {command.variable}; the service's "
                "log has the reason."
            ) from error
        self._report = ready
        return self._worker

    async def _stop(self) -> None:
        # The worker is forgotten only afterwards, so that `close` can finish a stop that it interrupted.
        if self._worker:
            await self._worker.stop()
        self._worker = None

    def _finished(self, task: asyncio.Task[Any]) -> None:
        """Let the next request in, and start the idle timer again."""
        self._one_at_a_time.release()
        if not task.cancelled():
            # Fetching the exception keeps asyncio from logging it if the caller has given up.
            task.exception()
        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stop_if_idle)

    def _stop_if_idle(self) -> None:
        if not self._one_at_a_time.locked():
            self._spawn(self._stop_in_turn())

    async def _stop_in_turn(self) -> None:
        async with self._one_at_a_time:
            await self._stop()

    def _spawn(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
