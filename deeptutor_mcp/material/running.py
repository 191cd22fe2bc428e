"""Runs a worker on a folder, and takes its answer."""

import asyncio
import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from deeptutor_mcp.material.formats import MAX_UNPACKED_BYTES
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import JOB_FILE, OUTCOME_FILE, REFUSAL_FILE

Outcome = TypeVar("Outcome")

logger = logging.getLogger(__name__)

# A package is unpacked, imported and copied from. The system can limit one file's size, but not a folder's.
MAX_FOLDER_BYTES = 3 * MAX_UNPACKED_BYTES
LOOK_SECONDS = 0.5

_LOG_FILE = "worker.log"
_STOPPED_BY: dict[int, Reason] = {signal.SIGXFSZ: Reason.UNPACKS_TOO_LARGE} | dict.fromkeys(
    (signal.SIGXCPU, signal.SIGKILL, signal.SIGABRT), Reason.TOO_HEAVY
)


async def run_worker(
    module: str, folder: Path, job: object, outcome_type: type[Outcome], timezone: str = "UTC"
) -> Outcome:
    """Raises UnusableFileError for a refusal."""
    try:
        await asyncio.to_thread(_write_job, folder, job)
        status = await _run(module, folder, timezone)
        return await asyncio.to_thread(_outcome_in, folder, status, outcome_type)
    except OSError:
        raise UnusableFileError(Reason.NO_ROOM) from None


def _write_job(folder: Path, job: object) -> None:
    (folder / REFUSAL_FILE).unlink(missing_ok=True)
    (folder / JOB_FILE).write_bytes(TypeAdapter(type(job)).dump_json(job, exclude_defaults=True))


async def _run(module: str, folder: Path, timezone: str) -> int:
    # None of the service's secrets are in its environment.
    environment = {"TZ": timezone, "TMPDIR": str(folder), "PYTHONPATH": str(Path(__file__).parents[2])}
    with (folder / _LOG_FILE).open("wb") as log:
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-X", "utf8", "-m", module, folder),
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        while True:
            with suppress(TimeoutError):
                return await asyncio.wait_for(worker.wait(), LOOK_SECONDS)
            if await asyncio.to_thread(_size_of, folder) > MAX_FOLDER_BYTES:
                raise UnusableFileError(Reason.UNPACKS_TOO_LARGE)
    finally:
        if worker.returncode is None:
            worker.kill()
            await worker.wait()


def _size_of(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += Path(parent, name).stat().st_size
    return size


def _outcome_in(folder: Path, status: int, outcome_type: type[Outcome]) -> Outcome:
    if (folder / REFUSAL_FILE).exists():
        raise UnusableFileError(Reason[(folder / REFUSAL_FILE).read_text()])
    if status == 0:
        return TypeAdapter(outcome_type).validate_json((folder / OUTCOME_FILE).read_bytes())
    if -status not in _STOPPED_BY:
        logger.error("A file's worker crashed: %r", (folder / _LOG_FILE).read_bytes()[-1000:])
    raise UnusableFileError(_STOPPED_BY.get(-status, Reason.DAMAGED))
