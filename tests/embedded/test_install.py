import re
import runpy
import shutil
import socket
import sys
from pathlib import Path

import pytest

from deeptutor_mcp.embedded import install
from deeptutor_mcp.embedded.home import prepare_home
from deeptutor_mcp.errors import SetupError
from tests.support.service import ROOT, free_port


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


def test_the_scripts_refuse_a_32_bit_system_before_they_make_an_environment(tmp_path, monkeypatch):
    script = shutil.copytree(ROOT / "scripts", tmp_path / "scripts") / "environment.py"
    monkeypatch.setattr(sys, "maxsize", 2**31 - 1)
    with pytest.raises(SystemExit, match="64-bit Raspberry Pi OS"):
        runpy.run_path(str(script))["ensure"]("requirements.lock")
    assert not (tmp_path / ".venv").exists()


def test_the_embedded_deeptutor_gets_the_port_that_is_set_or_does_not_start(tmp_path):
    port = free_port()
    prepare_home(tmp_path, Path("python"))
    assert prepare_home(tmp_path, Path("python"), port) == port
    with socket.create_server(("127.0.0.1", port)), pytest.raises(SetupError, match="DEEPTUTOR_MCP_EMBEDDED_PORT"):
        prepare_home(tmp_path, Path("python"), port)
