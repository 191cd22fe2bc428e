"""Installs DeepTutor in an environment of its own, because it pins an MCP SDK older than ours."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder

logger = logging.getLogger(__name__)

DEEPTUTOR_VERSION = "1.6.15"
UV_VERSION = "0.13.15"
# Written by scripts/lock.
LOCK = Path(__file__).with_name("deeptutor.lock")
DISK_GB = 1.1
IS_64_BIT = sys.maxsize > 2**32
NEEDS_64_BITS = "Install the 64-bit Raspberry Pi OS, or run DeepTutor on another machine and set DEEPTUTOR_BASE_URL."


def python_in(folder: Path, version: str = DEEPTUTOR_VERSION) -> Path:
    return folder / f"env-{version}" / "bin" / "python"


def install_deeptutor(folder: Path, version: str = DEEPTUTOR_VERSION) -> Path:
    """Install DeepTutor unless it is there, and return its interpreter. An installation that was cut off starts over.

    The lock file covers DEEPTUTOR_VERSION only. Any other version gets the latest dependencies.
    """
    if not IS_64_BIT:
        raise SetupError(f"DeepTutor's packages do not exist for a 32-bit system. {NEEDS_64_BITS}")
    make_private_folder(folder)
    python = python_in(folder, version)
    log = folder / "install.log"
    environment = python.parents[1]
    # These two files record the Python version and the lock file of the last installation that finished.
    finished = environment / "installed"
    lock_stamp = environment / "locked-as"
    # After the system is upgraded to another Python, the environment's packages no longer work.
    built_for = f"{sys.version_info.major}.{sys.version_info.minor}"
    lock_digest = hashlib.sha256(LOCK.read_bytes()).hexdigest()
    with FileLock(folder / "install.lock"):
        works = python.exists() and _file_holds(finished, built_for)
        if works and (version != DEEPTUTOR_VERSION or _file_holds(lock_stamp, lock_digest)):
            return python
        log.write_bytes(b"")
        doing = "Updating" if works else "Installing"
        with _progress(f"{doing} DeepTutor {version} in {environment}, about {DISK_GB} GB. This can take minutes."):
            if not (works or _run(log, sys.executable, "-m", "venv", "--clear", environment)):
                raise SetupError("Python could not create an environment. On Debian or Ubuntu, install python3-venv.")
            is_installed = _install(python, version, log)
        if is_installed:
            finished.write_text(built_for)
            lock_stamp.write_text(lock_digest)
        elif works:
            logger.warning("DeepTutor's packages could not be updated, so the earlier ones are used. See %s.", log)
        else:
            reason = "\n".join(log.read_text(errors="replace").strip().splitlines()[-3:])
            raise SetupError(f"Installing DeepTutor failed. Run this again to retry. The end of {log}:\n{reason}")
    return python


def _file_holds(path: Path, text: str) -> bool:
    return path.exists() and path.read_text() == text


@contextmanager
def _progress(line: str) -> Iterator[None]:
    """Show the line with a spinner on a terminal, or else log it."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status(Text(line)):
            yield
    else:
        logger.info("%s", line)
        yield


def _install(python: Path, version: str, log: Path) -> bool:
    """Install the packages, and return whether that worked."""
    cache = python.parents[1] / "downloads"
    uv_lock = python.parents[1] / "uv.lock"
    uv_lock.write_text("".join(re.findall(r"^uv==.*\n(?: +--hash.*\n)+", LOCK.read_text(), re.MULTILINE)))
    from_lock = ("--no-deps", "--require-hashes", "--requirement")
    packages = (*from_lock, LOCK) if version == DEEPTUTOR_VERSION else (f"deeptutor=={version}",)
    pip = (python, "-m", "pip", "install", "--disable-pip-version-check", "--no-cache-dir", "--ignore-requires-python")
    uv = (python, "-m", "uv", "pip", "install", "--no-config", "--cache-dir", cache, "--python", python)
    try:
        # uv is much faster, but only pip knows a mirror that is set in pip's configuration.
        uv_succeeded = _run(log, *pip, *from_lock, uv_lock) and _run(log, *uv, *packages)
        return uv_succeeded or _run(log, *pip, *packages)
    finally:
        # uv hard-links installed files to its cache, and DeepTutor cannot index while a file has a second link.
        shutil.rmtree(cache, ignore_errors=True)


def _run(log: Path, *command: str | Path) -> bool:
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "UV_LINK_MODE")}
    with log.open("ab") as output:
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=variables)
    return ran.returncode == 0
