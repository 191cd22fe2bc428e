"""The command that starts a worker: our code, run by DeepTutor's interpreter here, in a container or over SSH."""

import os
import shlex
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.processes import NO_TELEMETRY
from deeptutor_mcp.settings import Settings

WorkerKind = Literal["retrieval", "grading"]

# -i reads the program from standard input and goes on reading; -P keeps the working directory off the import path.
# None needs quoting, so they can follow any command, even one that passes them through a shell.
_FLAGS = ("-P", "-q", "-i")
_SSH = ("ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-o", "ServerAliveInterval=15")


@dataclass(frozen=True)
class WorkerCommand:
    # The setting to name in the error when the worker does not start.
    variable: str
    argv: tuple[str, ...]
    home: str | None
    kb_root: str | None
    # DEEPTUTOR_HOME for a command that stays on this machine, which would not inherit it from the env file.
    local_home: Path | None = None

    @property
    def environment(self) -> dict[str, str]:
        """Our environment, without our own settings and secrets."""
        ours = ("DEEPTUTOR_MCP_", "DEEPTUTOR_TOKEN", "DEEPTUTOR_PASSWORD", "PYTHONSTARTUP")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        if self.local_home:
            inherited["DEEPTUTOR_HOME"] = str(self.local_home.absolute())
        return inherited

    def program(self, give_up_seconds: float, *, trial: bool = False, job: WorkerKind = "retrieval") -> bytes:
        """The worker's source as one line, to send to the interpreter."""
        serving = (files(__package__) / "serving.py").read_text(encoding="utf-8")
        worker = (files(__package__) / f"{job}.py").read_text(encoding="utf-8")
        config = {"home": self.home, "kb_root": self.kb_root, "give_up_seconds": give_up_seconds, "trial": trial}
        # Set by the program itself, because an environment does not cross SSH or `docker exec`.
        no_telemetry = f"import os; os.environ.update({NO_TELEMETRY!a})"
        return f"{no_telemetry}; exec({serving!a}); exec({worker!a}); main({config!a}, load)\n".encode()


def worker_command(settings: Settings) -> WorkerCommand | None:
    """The command that the settings describe. If they name both an interpreter and an SSH target, SSH is not used."""
    if settings.python_command:
        argv = (*shlex.split(settings.python_command), *_FLAGS)
        return WorkerCommand("DEEPTUTOR_PYTHON_COMMAND", argv, settings.remote_home, None, settings.home)
    if settings.python:
        kb_root = str(settings.kb_root.absolute()) if settings.kb_root else None
        home = str(settings.home.absolute()) if settings.home else None
        return WorkerCommand("DEEPTUTOR_PYTHON", (str(settings.python), *_FLAGS), home, kb_root)
    if settings.ssh_target and settings.remote_cli:
        cli = settings.remote_cli
        quoted = f"~/{shlex.quote(cli[2:])}" if cli.startswith("~/") else shlex.quote(cli)
        # The command may be a link into its environment, as pipx makes.
        script = f'exec "$(dirname "$(readlink -f "$(command -v {quoted})")")/python" {" ".join(_FLAGS)}'
        argv = (*_SSH, "--", settings.ssh_target, shlex.join(["sh", "-c", script]))
        return WorkerCommand("DEEPTUTOR_SSH_TARGET and DEEPTUTOR_REMOTE_CLI", argv, settings.remote_home, None)
    return None


def found_command(settings: Settings) -> WorkerCommand | None:
    """The command that the settings describe. If they have only DEEPTUTOR_KB_ROOT, look for the interpreter.

    The search blocks. It is for users of the existing adapter, who set only that variable.
    """
    command = worker_command(settings)
    if command or not settings.kb_root:
        return command
    # Imported here to keep psutil out of the service's memory.
    from deeptutor_mcp.upstream.local import installation_behind, likely_home

    if not settings.kb_root.is_dir():
        raise SetupError("DEEPTUTOR_KB_ROOT is not a folder on this machine. The owner should correct it.")
    found = installation_behind(settings.base_url, likely_home(settings))
    if found:
        return worker_command(settings.model_copy(update={"python": found.python, "home": found.home}))
    raise SetupError(
        "DEEPTUTOR_KB_ROOT is set, but DeepTutor's interpreter was not found. The owner should add "
        "DEEPTUTOR_PYTHON (the python in DeepTutor's environment) and DEEPTUTOR_HOME (the folder that holds its "
        "data folder), or for Docker DEEPTUTOR_PYTHON_COMMAND."
    )
