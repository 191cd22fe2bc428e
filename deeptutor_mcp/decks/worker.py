"""The deck worker: a process that reads or writes one file, within limits, and ends.

Nothing in a file is trusted. Time is limited as CPU time, which a busy machine does not use up.
"""

import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from deeptutor_mcp.decks.archives import MAX_UNPACKED_BYTES
from deeptutor_mcp.decks.jobs import DECK_FILE, JOB_FILE, OUTCOME_FILE, Job, Outcome
from deeptutor_mcp.decks.reading import read_file, require_anki
from deeptutor_mcp.decks.reasons import Reason, UnusableFileError

MEMORY_BYTES = 768 * 1024 * 1024
CPU_SECONDS = 900


def outcome_of(job: Job, folder: Path) -> Outcome:
    try:
        if job.read:
            return read_file(folder / DECK_FILE, job.read)
        assert job.write
        require_anki()
        from deeptutor_mcp.decks.anki_engine.writing import write_package

        write_package(folder / DECK_FILE, job.write)
        return Outcome()
    except UnusableFileError as error:
        return Outcome(refusal=error.reason.name)
    except MemoryError:
        return Outcome(refusal=Reason.TOO_HEAVY.name)
    except OSError:
        return Outcome(refusal=Reason.NO_ROOM.name)


def main() -> None:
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
    folder = Path(sys.argv[1])
    outcome = outcome_of(TypeAdapter(Job).validate_json((folder / JOB_FILE).read_bytes()), folder)
    (folder / OUTCOME_FILE).write_bytes(TypeAdapter(Outcome).dump_json(outcome, exclude_defaults=True))


if __name__ == "__main__":
    main()
