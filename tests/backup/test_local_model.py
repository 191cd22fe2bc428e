"""A restore brings back the local model that was in use. The download alone is a stand-in."""

import shutil
from pathlib import Path

import pytest

from deeptutor_mcp.local_model import choice
from deeptutor_mcp.local_model.choice import chosen_model, fetched_model, save_choice

MODEL = "somebody/another-model"


@pytest.fixture
def downloads(monkeypatch):
    names = []

    def download(python, name, folder):
        names.append(name)
        folder.mkdir(parents=True, exist_ok=True)
        for file in ("model.onnx", "tokenizer.json", "downloaded"):
            (folder / file).touch()

    monkeypatch.setattr(choice, "_download", download)
    monkeypatch.setattr(choice, "_require_runtime", lambda _: None)
    monkeypatch.setattr("deeptutor_mcp.cli.setup.install_deeptutor", lambda _: Path("python"))
    return names


@pytest.fixture
def archive(manage, key, state, downloads):
    save_choice(state, fetched_model(state, Path("python"), MODEL))
    return manage("backup", "saved.tar.gz")


def test_on_a_new_machine_setup_fetches_that_model_at_its_address(manage, archive, state, downloads, tmp_path):
    new = tmp_path / "new"
    shutil.rmtree(state / "models")
    manage("restore", archive, DEEPTUTOR_MCP_STATE_DIR=new)
    manage("setup", "--embedded", "--overwrite", DEEPTUTOR_MCP_STATE_DIR=new)
    assert downloads == [MODEL, MODEL]
    restored = chosen_model(new)
    assert restored.folder.is_relative_to(new)
    assert restored.model_dump(exclude={"folder"}) == chosen_model(state).model_dump(exclude={"folder"})


def test_on_the_same_machine_its_files_stay(manage, archive, state):
    manage("restore", archive)
    assert chosen_model(state).is_whole
