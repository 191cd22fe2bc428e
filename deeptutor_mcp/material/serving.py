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
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from deeptutor_mcp.material.formats import MAX_UNPACKED_BYTES
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

# The name of the learner's file, in the folder that a worker shares with the service.
THE_FILE = "file"
# On the command line of a worker that is started before its file has arrived.
STARTED_AHEAD = "--ahead"
# A worker that refuses a file tells the service why by its exit status, counted from 10.
REASON_BY_STATUS = dict(enumerate(Reason, 10))

# A deck is millions of objects that all stay in use, so Python's usual search for garbage after every 700 is wasted.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def serve_one_job(work: Callable[[Any, Path], Iterable[object]]) -> None:
    """Do the job that comes on standard input, with the folder to do it in and the learner's time zone.

    `work` takes the job and the path of the learner's file, and gives the outcome in parts. Each part is written as
    one line of JSON, so that the service can answer other calls while it reads them.
    """
    _limit_this_process(memory_bytes=int(sys.argv[1]), cpu_seconds=int(sys.argv[2]))
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = 0
    with os.fdopen(os.dup(1), "wb") as outcome:
        # Point standard output at standard error, so that what a library prints stays out of the outcome.
        os.dup2(2, 1)
        try:
            # Only the service writes a pickle, and only a worker reads one.
            job, folder, timezone = pickle.load(sys.stdin.buffer)
            os.environ.update(TZ=timezone, TMPDIR=folder)
            time.tzset()
            for part in work(job, Path(folder, THE_FILE)):
                outcome.write(_as_json(part) + b"\n")
        except (UnusableFileError, OSError) as error:
            refusal = error.reason if isinstance(error, UnusableFileError) else Reason.NO_ROOM
            status = next(number for number, reason in REASON_BY_STATUS.items() if reason is refusal)
            # The service looks in the log for a lack of memory or disk behind the refusal.
            with suppress(OSError):
                traceback.print_exc()
    # A normal exit would free every object one by one, while the learner waits.
    os._exit(status)


def _as_json(part: object) -> bytes:
    try:
        return orjson.dumps(part, default=tuple)
    except orjson.JSONEncodeError:
        # orjson is five times as fast, but refuses half of a surrogate pair, which a damaged file can have.
        return json.dumps(part, ensure_ascii=False, default=vars).encode(errors="replace")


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
    # Python ignores this signal by default. Dying of it tells the service that a file grew over its limit.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.umask(0o077)
