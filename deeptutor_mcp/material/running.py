"""The service's side of a job: starts a worker on a folder, watches it, and reads its answer."""

import asyncio
import logging
import os
import pickle
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from deeptutor_mcp.material.formats import MAX_UNPACKED_BYTES
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import JOB_FILE, OUTCOME_FILE, REFUSAL_FILE

Part = TypeVar("Part")

logger = logging.getLogger(__name__)

MEMORY_BYTES = 768 * 1024 * 1024
CPU_SECONDS = 900
# A package is unpacked, imported and copied from. The system can limit one file's size, but not a folder's.
MAX_FOLDER_BYTES = 3 * MAX_UNPACKED_BYTES
SIZE_CHECK_SECONDS = 0.5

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

    Raises UnusableFileError if the worker refuses the file or dies.
    """
    try:
        await asyncio.to_thread(_write_job, folder, job)
        exit_status = await _run_process(module, folder, timezone)
        return await asyncio.to_thread(_read_outcome, folder, exit_status, part_type)
    except OSError:
        raise UnusableFileError(Reason.NO_ROOM) from None


def _write_job(folder: Path, job: object) -> None:
    (folder / REFUSAL_FILE).unlink(missing_ok=True)
    # Pickle writes to a file in small pieces, and other threads run between them.
    with (folder / JOB_FILE).open("wb") as file:
        pickle.dump(job, file)


async def _run_process(module: str, folder: Path, timezone: str) -> int:
    # The worker's environment has none of the service's secrets.
    environment = {"TZ": timezone, "TMPDIR": str(folder), "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-P", "-X", "utf8", "-m", module, str(folder), str(MEMORY_BYTES), str(CPU_SECONDS)]
    with (folder / _LOG_FILE).open("wb") as log:
        worker = await asyncio.create_subprocess_exec(
            *command, env=environment, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        while True:
            with suppress(TimeoutError):
                return await asyncio.wait_for(worker.wait(), SIZE_CHECK_SECONDS)
            if await asyncio.to_thread(_folder_size, folder) > MAX_FOLDER_BYTES:
                raise UnusableFileError(Reason.UNPACKS_TOO_LARGE)
    finally:
        if worker.returncode is None:
            worker.kill()
            await worker.wait()


def _folder_size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += Path(parent, name).lstat().st_size
    return size


def _read_outcome(folder: Path, exit_status: int, part_type: type[Part]) -> list[Part]:
    if exit_status != 0 or (folder / REFUSAL_FILE).exists():
        raise UnusableFileError(_reason_for_failure(folder, exit_status))
    adapter = TypeAdapter(part_type)
    with (folder / OUTCOME_FILE).open("rb") as lines:
        return [adapter.validate_json(line) for line in lines]


def _reason_for_failure(folder: Path, exit_status: int) -> Reason:
    if -exit_status in _REASON_BY_SIGNAL:
        return _REASON_BY_SIGNAL[-exit_status]
    log = _tail_of(folder / _LOG_FILE)
    if _OUT_OF_MEMORY.search(log):
        return Reason.TOO_HEAVY
    if _OUT_OF_DISK.search(log):
        return Reason.NO_ROOM
    if exit_status == 0:
        return Reason[(folder / REFUSAL_FILE).read_text()]
    logger.error("A file's worker crashed with status %d: %r", exit_status, log[-1000:])
    return Reason.DAMAGED


def _tail_of(log: Path) -> bytes:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        return file.read()
