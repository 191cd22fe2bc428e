"""This machine's time zone, and where this program lies on it."""

import os
import sys
from pathlib import Path

import tzlocal

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings.values import check_timezone

# Not resolved: an environment's interpreter is a link, and following it leaves the environment.
PYTHON = Path(sys.executable)
# The clone, or the folder that a wheel was installed into.
ROOT = Path(__file__).resolve().parents[2]


def refuse_a_passing_environment() -> None:
    """For a command that writes this interpreter's path down. uvx and `pipx run` keep theirs in a tagged cache."""
    if any(os.access(folder / "CACHEDIR.TAG", os.F_OK) for folder in PYTHON.parents[1].parents):
        raise SetupError(
            f"This program runs from a cache, {PYTHON.parents[1]}, which may be emptied at any time. Install it first, "
            "with `uv tool install` or `pipx install` in place of `uvx` or `pipx run`, or use a clone."
        )


def timezone() -> str | None:
    try:
        return check_timezone(tzlocal.get_localzone_name() or "")
    except (LookupError, ValueError, OSError):
        return None
