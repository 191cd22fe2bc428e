"""Gives DeepTutor an embedding model that runs on this machine."""

import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from deeptutor_mcp.cli.deeptutor import ask_as_owner
from deeptutor_mcp.cli.output import printable, remark
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.local_model.choice import (
    DEFAULT_MB,
    DEFAULT_MODEL,
    LocalModel,
    chosen_model,
    fetched_model,
    free_port,
    is_a_folder,
    save_choice,
)
from deeptutor_mcp.local_model.listening import is_served, listening
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import is_on_loopback
from deeptutor_mcp.upstream.models import Provider, set_models

# A small machine first has to load the model.
TRY_SECONDS = 300


def fetch(settings: Settings, python: Path, source: str | None = None) -> LocalModel:
    if not (source and is_a_folder(source)):
        size = "" if source else f", about {DEFAULT_MB} MB"
        remark(f"Getting {printable(source or DEFAULT_MODEL)}{size}. A download can take some minutes.")
    return fetched_model(settings.state_dir, python, source or DEFAULT_MODEL)


def use_local_model(settings: Settings, source: str | None) -> int | None:
    """Fetch the model, give it to DeepTutor and return its dimension. If it does not work, nothing changes."""
    if not (settings.python and is_on_loopback(settings.base_url)):
        raise SetupError(
            "A local model needs a DeepTutor that runs on this machine, outside a container: an embedded one, or yours "
            "with DEEPTUTOR_PYTHON set. For any other, name a service with --url."
        )
    model = fetch(settings, settings.python, source)
    if is_listening("127.0.0.1", model.port) and not is_served(model):
        model = model.model_copy(update={"port": free_port()})
    # This command serves the model while DeepTutor tries it, since the service knows only of a saved one.
    with listening(settings.python, lambda: model):
        return _put_to_use(settings, model)


def serve_local_model(stack: ExitStack, settings: Settings) -> None:
    """Serve the chosen model until `stack` closes, and tell DeepTutor of one that `setup` fetched."""
    if not settings.python:
        return
    stack.enter_context(listening(settings.python, lambda: chosen_model(settings.state_dir)))
    try:
        model = chosen_model(settings.state_dir)
        if model and model.is_pending:
            _put_to_use(settings, model)
    except SetupError as error:
        remark(f"Search goes on by words, since the local model does not work. {error} Run `{MANAGE} model --local`.")


def _put_to_use(settings: Settings, model: LocalModel) -> int | None:
    """Wait for the model's port, have DeepTutor try the model, and save the choice. Return the model's dimension."""
    for _ in range(50):
        if is_listening("127.0.0.1", model.port):
            break
        time.sleep(0.1)
    patient = settings.model_copy(update={"timeout": TRY_SECONDS})
    provider = Provider(model.url, model.key)
    dimension = ask_as_owner(patient, lambda api: set_models(api, provider, {"embedding": model.name}))
    save_choice(settings.state_dir, model.model_copy(update={"is_pending": False}))
    return dimension


def is_listening(host: str | None, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), 5):
        return True
    return False
