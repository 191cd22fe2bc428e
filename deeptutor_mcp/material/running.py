"""The service's side of a job on a learner's file: starts a worker process, watches it, and reads its answer."""

import asyncio
import inspect
import logging
import os
import pickle
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import TypeVar

from pydantic import TypeAdapter

from deeptutor_mcp.material.formats import MAX_UNPACKED_BYTES
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import REASON_BY_STATUS

Part = TypeVar("Part")

logger = logging.getLogger(__name__)

MEMORY_BYTES = 768 * 1024 * 1024
CPU_SECONDS = 900
# A package is unpacked, imported and copied from. The system can limit one file's size, but not a folder's.
MAX_FOLDER_BYTES = 3 * MAX_UNPACKED_BYTES
SIZE_CHECK_SECONDS = 0.5

_SOURCE_ROOT = str(Path(__file__).parents[2])
_LOG_FILE = "worker.log"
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


async def run_worker(
    module: str, folder: Path, job: object, part_type: type[Part], timezone: str = "UTC"
) -> list[Part]:
    """Have the module do the job in a process of its own, and return the parts of its outcome.

    A job that is awaitable is awaited while the process starts. Raises UnusableFileError if the worker refuses the
    file or dies.
    """
    # The worker's environment has none of the service's secrets. Rust takes 0.1 s to trace each error in Anki.
    environment = {"TZ": timezone, "TMPDIR": str(folder), "PYTHONPATH": _SOURCE_ROOT, "RUST_LIB_BACKTRACE": "0"}
    command = [sys.executable, "-P", "-X", "utf8", "-m", module, str(folder), str(MEMORY_BYTES), str(CPU_SECONDS)]
    try:
        with (folder / _LOG_FILE).open("wb") as log:
            worker = Popen(command, env=environment, stdin=PIPE, stdout=PIPE, stderr=log)  # noqa: ASYNC220 (as asyncio does)
    except OSError:
        raise UnusableFileError(Reason.NO_ROOM) from None
    # `_exchange` blocks for long, so it must not take one of the few threads that all database work shares.
    with worker, ThreadPoolExecutor(1) as thread:
        try:
            if inspect.isawaitable(job):
                job = await job
            exchange = asyncio.wrap_future(thread.submit(_exchange, worker, job, part_type))
            while not exchange.done():
                if await asyncio.to_thread(_folder_size, folder) > MAX_FOLDER_BYTES:
                    raise UnusableFileError(Reason.UNPACKS_TOO_LARGE)
                await asyncio.wait([exchange], timeout=SIZE_CHECK_SECONDS)
        finally:
            worker.kill()
    if worker.returncode != 0:
        raise UnusableFileError(_reason_for_failure(folder, worker.returncode))
    return exchange.result()


def _exchange(worker: "Popen[bytes]", job: object, part_type: type[Part]) -> list[Part]:
    """Send the job to the worker, and parse each line that it writes as one part, until it has ended."""
    assert worker.stdin
    assert worker.stdout
    adapter = TypeAdapter(part_type)
    with suppress(BrokenPipeError), worker.stdin:
        pickle.dump(job, worker.stdin)
    # A worker that dies can leave half a line.
    parts = [adapter.validate_json(line) for line in worker.stdout if line.endswith(b"\n")]
    worker.wait()
    return parts


def _folder_size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += Path(parent, name).lstat().st_size
    return size


def _reason_for_failure(folder: Path, exit_status: int) -> Reason:
    # A process that a signal ended has the signal's number as a negative status.
    if -exit_status in _REASON_BY_SIGNAL:
        return _REASON_BY_SIGNAL[-exit_status]
    with (folder / _LOG_FILE).open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _LOG_TAIL_BYTES))
        log = file.read()
    if _OUT_OF_MEMORY.search(log):
        return Reason.TOO_HEAVY
    if _OUT_OF_DISK.search(log):
        return Reason.NO_ROOM
    if exit_status in REASON_BY_STATUS:
        return REASON_BY_STATUS[exit_status]
    logger.error("A file's worker crashed with status %d: %r", exit_status, log[-1000:])
    return Reason.DAMAGED
