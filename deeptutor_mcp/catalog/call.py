"""What a tool's function is given."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.backend import Backend
from deeptutor_mcp.upstream.api import Api


@dataclass(frozen=True)
class Call:
    caller: Caller
    api: Api
    backend: Backend
    # Whether the caller may use the tool of that name, for a tool that does others' work.
    may_use: Callable[[str], bool]
    # On the monotonic clock: when a tool that can answer with less should stop waiting, a little before the deadline.
    wrap_up_at: float

    @property
    def seconds_left(self) -> float:
        return max(0, self.wrap_up_at - time.monotonic())

    def lock(self, *item: object) -> asyncio.Lock:
        """Hold this from reading an item to writing it back: DeepTutor has no revision checks of its own."""
        return self.backend.locks.setdefault(item, asyncio.Lock())
