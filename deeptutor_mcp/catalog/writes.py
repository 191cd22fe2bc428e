"""Runs each write to its end, and once, however often a client repeats or abandons the call.

A repeat is a call with the same caller, tool and arguments. While a write runs, a repeat waits for its outcome.
"""

import asyncio
import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.tool import Tool
from deeptutor_mcp.errors import Code, ToolError

REPEAT_SECONDS = 120


@dataclass
class _StartedWrite:
    task: asyncio.Task[Any]
    # Whether a repeat gets this write's outcome even after the write has ended, and so does not write again.
    replayable: bool
    ended_at: float | None = None

    @property
    def failed(self) -> bool:
        return self.task.done() and (self.task.cancelled() or self.task.exception() is not None)

    @property
    def has_succeeded(self) -> bool:
        return self.task.done() and not self.failed


class Writes:
    """Remembers each caller's writes in flight and its latest finished ones."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._recent: dict[tuple[Caller, bytes], _StartedWrite] = {}
        # The subject that each caller named last. A write that names none may go there.
        self._subjects: dict[Caller, str] = {}

    async def run(
        self,
        caller: Caller,
        tool: Tool,
        arguments: dict[str, Any],
        start: Callable[[], Coroutine[Any, Any, Any]],
        still_there: Callable[[Any], Awaitable[bool]] | None = None,
    ) -> Any:
        """Run the write with `start`, or return the outcome of the write that this call repeats.

        `still_there` takes the earlier result. If what that write created is gone, the write runs again.
        """
        self._forget_ended(lambda _, write: self._clock() - (write.ended_at or 0) > REPEAT_SECONDS)
        key = self._key(caller, tool, arguments)
        earlier_write = self._recent.get(key)
        if still_there and earlier_write and earlier_write.replayable and earlier_write.has_succeeded:
            earlier_write.replayable &= await still_there(earlier_write.task.result())
        write = self._recent.get(key)
        if write is None or (write.ended_at is not None and not write.replayable):
            self._forget_ended(lambda other, _: other == caller)
            if tool.destructive:
                # This write may delete what another client created. That client's repeat must then create it again.
                for earlier in self._recent.values():
                    if earlier.ended_at is not None:
                        earlier.replayable = False
            write = _StartedWrite(asyncio.create_task(start()), replayable=tool.is_create(arguments))
            self._recent[key] = write
            write.task.add_done_callback(lambda _: self._ended(write))
        return await asyncio.shield(write.task)

    def result_of(self, caller: Caller, tool: Tool, arguments: dict[str, Any]) -> Any:
        """An earlier write's result, for its later pages."""
        write = self._recent.get(self._key(caller, tool, arguments))
        if write is None or write.ended_at is None or write.failed:
            raise ToolError(
                Code.CONFLICT,
                "This cursor has expired. The write was saved once, and was not repeated. To see the rest, read the "
                "data with a read tool.",
                "cursor",
            )
        return write.task.result()

    def remember_subject(self, caller: Caller, arguments: dict[str, Any]) -> None:
        """Remember the subject that the caller named, so that the same write in another subject is not a repeat."""
        subject = arguments.get("subject")
        if subject:
            self._subjects[caller] = subject

    def forget_failed_writes(self, caller: Caller) -> None:
        """Forget the caller's failed writes. Having read the data, it may retry a write whose outcome was unknown."""
        self._forget_ended(lambda other, write: other == caller and write.failed)

    async def finish(self) -> None:
        await asyncio.gather(*(write.task for write in self._recent.values()), return_exceptions=True)

    def _key(self, caller: Caller, tool: Tool, arguments: dict[str, Any]) -> tuple[Caller, bytes]:
        if "subject" in arguments and not (arguments["subject"] or arguments.get("session_id")):
            arguments = arguments | {"subject": self._subjects.get(caller)}
        return caller, _fingerprint(tool, arguments)

    def _ended(self, write: _StartedWrite) -> None:
        write.ended_at = self._clock()
        if write.failed:
            # A failure is replayed only if the write may have stored something. Otherwise a repeat tries again.
            error = None if write.task.cancelled() else write.task.exception()
            write.replayable &= isinstance(error, ToolError) and error.code is Code.WRITE_OUTCOME_UNKNOWN

    def _forget_ended(self, outdated: Callable[[Caller, _StartedWrite], bool]) -> None:
        for key, write in list(self._recent.items()):
            if write.ended_at is not None and outdated(key[0], write):
                del self._recent[key]


def _fingerprint(tool: Tool, arguments: dict[str, Any]) -> bytes:
    return hashlib.sha256(json.dumps([tool.name, arguments], sort_keys=True, default=dict).encode()).digest()
