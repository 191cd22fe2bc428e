"""Finds the servers that listen on this machine, and a DeepTutor that is installed or running here."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import is_on_loopback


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


def installation_behind(base_url: str, home: Path | None = None) -> Installation | None:
    """The interpreter and home of the DeepTutor that listens there. `home` is for when its process does not tell."""
    candidates = _candidates(base_url, home)
    return next((each for each in candidates if (each.home / "data").is_dir() and _has_deeptutor(each)), None)


def likely_home(settings: Settings) -> Path | None:
    root = settings.kb_root and _plain(settings.kb_root)
    return settings.home or (root.parents[1] if root and root.parent.name == "data" else None)


def _candidates(base_url: str, home: Path | None) -> Iterator[Installation]:
    for listener in listeners_at(base_url):
        with contextlib.suppress(psutil.Error, LookupError):
            # Root sees everyone's processes, and must not run another user's program.
            if listener.pid and (process := psutil.Process(listener.pid)).username() == psutil.Process().username():
                folder, variables, program = Path(process.cwd()), process.environ(), process.cmdline()[0]
                if python := program if "/" in program else shutil.which(program, path=variables.get("PATH")):
                    yield Installation(_plain(folder / python), _plain(folder / variables.get("DEEPTUTOR_HOME", "")))
    # Another user's process hides all that.
    if home:
        yield from (Installation(_plain(home / name / "bin/python"), _plain(home)) for name in (".venv", "venv"))
        if command := shutil.which("deeptutor"):
            yield Installation(Path(command).resolve().with_name("python"), _plain(home))


def _plain(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (Path.resolve would follow links)


def _has_deeptutor(installation: Installation) -> bool:
    # Whatever else holds the port must not be started a second time.
    if not installation.python.name.startswith("python"):
        return False
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('deeptutor'))"
    try:
        if os.geteuid() == 0 and installation.python.parent.stat().st_uid != 0:
            return False
        return subprocess.run([installation.python, "-P", "-c", probe], capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
