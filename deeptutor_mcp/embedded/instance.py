"""Runs an embedded DeepTutor on loopback for as long as we run."""

import contextlib
import subprocess
from pathlib import Path
from typing import Self

import httpx
from filelock import FileLock, Timeout

from deeptutor_mcp.embedded.child import ChildServer
from deeptutor_mcp.embedded.home import RUNNING_LOCK, USERNAME, environment_for, password_file, pointed_at, prepare_home
from deeptutor_mcp.embedded.moving import follow_move
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder, read_secret
from deeptutor_mcp.settings import Settings


class EmbeddedDeepTutor:
    def __init__(self, python: Path, home: Path) -> None:
        self.python = python
        self.home = home
        self.log = home / "server.log"
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            make_private_folder(self.home)
            try:
                stack.enter_context(FileLock(self.home / RUNNING_LOCK, timeout=0))
            except Timeout:
                raise SetupError(f"Another deeptutor-mcp is running the DeepTutor in {self.home}. Stop it.") from None
            follow_move(self.home / "data")
            self._port = prepare_home(self.home, self.python)
            self.url = f"http://127.0.0.1:{self._port}"
            launcher = Path(__file__).with_name("launcher.py")
            command = (self.python, "-P", launcher, "serve", "--host", "127.0.0.1", "--port", str(self._port))
            self._child = ChildServer("DeepTutor", command, environment_for(self.home), self.log)
            stack.enter_context(self._child.running(f"{self.url}/health/ready"))
            self._register_owner()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        return self._child.process

    def connected(self, settings: Settings) -> Settings:
        """Return the settings, pointed at this DeepTutor."""
        return pointed_at(settings, self.home, self._port).model_copy(update={"python": self.python})

    def _register_owner(self) -> None:
        """Make sure that the owner can sign in. In a new home, the first user to register becomes administrator."""
        account = {"username": USERNAME, "password": read_secret(password_file(self.home), "The embedded password")}
        with httpx.Client(base_url=self.url, trust_env=False, timeout=60) as client:
            can_sign_in = client.post("/api/auth/login", json=account).is_success
            if not (can_sign_in or client.post("/api/auth/register", json=account).is_success):
                raise SetupError(f"Put the password of DeepTutor's user {USERNAME} in {password_file(self.home)}.")
