import re
import sys

import pytest

from deeptutor_mcp.embedded import install
from deeptutor_mcp.errors import SetupError


def test_the_lock_pins_the_versions_that_the_code_names_with_hashes_and_no_url():
    lock = install.LOCK.read_text()
    pins = dict(re.findall(r"^([\w.-]+)==(\S+).*\\\n +--hash=sha256:", lock, re.MULTILINE))
    assert (pins["deeptutor"], pins["uv"]) == (install.DEEPTUTOR_VERSION, install.UV_VERSION)
    assert (set(re.findall(r"^[\w.-]+", lock, re.MULTILINE)), "://" in lock) == (pins.keys(), False)


def test_a_32_bit_system_is_told_before_any_download(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "IS_64_BIT", False)
    with pytest.raises(SetupError, match="64-bit Raspberry Pi OS"):
        install.install_deeptutor(tmp_path / "folder")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.exhaustive
def test_a_wrong_hash_stops_a_first_installation_and_spares_a_working_one(tmp_path, monkeypatch, capfd, caplog):
    wrong = tmp_path / "lock"
    wrong.write_text(f"uv=={install.UV_VERSION} \\\n    --hash=sha256:{'0' * 64}\n")
    monkeypatch.setattr(install, "LOCK", wrong)
    with pytest.raises(SetupError, match=r"(?s)Run this again.*install\.log"):
        install.install_deeptutor(tmp_path)
    assert "hash" in (tmp_path / "install.log").read_text().lower()
    assert capfd.readouterr().out == ""
    python = install.python_in(tmp_path)
    (python.parents[1] / "installed").write_text("{}.{}".format(*sys.version_info))
    assert install.install_deeptutor(tmp_path) == python
    assert "the earlier ones are used" in caplog.text
