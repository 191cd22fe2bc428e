"""Waiting for several things at once, and work that outlasts the call that began it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any


async def together(*reads: Awaitable[Any]) -> list[Any]:
    """Run independent reads at once. The first failure stops the others."""
    tasks = [asyncio.ensure_future(read) for read in reads]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await cancel_all(*tasks)
        raise


async def cancel_all(*tasks: asyncio.Future[Any] | None) -> None:
    """Cancel the tasks, and wait until they have ended."""
    started = [task for task in tasks if task]
    for task in started:
        task.cancel()
    await asyncio.gather(*started, return_exceptions=True)


def mark_as_read(task: asyncio.Task[Any]) -> None:
    """Keep asyncio from logging the failure of a task for which nobody may be waiting any more."""
    if not task.cancelled():
        task.exception()


class Jobs:
    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[Any]] = {}

    def running(self, key: Hashable) -> asyncio.Task[Any] | None:
        return self._running.get(key)

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Any]]) -> asyncio.Task[Any]:
        """The job under that key, begun now unless it is running."""
        if key not in self._running:
            self._running[key] = asyncio.create_task(work())
            self._running[key].add_done_callback(lambda _: mark_as_read(self._running.pop(key)))
        return self._running[key]

    async def close(self) -> None:
        await cancel_all(*self._running.values())
