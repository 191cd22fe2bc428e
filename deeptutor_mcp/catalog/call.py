"""What a tool's function is given."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.backend import Backend
from deeptutor_mcp.catalog.delivery import lock_name, scope_of
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.upstream.api import Api


@dataclass(frozen=True)
class AcceptedWrite:
    """A journaled write, as its tool sees it on each attempt."""

    id: str
    # When the call was made.
    at: float
    # What the tool settled when the call arrived.
    context: dict[str, Any]
    # Its call has been answered, and an earlier attempt may have done a part.
    is_late: bool
    # The malformed items that were left out of its lists, each with what is wrong.
    skipped: list[tuple[str, ToolError]]


@dataclass(frozen=True)
class Call:
    caller: Caller
    api: Api
    backend: Backend
    # Whether the caller may use the tool of that name, for a tool that does others' work.
    may_use: Callable[[str], bool]
    # On the monotonic clock: when a tool that can answer with less should stop waiting, a little before the deadline.
    wrap_up_at: float
    write: AcceptedWrite | None = None

    @property
    def scope(self) -> str:
        """Whose data this is: the DeepTutor, the user and the workspace."""
        return scope_of(self.backend.instance, self.caller.username, self.caller.workspace)

    @property
    def is_late(self) -> bool:
        """Whether this is an attempt at a write whose call has been answered."""
        return self.write is not None and self.write.is_late

    @property
    def skipped(self) -> list[tuple[str, ToolError]]:
        """The malformed items of a write. For a queued one, the reply has named them already."""
        return self.write.skipped if self.write and not self.write.is_late else []

    @property
    def seconds_left(self) -> float:
        return max(0, self.wrap_up_at - time.monotonic())

    def lock(self, *item: object) -> asyncio.Lock:
        """Hold this from reading an item to writing it back: DeepTutor has no revision checks of its own."""
        return self.backend.locks.setdefault(item, asyncio.Lock())

    def between_study_writes(self) -> AbstractAsyncContextManager[None]:
        """Hold this to change a question, in any process. A review writes its card back whole, and would undo that."""
        return self.backend.shared_locks.hold(lock_name(self.scope))
