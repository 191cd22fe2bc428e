"""Which local embedding model the owner has chosen, where its files are, and how DeepTutor reaches it."""

import os
import secrets
import subprocess
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import digest_of, make_private_folder, path_exists, read_text, write_private
from deeptutor_mcp.processes import NO_TELEMETRY, try_port
from deeptutor_mcp.program import MANAGE

DEFAULT_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
# A later commit could change the weights or lack the files, so every installation gets this one.
DEFAULT_REVISION = "835ad14087e140460703cf0fae09f97d469d65c2"
DEFAULT_MB = 420
_CHOICE_FILE = "local-model.json"
HELPER = Path(__file__).with_name("helper.py")
# The model must keep its port, since DeepTutor ties each index to the model's address. So the port is chosen below
# those that the system gives to outgoing connections.
PORTS = range(20_000, 30_000)


class LocalModel(BaseModel):
    name: str
    folder: Path
    port: int
    key: str = Field(repr=False)
    # True if `setup` has only fetched the model. DeepTutor will be told of it when the service next starts.
    is_pending: bool = False

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def source(self) -> str:
        """What the owner chose: a model's name on Hugging Face, or a folder of their own."""
        return self.name if self.folder.name == _download_folder_name(self.name) else str(self.folder)

    @property
    def is_whole(self) -> bool:
        has_weights = any(os.access(self.folder / each, os.R_OK) for each in ("onnx/model.onnx", "model.onnx"))
        return has_weights and os.access(self.folder / "tokenizer.json", os.R_OK)


def chosen_model(state_dir: Path) -> LocalModel | None:
    path = state_dir / _CHOICE_FILE
    if not path_exists(path):
        return None
    try:
        return LocalModel.model_validate_json(read_text(path, "The local model"))
    except ValidationError:
        raise SetupError(f"{path} is damaged. Delete it, and run `{MANAGE} model --local`.") from None


def save_choice(state_dir: Path, model: LocalModel | None) -> None:
    if model is None:
        (state_dir / _CHOICE_FILE).unlink(missing_ok=True)
    else:
        write_private(state_dir / _CHOICE_FILE, model.model_dump_json(indent=2))


def fetched_model(state_dir: Path, python: Path, source: str) -> LocalModel:
    """Return the model that `source` names: a folder, or a model on Hugging Face, which is downloaded if need be."""
    _require_runtime(python)
    if is_a_folder(source):
        folder = Path(source).expanduser().resolve()
        name = folder.name
    else:
        folder = state_dir.absolute() / "models" / _download_folder_name(source)
        name = source
    model = chosen_model(state_dir)
    is_in_use = model is not None and model.source in (source, str(folder))
    if model and is_in_use:
        # The same model keeps its address, also on a new machine, so that DeepTutor's indexes stay valid.
        model = model.model_copy(update={"folder": folder})
    else:
        model = LocalModel(name=name, folder=folder, port=free_port(), key=secrets.token_urlsafe(24))
    # The marker names the commit. Release 0.3 left it empty and fetched no external weights, so an empty one is
    # trusted only for the model that is in use.
    marker = folder / "downloaded"
    is_downloaded = model.is_whole and marker.exists() and (is_in_use or marker.stat().st_size > 0)
    if not (is_a_folder(source) or is_downloaded):
        pinned = f"{source}@{DEFAULT_REVISION}" if source == DEFAULT_MODEL else source
        _download(python, pinned, folder)
    if not model.is_whole:
        raise SetupError(f"{folder} must hold tokenizer.json, and model.onnx or onnx/model.onnx.")
    return model


def _download_folder_name(name: str) -> str:
    return digest_of(name)[:12]


def is_a_folder(source: str) -> bool:
    return os.path.isdir(source) or source.startswith(("/", ".", "~"))  # noqa: PTH112 (Path.is_dir can raise)


def free_port() -> int:
    for _ in range(100):
        with suppress(OSError):
            return try_port(secrets.choice(PORTS))
    raise SetupError("No port on 127.0.0.1 is free for the local model.")


def _require_runtime(python: Path) -> None:
    command = [str(python), "-P", "-c", "import huggingface_hub, onnxruntime, tokenizers"]
    ran = subprocess.run(command, env=os.environ | NO_TELEMETRY, capture_output=True, check=False)
    if ran.returncode:
        raise SetupError(
            f"DeepTutor's Python lacks what a local model needs. Run `{python} -m pip install onnxruntime tokenizers "
            "huggingface_hub`. If onnxruntime has no release for this Python yet, use a service with --url."
        )


def _download(python: Path, name: str, folder: Path) -> None:
    make_private_folder(folder)
    variables = os.environ | NO_TELEMETRY | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    command = [str(python), "-P", str(HELPER), "download", name, str(folder)]
    ran = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace", check=False)
    if ran.returncode:
        cause = "".join(ran.stderr.strip().splitlines()[-1:])
        raise SetupError(
            f"{name} could not be downloaded from Hugging Face ({cause}). Search goes on by words. Check the network "
            f"and run `{MANAGE} model --local` again, or copy the model here and add `--embedding FOLDER`."
        )
