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
class LocalDeepTutor:
    python: Path
    home: Path


@dataclass(frozen=True)
class ListeningSocket:
    address: str
    # None for another user's process.
    pid: int | None

    @property
    def is_exposed(self) -> bool:
        return not ip_address(self.address.removeprefix("::ffff:")).is_loopback


def listeners_at(url: str) -> list[ListeningSocket]:
    """The sockets that listen on the URL's port. None are found for another machine, or if the system does not tell."""
    try:
        sockets = psutil.net_connections("tcp") if is_on_loopback(url) else []
    except psutil.Error:
        return []
    return [
        ListeningSocket(each.laddr.ip, each.pid)
        for each in sockets
        if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == urlsplit(url).port
    ]


def exposed_address(url: str) -> str | None:
    """An address other than loopback on which the server at this loopback URL also listens, or None."""
    return next((each.address for each in listeners_at(url) if each.is_exposed), None)


def has_deeptutor_command() -> bool:
    return shutil.which("deeptutor") is not None


def installation_behind(base_url: str, home: Path | None) -> LocalDeepTutor | None:
    """The interpreter and home of the DeepTutor at that URL. `home` is tried if its process does not show them."""
    candidates = _candidates(base_url, home)
    return next((each for each in candidates if (each.home / "data").is_dir() and _has_deeptutor(each)), None)


def likely_home(settings: Settings) -> Path | None:
    """DEEPTUTOR_HOME, or else the folder above the `data` folder that holds DEEPTUTOR_KB_ROOT."""
    if settings.home or not settings.kb_root:
        return settings.home
    root = _absolute(settings.kb_root)
    return root.parents[1] if root.parent.name == "data" else None


def _candidates(base_url: str, home: Path | None) -> Iterator[LocalDeepTutor]:
    """Where DeepTutor may be installed: as its process shows, and then the usual places."""
    for listener in listeners_at(base_url):
        if not listener.pid:
            continue
        with contextlib.suppress(psutil.Error, LookupError):
            process = psutil.Process(listener.pid)
            # Root sees everyone's processes, and must not run another user's program.
            if process.username() != psutil.Process().username():
                continue
            folder = Path(process.cwd())
            variables = process.environ()
            program = process.cmdline()[0]
            python = program if "/" in program else shutil.which(program, path=variables.get("PATH"))
            if python:
                yield LocalDeepTutor(
                    _absolute(folder / python), _absolute(folder / variables.get("DEEPTUTOR_HOME", ""))
                )
    if home:
        for name in (".venv", "venv"):
            yield LocalDeepTutor(_absolute(home / name / "bin/python"), _absolute(home))
        command = shutil.which("deeptutor")
        if command:
            yield LocalDeepTutor(Path(command).resolve().with_name("python"), _absolute(home))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (Path.resolve would follow links)


def _has_deeptutor(installation: LocalDeepTutor) -> bool:
    """Whether the interpreter can import DeepTutor. As root, one in another user's folder is not even run."""
    # The port may be held by some other program, which must not be started a second time.
    if not installation.python.name.startswith("python"):
        return False
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('deeptutor'))"
    try:
        if os.geteuid() == 0 and installation.python.parent.stat().st_uid != 0:
            return False
        return subprocess.run([installation.python, "-P", "-c", probe], capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
