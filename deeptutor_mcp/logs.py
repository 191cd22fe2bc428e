"""The service's own log, on standard error."""

import logging
from pathlib import Path


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
    logging.getLogger("deeptutor_mcp").setLevel(logging.INFO)
    # At debug level, the WebSocket library logs a request's path and headers through uvicorn before we can refuse it.
    logging.getLogger("uvicorn.error").addFilter(_is_not_from_websockets)


def _is_not_from_websockets(record: logging.LogRecord) -> bool:
    return "websockets" not in Path(record.pathname).parts
