"""Locks that hold across every process that shares the state folder. The system frees one when its process dies."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from pathlib import Path
from weakref import WeakValueDictionary

from filelock import AsyncFileLock

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import digest_of, keep_owner, make_private_folder
from deeptutor_mcp.program import systemctl
from deeptutor_mcp.state.installation import ensure_installation_id

POLL_SECONDS = 0.02
LONG_POLL_SECONDS = 0.2


class SharedLocks:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "locks"
        # Within a process, waiters take their turns in order.
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def hold(self, name: str) -> AbstractAsyncContextManager[None]:
        """Hold the lock of that name. A backup waits until these locks are free."""
        return self._held(name, self._path_of(name, "lock"))

    def hold_for_long(self, name: str) -> AbstractAsyncContextManager[None]:
        """Hold a lock that may be held for hours. A backup does not wait for it."""
        return self._held(name, self._path_of(name, "turn"), LONG_POLL_SECONDS)

    @asynccontextmanager
    async def running(self, job: str) -> AsyncIterator[None]:
        """Mark the job as running, for `is_running`. No job's name is used twice, so the lock file is deleted after."""
        path = self._path_of(job, "job")
        async with self._held(job, path):
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()

    def is_running(self, job: str) -> bool:
        return job in self._queues or is_held(self._path_of(job, "job"))

    @asynccontextmanager
    async def _held(self, name: str, path: Path, poll_seconds: float = POLL_SECONDS) -> AsyncIterator[None]:
        file_lock = AsyncFileLock(path, mode=0o600, poll_interval=poll_seconds, run_in_executor=False)
        async with self._queues.setdefault(name, asyncio.Lock()), AsyncExitStack() as stack:
            # A folder that cannot be written must not stop the learner; the lock then holds in this process alone.
            with suppress(OSError, SetupError):
                make_private_folder(self._folder)
                await stack.enter_async_context(file_lock)
                keep_owner(path, like=self._folder)
            yield

    def _path_of(self, name: str, suffix: str) -> Path:
        return self._folder / f"{digest_of(name)[:16]}.{suffix}"


@contextmanager
def serving_from(state_dir: Path) -> Iterator[None]:
    """Hold a shared lock that keeps a restore from starting. It is on the folder itself, so it works on a full disk."""
    with ExitStack() as stack:
        # A folder that cannot be made or locked must not stop the learner.
        with suppress(SetupError):
            make_private_folder(state_dir)
        ensure_installation_id(state_dir)
        try:
            stack.enter_context(_locked(state_dir, exclusive=False))
        except BlockingIOError:
            raise SetupError(f"A backup is being restored into {state_dir}. Start again when it has ended.") from None
        except (OSError, ImportError):
            pass
        yield


@contextmanager
def alone_in(state_dir: Path) -> Iterator[None]:
    """Hold the only lock on the state folder, or raise if a service is using the folder."""
    make_private_folder(state_dir)
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(state_dir, exclusive=True))
        except BlockingIOError:
            raise SetupError(
                f"{state_dir} is in use, and nothing was changed. Stop the service ({systemctl('stop')}, or "
                "Ctrl-C where it runs), and close any client that starts it over stdio."
            ) from None
        yield


def is_held(lock_file: Path) -> bool:
    """Whether a process holds the lock. This avoids filelock, which writes to the file that it tries to lock."""
    try:
        with _locked(lock_file, exclusive=False):
            return False
    except (OSError, ImportError) as error:
        return isinstance(error, BlockingIOError)


@contextmanager
def _locked(path: Path, *, exclusive: bool) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        import fcntl  # Windows lacks it

        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
