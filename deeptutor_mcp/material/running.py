"""The service's side of a job on a learner's file: starts a worker process, watches it, and reads its answer."""

import asyncio
import inspect
import logging
import os
import pickle
import re
import signal
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, TypeVar

from pydantic import TypeAdapter

from deeptutor_mcp.material.formats import MAX_UNPACKED_BYTES
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import REASON_BY_STATUS, STARTED_AHEAD

Part = TypeVar("Part")

logger = logging.getLogger(__name__)

MEMORY_BYTES = 768 * 1024 * 1024
CPU_SECONDS = 900
# A package is kept, unpacked and copied from. The system can limit one file's size, but not a folder's.
MAX_FOLDER_BYTES = 3 * MAX_UNPACKED_BYTES
SIZE_CHECK_SECONDS = 0.5
# How long a worker that was started ahead waits for its file.
SPARE_SECONDS = 90

_SOURCE_ROOT = str(Path(__file__).parents[2])
_LOG_TAIL_BYTES = 20_000
_REASON_BY_SIGNAL: dict[int, Reason] = {
    signal.SIGXFSZ: Reason.UNPACKS_TOO_LARGE,
    # The CPU time is used up, or the whole machine is out of memory.
    signal.SIGXCPU: Reason.TOO_HEAVY,
    signal.SIGKILL: Reason.TOO_HEAVY,
    # When an allocation fails, Rust aborts, and some libraries in C use the null pointer.
    signal.SIGABRT: Reason.TOO_HEAVY,
    signal.SIGSEGV: Reason.TOO_HEAVY,
}
# How Python, SQLite, zstd, protobuf and the system say that memory or disk ran out. Libraries wrap these errors in
# their own, which would otherwise pass for damage in the file.
_OUT_OF_MEMORY = re.compile(
    rb"MemoryError|out ?of ?memory|not enough memory|allocate memory|memory allocation|failed to map segment"
    rb"|SystemError: .*without (?:exception set|setting an exception)",
    re.IGNORECASE,
)
_OUT_OF_DISK = re.compile(rb"no space left|disk is full|DiskFull|quota exceeded", re.IGNORECASE)


class Worker:
    """A process that runs a module, does one job and ends."""

    def __init__(self, module: str, log_folder: Path, *arguments: str) -> None:
        # The worker's environment has none of the service's secrets. Rust takes 0.1 s to trace each error in Anki.
        environment = {"PYTHONPATH": _SOURCE_ROOT, "RUST_LIB_BACKTRACE": "0"}
        command = [sys.executable, "-P", "-X", "utf8", "-m", module, str(MEMORY_BYTES), str(CPU_SECONDS), *arguments]
        try:
            self._log = tempfile.TemporaryFile(dir=log_folder)  # noqa: SIM115 (`end` closes it)
            self._process = Popen(command, env=environment, stdin=PIPE, stdout=PIPE, stderr=self._log)
        except OSError:
            raise UnusableFileError(Reason.NO_ROOM) from None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    async def run(
        self,
        folder: Path,
        job: object,
        part_type: type[Part],
        timezone: str = "UTC",
        on_part: Callable[[Part], None] = lambda _: None,
    ) -> list[Part]:
        """Have the job done in the folder, and return the parts of its outcome. `on_part` gets each one in a thread.

        A job that is awaitable is awaited while the process starts. `timezone` is the learner's, in which Anki will
        count days. Raises UnusableFileError if the worker refuses the file or dies.
        """
        # `_exchange` blocks for long, so it must not take one of the few threads that all database work shares.
        with self._log, self._process, ThreadPoolExecutor(1) as thread:
            try:
                if inspect.isawaitable(job):
                    job = await job
                order = (job, str(folder), timezone)
                exchange = asyncio.wrap_future(thread.submit(self._exchange, order, part_type, on_part))
                while not exchange.done():
                    if await asyncio.to_thread(_folder_size, folder) > MAX_FOLDER_BYTES:
                        raise UnusableFileError(Reason.UNPACKS_TOO_LARGE)
                    await asyncio.wait([exchange], timeout=SIZE_CHECK_SECONDS)
            finally:
                self._process.kill()
            parts = exchange.result()
            if self._process.returncode != 0:
                raise UnusableFileError(_reason_for_failure(self._log, self._process.returncode))
        return parts

    def end(self) -> None:
        """End a worker that has had no job."""
        with self._log, self._process:
            self._process.kill()

    def _exchange(self, order: object, part_type: type[Part], on_part: Callable[[Part], None]) -> list[Part]:
        """Send the order to the worker, and parse each line that it writes as one part, until it has ended."""
        process = self._process
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError), process.stdin:
            pickle.dump(order, process.stdin)
        adapter = TypeAdapter(part_type)
        parts = []
        for line in process.stdout:
            # A worker that dies can leave half a line.
            if line.endswith(b"\n"):
                parts.append(adapter.validate_json(line))
                on_part(parts[-1])
        process.wait()
        return parts


class SpareWorker:
    """Starts one worker ahead, while a file is on its way. Starting takes as long as reading 2,000 cards."""

    def __init__(self, module: str, log_folder: Path) -> None:
        self._module = module
        self._log_folder = log_folder
        self._worker: Worker | None = None
        self._expiry: asyncio.TimerHandle | None = None

    def expect_a_file(self) -> None:
        """Have a worker ready for a while. If none can be started, the file's own attempt will say why."""
        with suppress(UnusableFileError):
            self._worker = self.take() or Worker(self._module, self._log_folder, STARTED_AHEAD)
            self._expiry = asyncio.get_running_loop().call_later(SPARE_SECONDS, self.end)

    def take(self) -> Worker | None:
        """Hand the worker over, if one is ready."""
        worker = self._worker
        self._worker = None
        if self._expiry:
            self._expiry.cancel()
        if worker and not worker.is_alive:
            worker.end()
            return None
        return worker

    def end(self) -> None:
        worker = self.take()
        if worker:
            worker.end()


async def run_worker(
    module: str, folder: Path, job: object, part_type: type[Part], timezone: str = "UTC"
) -> list[Part]:
    """Have the module do the job in a new process."""
    return await Worker(module, folder).run(folder, job, part_type, timezone)


def _folder_size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += Path(parent, name).lstat().st_size
    return size


def _reason_for_failure(log_file: IO[bytes], exit_status: int) -> Reason:
    # A process that a signal ended has the signal's number as a negative status.
    if -exit_status in _REASON_BY_SIGNAL:
        return _REASON_BY_SIGNAL[-exit_status]
    log_file.seek(max(0, os.fstat(log_file.fileno()).st_size - _LOG_TAIL_BYTES))
    log = log_file.read()
    if _OUT_OF_MEMORY.search(log):
        return Reason.TOO_HEAVY
    if _OUT_OF_DISK.search(log):
        return Reason.NO_ROOM
    if exit_status in REASON_BY_STATUS:
        return REASON_BY_STATUS[exit_status]
    logger.error("A file's worker crashed with status %d: %r", exit_status, log[-1000:])
    return Reason.DAMAGED
