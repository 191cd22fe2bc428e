"""Makes the clone's `.venv` from a lock file. Uses the standard library alone, since nothing else exists yet."""

import hashlib
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def ensure(lock_name: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before anything has checked)
        sys.exit(f"deeptutor-mcp needs Python 3.11 or later, and python3 is {sys.version.split()[0]}.")
    # Raspberry Pi OS can run a 32-bit Python on a 64-bit kernel, so the machine's name does not tell.
    if sys.maxsize <= 2**32:
        sys.exit("deeptutor-mcp needs a 64-bit system, and this one is 32-bit. Install the 64-bit Raspberry Pi OS.")
    lock = ROOT / lock_name
    stamp = VENV / f"{lock_name.replace('/', '-')}.installed"
    wanted = hashlib.sha256(lock.read_bytes()).hexdigest()
    # Fails too when a system upgrade has taken away the Python that the environment was made with.
    if not (PYTHON.exists() and _succeeds(PYTHON, "-c", "import pip", stderr=subprocess.DEVNULL)):
        print("Creating the environment in .venv...", file=sys.stderr)
        if not _succeeds(sys.executable, "-m", "venv", "--clear", VENV):
            sys.exit("Python could not create an environment. On Debian or Ubuntu: sudo apt install python3-venv")
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing the packages in {lock_name}...", file=sys.stderr)
        pip = (PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
        (usable := VENV / "usable.lock").write_text(_without_what_has_no_wheel(lock.read_text()))
        if not _succeeds(*pip, "--require-hashes", "--no-deps", "--requirement", usable):
            sys.exit("Installing failed; the reason is above. Run this again to retry.")
        stamp.write_text(wanted)


def become(*arguments: str) -> None:
    """Replace this process with the environment's Python, so that signals reach it."""
    os.chdir(ROOT)
    os.execv(PYTHON, [PYTHON, *arguments])


def _without_what_has_no_wheel(lock: str) -> str:
    """Anki's package needs glibc 2.35 on Linux, which a lock file cannot say. Only Anki's formats need it."""
    library, version = platform.libc_ver()
    if sys.platform != "linux" or (library == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 35)):
        return lock
    print("This system is too old for Anki's package. Everything but Anki's files will work.", file=sys.stderr)
    return re.sub(r"(?m)^anki==.*\n(?: +--hash.*\n)*", "", lock)


def _succeeds(*command: object, stderr: int = 2) -> bool:
    return subprocess.run(command, stdout=sys.stderr, stderr=stderr, check=False).returncode == 0
