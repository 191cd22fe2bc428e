"""What a tool's function is given."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.errors import Problem
from deeptutor_mcp.runtime import Runtime
from deeptutor_mcp.state.learners import Learner
from deeptutor_mcp.upstream.api import Api


@dataclass(frozen=True)
class Call:
    caller: Caller
    api: Api
    runtime: Runtime
    # Whether the caller may use the tool of that name, for a tool that does others' work.
    may_use: Callable[[str], bool]
    # On the monotonic clock: when a tool that can answer with less should stop waiting, a little before the deadline.
    wrap_up_at: float
    # The malformed items that were left out of its lists, each with what is wrong.
    skipped: Sequence[Problem] = ()
    tool: str = ""
    now: float = field(default_factory=lambda: time.time())

    @property
    def learner(self) -> Learner:
        return self.runtime.learner_for(self.caller, self.api.workspace)

    @property
    def scope(self) -> str:
        return self.runtime.learner_for(self.caller, self.caller.workspace).scope

    @property
    def seconds_left(self) -> float:
        return max(0, self.wrap_up_at - time.monotonic())

    def lock(self, *item: object) -> asyncio.Lock:
        """Hold this from reading an item to writing it back: DeepTutor has no revision checks of its own."""
        return self.runtime.locks.setdefault(item, asyncio.Lock())
