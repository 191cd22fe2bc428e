import subprocess
import sys

import pytest

from tests.support.service import ROOT

pytestmark = pytest.mark.exhaustive


# Raspberry Pi OS 12 has glibc 2.36 and Python 3.11, and 13 has Python 3.13.
@pytest.mark.parametrize(("lock", "python"), [("requirements-dev.lock", "3.11"), ("requirements.lock", "3.13")])
def test_every_locked_dependency_has_an_aarch64_wheel(tmp_path, lock, python):
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", *(f"_2_{minor}" for minor in range(17, 37)))]
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:", "--require-hashes"]
    subprocess.run([*download, *platforms, f"--python-version={python}", "-r", ROOT / lock, "-d", tmp_path], check=True)
    assert {wheel.stem.rpartition("_")[2].rpartition("-")[2] for wheel in tmp_path.iterdir()} == {"any", "aarch64"}
