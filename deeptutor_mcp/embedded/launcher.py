"""Runs under DeepTutor's interpreter, not ours: starts its command line and ends it when our process ends.

Standard input is a pipe that only the parent holds, so it closes even if the parent is killed outright.
"""

import os
import runpy
import signal
import threading
import time

GRACE_SECONDS = 10


def _stop_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os.killpg(0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    # Only this thread keeps the pipe. DeepTutor and its children get an empty standard input.
    threading.Thread(target=_stop_with_parent, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    runpy.run_module("deeptutor_cli", run_name="__main__")
