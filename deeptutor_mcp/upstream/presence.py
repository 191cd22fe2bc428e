"""Tracks whether DeepTutor answers, and logs one line when it stops answering and one when it answers again."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable
from typing import TypeVar

from deeptutor_mcp.concurrency import cancel_all
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.upstream.http import Connection

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

PROBE_SECONDS = 5
# However often `is_ready` is called, DeepTutor gets one probe in this time.
FRESH_SECONDS = 1
# When DeepTutor has answered nothing for this long, it is probed.
QUIET_SECONDS = 30
# The same, while work under `unless_hung` is waiting.
QUIET_IN_A_CALL_SECONDS = 3

_HUNG = "DeepTutor does not answer. Try again shortly; if it lasts, the owner should restart DeepTutor."


class Presence:
    def __init__(self, base_url: str) -> None:
        self._base_url = base_url
        # A connection of its own, so that a probe does not time out behind a queue of calls.
        self._connection = Connection(base_url, PROBE_SECONDS)
        self._is_there = True
        self._answered_at = -math.inf
        self._probed_at = -math.inf
        self._probing: asyncio.Task[bool] | None = None

    async def close(self) -> None:
        await cancel_all(self._probing)
        await self._connection.close()

    def record(self, is_there: bool) -> None:
        if is_there and not self._is_there:
            logger.warning("DeepTutor answers again at %s.", self._base_url)
        elif self._is_there and not is_there:
            logger.error("DeepTutor does not answer at %s. Studying goes on, and other tools fail.", self._base_url)
        self._is_there = is_there
        if is_there:
            self._answered_at = time.monotonic()

    async def is_ready(self) -> bool:
        """Probe DeepTutor, or share the result of a probe that is under way or has just ended."""
        if self._probing is None or (self._probing.done() and time.monotonic() - self._probed_at >= FRESH_SECONDS):
            self._probing = asyncio.create_task(self._probe())
        return await asyncio.shield(self._probing)

    async def unless_hung(self, work: Awaitable[Result]) -> Result:
        """Run `work`, but stop it and raise as soon as DeepTutor answers neither its requests nor a probe."""
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                waiting_since = time.monotonic()
                await asyncio.wait([task], timeout=QUIET_IN_A_CALL_SECONDS)
                if not task.done() and await self._is_silent_since(waiting_since) and not task.done():
                    raise ToolError(Code.DEEPTUTOR_TIMEOUT, _HUNG)
            return task.result()
        finally:
            await cancel_all(task)

    async def _is_silent_since(self, since: float) -> bool:
        if self._answered_at < since:
            await self.is_ready()
        return self._answered_at < since

    async def _probe(self) -> bool:
        try:
            reply = await self._connection.exchange("GET", "/health/ready", {})
            # Another program on that port may answer anything with a page.
            is_ready = reply.status == 200 and isinstance(reply.json(), dict)
        except (ToolError, ValueError):
            is_ready = False
        self._probed_at = time.monotonic()
        self.record(is_ready)
        return is_ready

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(QUIET_SECONDS)
            if time.monotonic() - self._answered_at >= QUIET_SECONDS:
                await self.is_ready()
