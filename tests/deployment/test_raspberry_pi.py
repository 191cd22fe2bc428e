import re
import subprocess

import pytest

from deeptutor_mcp.embedded.install import LOCK
from tests.support.service import ROOT

pytestmark = pytest.mark.exhaustive


# Raspberry Pi OS 12 has glibc 2.36 and Python 3.11, and 13 has Python 3.13.
@pytest.mark.parametrize(("lock", "python"), [("requirements-dev.lock", "3.11"), ("requirements.lock", "3.13")])
def test_every_locked_dependency_has_an_aarch64_wheel(deeptutor_python, tmp_path, lock, python):
    install = [deeptutor_python, "-m", "uv", "pip", "install", "--no-config", "--no-cache", "--target", tmp_path]
    target = [f"--python-version={python}", "--python-platform=aarch64-manylinux_2_36", "--only-binary=:all:"]
    subprocess.run([*install, *target, "--no-deps", "--require-hashes", "-r", ROOT / lock], check=True)
    wheels = "".join(each.read_text() for each in tmp_path.glob("*.dist-info/WHEEL"))
    assert set(re.findall(r"(?m)^Tag: .*[-_](\w+)$", wheels)) == {"any", "aarch64"}


@pytest.mark.parametrize("machine", ["aarch64", "x86_64"])
@pytest.mark.parametrize("python", ["3.11.2", "3.12", "3.13", "3.14", "3.15"])
def test_the_embedded_deeptutor_needs_no_compiler(deeptutor_python, tmp_path, machine, python):
    install = [deeptutor_python, "-m", "uv", "pip", "install", "--no-config", "--dry-run", "--target", tmp_path]
    target = [f"--python-version={python}", f"--python-platform={machine}-manylinux_2_36", "--only-binary=:all:"]
    ran = subprocess.run(
        [*install, *target, "--no-deps", "--require-hashes", "-r", LOCK], capture_output=True, text=True
    )
    assert (ran.returncode, "+ deeptutor==" in ran.stderr) == (0, True), ran.stderr
