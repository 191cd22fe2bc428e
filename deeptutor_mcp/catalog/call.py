"""What a tool's function is given."""

import asyncio
from dataclasses import dataclass
from weakref import WeakValueDictionary

from deeptutor_mcp.caller import Caller
from deeptutor_mcp.upstream.api import Api

Locks = WeakValueDictionary[tuple[object, ...], asyncio.Lock]


@dataclass(frozen=True)
class Call:
    caller: Caller
    api: Api
    _locks: Locks

    def lock(self, *item: object) -> asyncio.Lock:
        """Hold this from reading an item to writing it back: DeepTutor has no revision checks of its own."""
        return self._locks.setdefault(item, asyncio.Lock())
