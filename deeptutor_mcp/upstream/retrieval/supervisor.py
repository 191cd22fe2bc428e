"""Keeps one worker: started on first use, replaced after a crash or a hang, and stopped when idle."""

import asyncio
import json
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.upstream.retrieval.command import WorkerCommand
from deeptutor_mcp.upstream.retrieval.process import WorkerGoneError, WorkerProcess

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

IDLE_SECONDS = 600  # it holds about 240 MB
COLD_SECONDS = 240  # to start, or to load a base's index, on a Raspberry Pi
WARM_SECONDS = 20


def unavailable(cause: str) -> ToolError:
    return ToolError(Code.RETRIEVAL_UNAVAILABLE, f"{cause} Use search or search_knowledge_file instead.")


class Retriever:
    def __init__(self, command: WorkerCommand | Callable[[], WorkerCommand]) -> None:
        """A function is asked at each start: DeepTutor may have started after us."""
        self._command = command
        self._worker: WorkerProcess | None = None
        self._one_at_a_time = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._idle: asyncio.TimerHandle | None = None
        # DeepTutor keeps the last two indexes loaded.
        self._warm_bases: list[tuple[str, str]] = []
        self.missing_hooks: list[str] = []

    async def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """The worker's answer. If the caller gives up, the work goes on, so that asking again finds it warm."""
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

    async def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        base = (request["folder"], request["name"])
        for _ in range(2):
            worker = self._worker or await self._start()
            try:
                async with asyncio.timeout(WARM_SECONDS if base in self._warm_bases else COLD_SECONDS):
                    answer = await worker.exchange(json.dumps(request).encode() + b"\n")
            except (WorkerGoneError, TimeoutError) as error:
                logger.warning("The retrieval worker %s.", "hung" if isinstance(error, TimeoutError) else "ended")
                await self._stop()
            else:
                self._warm_bases = [*(other for other in self._warm_bases if other != base), base][-2:]
                return answer
        raise unavailable("The retrieval worker crashed or hung twice on this query; it may be short of memory.")

    async def _start(self) -> WorkerProcess:
        try:
            command = await asyncio.to_thread(self._command) if callable(self._command) else self._command
        except SetupError as error:
            raise unavailable(str(error)) from None
        try:
            self._worker = await WorkerProcess.start(command)
            async with asyncio.timeout(COLD_SECONDS):
                ready = await self._worker.exchange(command.program(IDLE_SECONDS + COLD_SECONDS))
            if "problem" in ready:
                raise WorkerGoneError(ready["detail"])
        except (WorkerGoneError, TimeoutError) as error:
            await self._stop()
            reason = str(error) or "it gave no answer"
            logger.error("The retrieval worker did not start: %r. Check %s.", reason, command.variable)
            raise unavailable(
                f"The retrieval worker did not start. The owner should check {command.variable}; the service's "
                "log has the reason."
            ) from error
        self.missing_hooks = ready["missing_hooks"]
        return self._worker

    async def _stop(self) -> None:
        # Forgotten only afterwards, so that `close` finishes a stop that it interrupted.
        if self._worker:
            await self._worker.stop()
        self._worker, self._warm_bases = None, []

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._one_at_a_time.release()
        if not task.cancelled():
            # Whoever asked may have given up, and a failure has been logged.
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
