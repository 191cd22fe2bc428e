"""Work that outlasts the call that began it."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any


class Jobs:
    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[Any]] = {}

    def running(self, key: Hashable) -> asyncio.Task[Any] | None:
        return self._running.get(key)

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Any]]) -> asyncio.Task[Any]:
        """The job under that key, begun now unless it is running."""
        if key not in self._running:
            self._running[key] = asyncio.create_task(work())
            self._running[key].add_done_callback(lambda _: self._ended(key))
        return self._running[key]

    async def close(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _ended(self, key: Hashable) -> None:
        if not (task := self._running.pop(key)).cancelled():
            # Nobody may be waiting for it any more.
            task.exception()
