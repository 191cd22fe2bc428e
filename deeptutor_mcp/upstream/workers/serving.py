"""Runs under DeepTutor's interpreter, not ours, and serves a worker's requests: one JSON object a line, each way.

This file and the worker arrive as text on standard input. They need no installing, and can import nothing of ours.
"""

import asyncio
import faulthandler
import json
import os
import queue
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Starts each answer, to tell it from whatever else is printed, as by a login shell over SSH.
ANSWER_PREFIX = "deeptutor-mcp "

# A worker's `load` takes the configuration. It returns the async request handler, and what to report at the start.
Load = Callable[[dict[str, Any]], tuple[Any, dict[str, Any]]]


def _load_as_a_trial(load: Load, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Load the worker only to see that it can be loaded, for the doctor, and leave DeepTutor's home untouched.

    Importing DeepTutor fills its home with folders, so it is given a throwaway one.
    """
    home = Path(os.environ.get("DEEPTUTOR_HOME", "")).expanduser().absolute()
    if not (home / "data").is_dir():
        raise FileNotFoundError(f"{home} has no data folder, so it is not DeepTutor's home")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DEEPTUTOR_HOME"] = scratch
        return load(config | {"data": home / "data"})


def _read_requests(requests: "queue.Queue[bytes]") -> None:
    with os.fdopen(0, "rb", closefd=False) as pipe:
        for line in pipe:
            requests.put(line)
    # The pipe has closed, so the service has stopped or was killed.
    os._exit(0)


def _serve(config: dict[str, Any], load: Load) -> None:
    """Load the worker, report the result, and answer requests in turn. `WorkerCommand.program` writes `config`."""
    # DeepTutor logs to standard output, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def answer(**message: object) -> None:
        # The first newline ends any line that something else has left unfinished.
        print(f"\n{ANSWER_PREFIX}{json.dumps(message, default=str)}", file=answers, flush=True)

    requests: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    try:
        if config["home"]:
            os.chdir(Path(config["home"]).expanduser())
            os.environ["DEEPTUTOR_HOME"] = str(Path.cwd())
        respond, report = _load_as_a_trial(load, config) if config["trial"] else load(config)
    except Exception as error:
        answer(problem="failed", detail=f"{type(error).__name__}: {error}")
        return
    answer(**report)
    with asyncio.Runner() as runner:
        while True:
            # This timer limits first the wait for a request, and then the work on it. It ends the process even in
            # native code, or if a dead SSH link never closes the pipe.
            faulthandler.dump_traceback_later(config["give_up_seconds"], exit=True)
            request = json.loads(requests.get())
            faulthandler.dump_traceback_later(config["give_up_seconds"], exit=True)
            try:
                answer(**runner.run(respond(request)))
            except Exception as error:
                answer(problem="failed", detail=f"{type(error).__name__}: {error}"[:500])


def main(config: dict[str, Any], load: Load) -> None:
    try:
        _serve(config, load)
    finally:
        # Returning would leave the interpreter at its prompt, reading requests as code.
        sys.stderr.flush()
        os._exit(1)
