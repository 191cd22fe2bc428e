"""The interpreter that this program runs under, for files that must name it."""

import os
import sys
from pathlib import Path

from deeptutor_mcp.errors import SetupError

# Not resolved: an environment's interpreter is a link, and following it leaves the environment.
PYTHON = Path(sys.executable)


def refuse_a_passing_environment() -> None:
    """For a command that writes this interpreter's path down. uvx and `pipx run` keep theirs in a tagged cache."""
    if any(os.access(folder / "CACHEDIR.TAG", os.F_OK) for folder in PYTHON.parents[1].parents):
        raise SetupError(
            f"This program runs from a cache, {PYTHON.parents[1]}, which may be emptied at any time. Install it first, "
            "with `uv tool install` or `pipx install` in place of `uvx` or `pipx run`, or use a clone."
        )
