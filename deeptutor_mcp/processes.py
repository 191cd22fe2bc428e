"""How our processes are set up: their log on standard error, garbage collector, threads and ports, and no telemetry."""

import gc
import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

YOUNG_OBJECTS = 5000
THREAD_TURN_SECONDS = 0.0002

# These keep DeepTutor's libraries from reporting to their makers. Every process under DeepTutor's interpreter gets
# them, and so does its web app. Our own dependencies report nothing. Check the list again when a lock file changes.
NO_TELEMETRY = {
    # onnxruntime sends usage events and a device id to Microsoft.
    "ORT_DISABLE_TELEMETRY": "1",
    # huggingface_hub describes the machine in its requests, and hf-xet reports on each download.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # openai-agents uploads each run, with its prompts, to OpenAI.
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    # litellm fetches two tables from GitHub, although it has its own copy of both.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    # Next.js sends usage events to Vercel.
    "NEXT_TELEMETRY_DISABLED": "1",
    # Many other libraries honour this convention.
    "DO_NOT_TRACK": "1",
}


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
    logging.getLogger("deeptutor_mcp").setLevel(logging.INFO)
    # At debug level, the WebSocket library logs a request's path and headers through uvicorn before we can refuse it.
    logging.getLogger("uvicorn.error").addFilter(_is_not_from_websockets)


def _is_not_from_websockets(record: logging.LogRecord) -> bool:
    return "websockets" not in Path(record.pathname).parts


def tune_process() -> None:
    """Set the garbage collector and the threads for a service that runs for months on a small machine."""
    # By default the collector walks the objects of every call in flight again and again, and at times the whole SDK.
    gc.collect()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    # A thread gives up the GIL at each SQL statement. Beside a busy thread, it waits this long to get the GIL back.
    sys.setswitchinterval(THREAD_TURN_SECONDS)


def try_port(port: int) -> int:
    """Return `port`, or any free one for 0. Raise OSError if it is taken on loopback."""
    with socket.create_server(("127.0.0.1", port)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def in_background(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `work` in a thread. When the block ends, set the event that `work` was given, and wait until it returns."""
    stopping = threading.Event()
    thread = threading.Thread(target=work, args=(stopping,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
