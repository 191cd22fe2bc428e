"""Every process that can load DeepTutor's libraries starts with their telemetry off."""

import subprocess
import sys

import psutil
import pytest

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.local_model.choice import LocalModel, fetched_model, free_port
from deeptutor_mcp.local_model.listening import is_served, listening
from deeptutor_mcp.processes import NO_TELEMETRY
from deeptutor_mcp.upstream.workers.command import WorkerCommand
from tests.support.service import wait_for

LIBRARIES_SEE = """
from agents.tracing import trace
from huggingface_hub import constants
print(constants.HF_HUB_DISABLE_TELEMETRY, type(trace("test")).__name__)
"""


@pytest.fixture(autouse=True)
def _the_owners_shell_has_it_on(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")


def test_the_embedded_deeptutor(deeptutor):
    assert psutil.Process(deeptutor.process.pid).environ().items() >= NO_TELEMETRY.items()


def test_a_worker_that_inherits_no_environment():
    program = WorkerCommand("DEEPTUTOR_SSH_TARGET", (), None, None).program(5).decode()
    report = "print(os.environ['ORT_DISABLE_TELEMETRY'])"
    until_it_loads = program.rpartition("main(")[0] + report
    ran = subprocess.run([sys.executable, "-"], input=until_it_loads, env={}, capture_output=True, text=True)
    assert ran.stdout == "1\n"


def test_checking_for_the_runtime_and_downloading_a_model(state, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho "$ORT_DISABLE_TELEMETRY $HF_HUB_DISABLE_TELEMETRY" >> {tmp_path}/seen\n')
    python.chmod(0o700)
    with pytest.raises(SetupError, match="must hold tokenizer"):
        fetched_model(state, python, "maker/model")
    assert (tmp_path / "seen").read_text() == "1 1\n1 1\n"


def test_the_local_models_helper(tmp_path):
    model = LocalModel(name="model", folder=tmp_path, port=free_port(), key="key")
    with listening(sys.executable, lambda: model):
        wait_for(lambda: is_served(model))
        (helper,) = (each for each in psutil.Process().children() if str(tmp_path) in each.cmdline())
        assert helper.environ().items() >= NO_TELEMETRY.items()


@pytest.mark.exhaustive
def test_the_locked_libraries_know_these_variables(deeptutor_python):
    ran = subprocess.run([deeptutor_python, "-c", LIBRARIES_SEE], env=NO_TELEMETRY, capture_output=True, text=True)
    assert ran.stdout.split() == ["True", "NoOpTrace"]
    (privacy,) = deeptutor_python.parents[1].glob("lib/*/site-packages/onnxruntime/Privacy.md")
    assert "ORT_DISABLE_TELEMETRY=1" in privacy.read_text()
