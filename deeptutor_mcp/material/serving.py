"""A worker's own side: it takes its limits, does one job, and ends.

Nothing in a file is trusted. Time is limited as CPU time, which a busy machine does not use up.
"""

import os
import resource
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from deeptutor_mcp.material.formats import MAX_UNPACKED_BYTES
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

MEMORY_BYTES = 768 * 1024 * 1024
CPU_SECONDS = 900

# In the folder that a worker shares with the service: the learner's file, the job, and one of two answers.
THE_FILE, JOB_FILE, OUTCOME_FILE, REFUSAL_FILE = "file", "job.json", "outcome.json", "refusal"


def serve_one_job(job_type: type, work: Callable[[Any, Path], object]) -> None:
    """`work` takes the job and the path of the learner's file."""
    _take_limits()
    folder = Path(sys.argv[1])
    try:
        outcome = work(TypeAdapter(job_type).validate_json((folder / JOB_FILE).read_bytes()), folder / THE_FILE)
        (folder / OUTCOME_FILE).write_bytes(TypeAdapter(type(outcome)).dump_json(outcome, exclude_defaults=True))
        return
    except UnusableFileError as error:
        reason = error.reason
    except MemoryError:
        reason = Reason.TOO_HEAVY
    except OSError:
        reason = Reason.NO_ROOM
    (folder / REFUSAL_FILE).write_text(reason.name)


def _take_limits() -> None:
    limits = {
        resource.RLIMIT_DATA: MEMORY_BYTES,
        resource.RLIMIT_CPU: CPU_SECONDS,
        resource.RLIMIT_FSIZE: MAX_UNPACKED_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    for kind, most in limits.items():
        # The system may have set a lower one already.
        with suppress(ValueError):
            resource.setrlimit(kind, (most, most))
    os.umask(0o077)
