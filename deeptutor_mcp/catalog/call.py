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
    # Whether the caller may use the named tool. A tool asks this before it does the work of another tool.
    may_use: Callable[[str], bool]
    # The monotonic time, shortly before the deadline, at which a tool should stop waiting and return what it has.
    wrap_up_at: float
    # The malformed items that were left out of list arguments, each with its error.
    skipped: Sequence[Problem] = ()
    tool: str = ""
    now: float = field(default_factory=lambda: time.time())

    @property
    def learner(self) -> Learner:
        return self.runtime.learner_for(self.caller, self.api.workspace)

    @property
    def scope(self) -> str:
        """The storage key for the caller's account and own workspace, whichever workspace this call names."""
        return self.runtime.learner_for(self.caller, self.caller.workspace).scope

    @property
    def seconds_left(self) -> float:
        return max(0, self.wrap_up_at - time.monotonic())

    def lock(self, *item: object) -> asyncio.Lock:
        """The lock to hold from reading an item until it is written back. DeepTutor does not detect lost updates."""
        return self.runtime.locks.setdefault(item, asyncio.Lock())
