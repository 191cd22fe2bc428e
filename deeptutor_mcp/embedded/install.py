"""Installs the real DeepTutor in an environment of its own: it pins an MCP SDK older than ours."""

import logging
import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder

logger = logging.getLogger(__name__)

DEEPTUTOR_VERSION = "1.6.15"
UV_VERSION = "0.13.15"


def python_in(folder: Path, version: str = DEEPTUTOR_VERSION) -> Path:
    return folder / f"env-{version}" / "bin" / "python"


def install_deeptutor(folder: Path, version: str = DEEPTUTOR_VERSION) -> Path:
    """DeepTutor's interpreter. An installation that was cut off is started over."""
    make_private_folder(folder)
    python = python_in(folder, version)
    environment = python.parents[1]
    finished = environment / "installed"
    # A system upgrade to another Python leaves the environment's packages behind.
    built_for = f"{sys.version_info.major}.{sys.version_info.minor}"
    with FileLock(folder / "install.lock"):
        if python.exists() and finished.exists() and finished.read_text() == built_for:
            return python
        logger.info("Installing DeepTutor %s into %s. It takes about 1.3 GB, once.", version, environment)
        if not _run(sys.executable, "-m", "venv", "--clear", environment):
            raise SetupError("Python could not create an environment. On Debian or Ubuntu, install python3-venv.")
        if not _install(python, f"deeptutor=={version}"):
            raise SetupError(f"Installing DeepTutor {version} failed; the reason is above. Run this again to retry.")
        finished.write_text(built_for)
    return python


def _install(python: Path, requirement: str) -> bool:
    pip = (python, "-m", "pip", "install", "--disable-pip-version-check")
    # DeepTutor cannot index documents from hard-linked files, which are uv's default.
    uv = (python, "-m", "uv", "pip", "install", "--no-config", "--link-mode=copy", "--python", python)
    # uv is much faster, but only pip knows a mirror that is set in pip's configuration.
    return (_run(*pip, "--quiet", f"uv=={UV_VERSION}") and _run(*uv, requirement)) or _run(*pip, requirement)


def _run(*command: str | Path) -> bool:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # Progress goes to standard error, with the rest of the start-up messages.
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2, env=environment, check=False).returncode == 0
