"""Locks that hold across every process that shares the state folder. The system frees one when its process dies."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import keep_owner, make_private_folder

POLL_SECONDS = 0.02


class SharedLocks:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "locks"
        # Within a process, waiters take their turns in order.
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        async with self._queues.setdefault(name, asyncio.Lock()):
            with ExitStack() as stack:
                # A folder that cannot be written must not stop the learner; the lock then holds in this process alone.
                with suppress(OSError, SetupError):
                    await self._take(stack, self._path_of(name))
                yield

    @asynccontextmanager
    async def hold_once(self, name: str) -> AsyncIterator[None]:
        """For a name that will not be used again, so that its file does not stay."""
        async with self.hold(name):
            try:
                yield
            finally:
                with suppress(OSError):
                    self._path_of(name).unlink()

    def is_held(self, name: str) -> bool:
        if name in self._queues:
            return True
        try:
            if self._path_of(name).exists():
                FileLock(self._path_of(name), timeout=0, mode=0o600).acquire().lock.release()
        except OSError as error:
            return isinstance(error, Timeout)
        return False

    def _path_of(self, name: str) -> Path:
        return self._folder / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.lock"

    async def _take(self, stack: ExitStack, path: Path) -> None:
        make_private_folder(self._folder)
        while True:
            try:
                stack.enter_context(FileLock(path, timeout=0, mode=0o600))
            except Timeout:
                await asyncio.sleep(POLL_SECONDS)
            else:
                return keep_owner(path, like=self._folder)
