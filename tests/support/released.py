"""Earlier releases, run from the repository's history, to write data as they really did."""

import io
import subprocess
import sys
import tarfile

import pytest
from mcp import StdioServerParameters

from tests.support.client import connected
from tests.support.programs import program
from tests.support.service import ROOT, environment, run, started

FIRST = "d27355f"
SECOND = "ecc020c"
THIRD = "2772658"
_MANAGE = [sys.executable, "-P", "-c", "from deeptutor_mcp.cli.main import main; main()"]

# Its stdio entry, for one workspace.
_SERVE = """
import sys, dataclasses
import deeptutor_mcp.__main__ as entry
usual, workspace = entry.owner_caller, sys.argv.pop()
entry.owner_caller = lambda settings: dataclasses.replace(usual(settings), name="pupil", workspace=workspace or None)
entry.main()
"""


def unpack_release(folder, commit=FIRST):
    # Unpacking again would outdate the bytecode, and make the next start slow.
    if (folder / "deeptutor_mcp").exists():
        return folder
    archive = subprocess.run([program("git"), "archive", commit, "deeptutor_mcp"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy lacks the project's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(files.extractfile(member).read())
    return folder


def earlier_release(folder, state, workspace="", commit=FIRST, **variables):
    env = environment(state, **variables | {"PYTHONPATH": unpack_release(folder, commit)})
    return connected(StdioServerParameters(command=sys.executable, args=["-c", _SERVE, workspace], env=env, cwd=folder))


def earlier_service(folder, state, commit=SECOND, **variables):
    """An earlier release, over HTTP."""
    command = [*_MANAGE, "serve", "--port", "0"]
    return started(command, state, **variables | {"PYTHONPATH": unpack_release(folder, commit)})


def earlier_command(folder, state, commit, *arguments, stdin="", **variables):
    """Run a command of an earlier release, and return its standard output."""
    ran = run([*_MANAGE, *map(str, arguments)], state, stdin, **variables, PYTHONPATH=unpack_release(folder, commit))
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.strip()
