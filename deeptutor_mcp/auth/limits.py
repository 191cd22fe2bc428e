"""Limits on how often requests come and how many run at once. Each limit uses a bounded amount of memory."""

import bisect
import math
import time
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from cachetools import LRUCache
from starlette.exceptions import HTTPException

WINDOW_SECONDS = 60
MAX_TRACKED = 4096
MAX_IN_FLIGHT = 128


def try_later(status: int, cause: str, seconds: int) -> HTTPException:
    return HTTPException(status, f"{cause} Try again in {seconds} s.", {"Retry-After": str(seconds)})


class RateLimit:
    """At most `limit` events for each key in any minute; 0 for no limit. The longest-idle key is forgotten first."""

    def __init__(self, limit: int, cause: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._limit = limit
        self._cause = cause
        self._clock = clock
        self._times: LRUCache[Hashable, array[float]] = LRUCache(MAX_TRACKED)

    def is_reached(self, key: Hashable) -> bool:
        """Forget the key's events that are over a minute old, and say whether the rest reach the limit."""
        times = self._times.get(key) or array("d")
        del times[: bisect.bisect(times, self._clock() - WINDOW_SECONDS)]
        return self._limit > 0 and len(times) >= self._limit

    def count(self, key: Hashable) -> None:
        """Count one event, or raise a 429 if the limit is reached."""
        if not self._limit:
            return
        times = self._times.setdefault(key, array("d"))
        if self.is_reached(key):
            raise try_later(429, self._cause, max(1, math.ceil(times[0] + WINDOW_SECONDS - self._clock())))
        times.append(self._clock())


class InFlight:
    """Limits how many requests are under way at once. Each takes a place for its holder: a client or an address.

    A holder is refused once it has as many places as are still free, so one holder alone can take only half.
    """

    def __init__(self, places: int = MAX_IN_FLIGHT) -> None:
        self._free = places
        self._held: Counter[str] = Counter()

    @contextmanager
    def place_for(self, holder: str) -> Iterator[None]:
        if not self._free:
            raise try_later(503, "The service is busy.", 1)
        if self._held[holder] >= self._free:
            raise try_later(429, "This client has too many requests in flight.", 1)
        self._free -= 1
        self._held[holder] += 1
        try:
            yield
        finally:
            self._free += 1
            self._held[holder] -= 1
            if not self._held[holder]:
                del self._held[holder]
