"""This machine's time zone, and where this program lies on it."""

import sys
from pathlib import Path

import tzlocal

from deeptutor_mcp.settings.values import check_timezone

# Not resolved: an environment's interpreter is a link, and following it leaves the environment.
PYTHON = Path(sys.executable)
# The clone, or the folder that a wheel was installed into.
ROOT = Path(__file__).resolve().parents[2]


def timezone() -> str | None:
    try:
        return check_timezone(tzlocal.get_localzone_name() or "")
    except (LookupError, ValueError, OSError):
        return None
