"""The service's own log, on standard error."""

import logging


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
    logging.getLogger("deeptutor_mcp").setLevel(logging.INFO)
