import subprocess
import sys

import pytest

from deeptutor_mcp.embedded.install import LOCK
from tests.support.service import ROOT

pytestmark = pytest.mark.exhaustive


# Raspberry Pi OS 12 has glibc 2.36 and Python 3.11, and 13 has Python 3.13.
@pytest.mark.parametrize(("lock", "python"), [("requirements-dev.lock", "3.11"), ("requirements.lock", "3.13")])
def test_every_locked_dependency_has_an_aarch64_wheel(tmp_path, lock, python):
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", *(f"_2_{minor}" for minor in range(17, 37)))]
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:", "--require-hashes"]
    subprocess.run([*download, *platforms, f"--python-version={python}", "-r", ROOT / lock, "-d", tmp_path], check=True)
    assert {wheel.stem.rpartition("_")[2].rpartition("-")[2] for wheel in tmp_path.iterdir()} == {"any", "aarch64"}


@pytest.mark.parametrize("machine", ["aarch64", "x86_64"])
@pytest.mark.parametrize("python", ["3.11.2", "3.12", "3.13", "3.14", "3.15"])
def test_the_embedded_deeptutor_needs_no_compiler(deeptutor_python, tmp_path, machine, python):
    install = [deeptutor_python, "-m", "uv", "pip", "install", "--no-config", "--dry-run", "--target", tmp_path]
    target = [f"--python-version={python}", f"--python-platform={machine}-manylinux_2_36", "--only-binary=:all:"]
    ran = subprocess.run(
        [*install, *target, "--no-deps", "--require-hashes", "-r", LOCK], capture_output=True, text=True
    )
    assert (ran.returncode, "+ deeptutor==" in ran.stderr) == (0, True), ran.stderr
