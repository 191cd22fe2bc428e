"""The worker's side of a job: the process limits itself, does the job, writes its answer and ends.

Nothing in a learner's file is trusted. Time is limited as CPU time, which a busy machine does not use up.
"""

import gc
import json
import os
import pickle
import resource
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from deeptutor_mcp.material.formats import MAX_UNPACKED_BYTES
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

# The files in the folder that a worker shares with the service.
THE_FILE = "file"
JOB_FILE = "job.pickle"
OUTCOME_FILE = "outcome.jsonl"
REFUSAL_FILE = "refusal"

# A deck is millions of objects that all stay in use, so Python's usual search for garbage after every 700 is wasted.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def serve_one_job(work: Callable[[Any, Path], Iterable[object]]) -> None:
    """Do the job in the folder that the command line names.

    `work` takes the job and the path of the learner's file, and gives the outcome in parts. Each part is written as
    one line of JSON, so that the service can answer other calls while it reads them.
    """
    folder = Path(sys.argv[1])
    _limit_this_process(memory_bytes=int(sys.argv[2]), cpu_seconds=int(sys.argv[3]))
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        # Only the service writes a pickle, and only a worker reads one.
        with (folder / JOB_FILE).open("rb") as file:
            job = pickle.load(file)
        _write_lines(folder / OUTCOME_FILE, work(job, folder / THE_FILE))
    except UnusableFileError as error:
        # The service looks in the log for a lack of memory or disk behind the refusal.
        traceback.print_exc()
        (folder / REFUSAL_FILE).write_text(error.reason.name)
    except OSError:
        traceback.print_exc()
        (folder / REFUSAL_FILE).write_text(Reason.NO_ROOM.name)
    # A normal exit would free every object one by one, while the learner waits.
    sys.stderr.flush()
    os._exit(0)


def _write_lines(path: Path, parts: Iterable[object]) -> None:
    encoder = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"), default=vars)
    with path.open("w", encoding="utf-8", errors="replace") as file:
        for part in parts:
            file.write(encoder.encode(part) + "\n")


def _limit_this_process(memory_bytes: int, cpu_seconds: int) -> None:
    limits = {
        resource.RLIMIT_DATA: memory_bytes,
        resource.RLIMIT_CPU: cpu_seconds,
        resource.RLIMIT_FSIZE: MAX_UNPACKED_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        # The system may have set a lower limit already.
        with suppress(ValueError):
            resource.setrlimit(kind, (limit, limit))
    # Python ignores this signal, which is how the service learns that a file grew over its limit.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.umask(0o077)
