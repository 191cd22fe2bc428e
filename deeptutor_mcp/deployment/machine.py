"""What this machine has: its time zone, this program's own files, and a DeepTutor that is installed or running."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import tzlocal

from deeptutor_mcp.settings.values import check_timezone, is_on_loopback

# Not resolved: an environment's interpreter is a link, and following it leaves the environment.
PYTHON = Path(sys.executable)
# The clone, or the folder that a wheel was installed into.
ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Installation:
    python: Path
    home: Path


@dataclass(frozen=True)
class Listener:
    address: str
    # None for another user's process.
    pid: int | None

    @property
    def is_exposed(self) -> bool:
        return not ip_address(self.address.removeprefix("::ffff:")).is_loopback


def timezone() -> str | None:
    try:
        return check_timezone(tzlocal.get_localzone_name() or "")
    except (LookupError, ValueError, OSError):
        return None


def listeners_at(url: str) -> list[Listener]:
    """Empty for another machine's address, and where the system does not tell."""
    try:
        sockets = psutil.net_connections("tcp") if is_on_loopback(url) else []
    except psutil.Error:
        return []
    return [
        Listener(each.laddr.ip, each.pid)
        for each in sockets
        if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == urlsplit(url).port
    ]


def exposed_address(url: str) -> str | None:
    """Where the server at that loopback URL also listens beyond loopback."""
    return next((each.address for each in listeners_at(url) if each.is_exposed), None)


def has_deeptutor_command() -> bool:
    return shutil.which("deeptutor") is not None


def installation_behind(base_url: str) -> Installation | None:
    """The interpreter and home of the DeepTutor that listens there."""
    return next(
        (each for each in _candidates(base_url) if (each.home / "data").is_dir() and _has_deeptutor(each)), None
    )


def _candidates(base_url: str) -> Iterator[Installation]:
    for listener in listeners_at(base_url):
        with contextlib.suppress(psutil.Error, LookupError):
            if listener.pid:
                process = psutil.Process(listener.pid)
                folder, variables, program = Path(process.cwd()), process.environ(), process.cmdline()[0]
                if python := program if "/" in program else shutil.which(program, path=variables.get("PATH")):
                    yield Installation(_plain(folder / python), _plain(folder / variables.get("DEEPTUTOR_HOME", "")))
    # Another user's process hides all that.
    if (command := shutil.which("deeptutor")) and (home := os.environ.get("DEEPTUTOR_HOME")):
        yield Installation(Path(command).resolve().with_name("python"), _plain(Path(home).expanduser()))


def _plain(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (Path.resolve would follow links)


def _has_deeptutor(installation: Installation) -> bool:
    # Whatever else holds the port must not be started a second time.
    if not installation.python.name.startswith("python"):
        return False
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('deeptutor'))"
    try:
        return subprocess.run([installation.python, "-P", "-c", probe], capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
