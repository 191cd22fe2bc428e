"""The model command, which gives DeepTutor the models of an OpenAI-compatible provider, or a local one."""

import re
import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from deeptutor_mcp.cli.installation import ask_as_owner, connected_settings
from deeptutor_mcp.cli.terminal import NO_TERMINAL, ask, ask_optional, printable, read_key, remark
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.household import share_the_model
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
from deeptutor_mcp.publish.indexing import index_owners_bases
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import check_web_address, is_on_loopback
from deeptutor_mcp.state.locks import SharedLocks
from deeptutor_mcp.study.service.upkeep import stored_ledgers
from deeptutor_mcp.upstream.models import WORDS, ModelProvider, Service, active_models, set_models

commands = typer.Typer()

OLLAMA = "http://127.0.0.1:11434/v1"
MAX_KEY_CHARS = 4096
MAX_NAME_CHARS = 200

# A small machine first has to load the model.
TRY_SECONDS = 300


@commands.command()
def model(
    url: Annotated[str | None, typer.Option(help=f"An OpenAI-compatible service. Ollama's is {OLLAMA}.")] = None,
    chat: Annotated[str | None, typer.Option(help="The chat model, for DeepTutor's tutor and memory.")] = None,
    embedding: Annotated[str | None, typer.Option(help="The embedding model, for search by meaning.")] = None,
    local: Annotated[
        bool,
        typer.Option(
            "--local",
            help=f"Run an embedding model on this machine ({DEFAULT_MB} MB). --embedding may name another: a folder, "
            "or a model on Hugging Face.",
        ),
    ] = False,
    key_stdin: Annotated[bool, typer.Option("--key-stdin", help="Read the service's key from stdin.")] = False,
) -> None:
    """Give DeepTutor a chat model, an embedding model or both. For two services, run it once for each."""
    settings = connected_settings().model_copy(update={"timeout": TRY_SECONDS})
    before = ask_as_owner(settings, active_models)
    if before is None:
        raise SetupError("Only DeepTutor's administrator can set its models. Check DEEPTUTOR_USERNAME.")
    for service, name in before.items():
        remark(f"The {WORDS[service]} model so far: {printable(name or 'none')}")
    if local and (url or chat):
        raise SetupError("Nothing was changed. --local is for an embedding model; set a chat model in another run.")
    if local:
        dimension = _use_local_model(settings, embedding)
    else:
        dimension = _use_provider(settings, url, chat, embedding, key_stdin=key_stdin)
    if dimension:
        remark(f"The embedding model has {dimension} dimensions.")
    ask_as_owner(settings, lambda api: share_the_model(api, settings))
    remark("Saved. It is in use now, with no restart.")
    if dimension:
        if not local:
            # The provider's embedding model has replaced any local one.
            save_choice(settings.state_dir, None)
        _index_what_needs_it(settings)


def _use_provider(
    settings: Settings, url: str | None, chat: str | None, embedding: str | None, *, key_stdin: bool
) -> int | None:
    """Give DeepTutor the models of an OpenAI-compatible provider, and return the embedding model's dimension."""
    url = url or ask(f"The service's address (Ollama's is {OLLAMA})", without_terminal=f"{NO_TERMINAL} Give --url.")
    address = _base_address(url)
    if not (chat or embedding):
        chat = ask_optional("The chat model's name, or Enter to leave it")
        embedding = ask_optional("The embedding model's name, or Enter to leave it")
    typed: dict[Service, str | None] = {"llm": chat, "embedding": embedding}
    wanted = {service: _checked_name(name) for service, name in typed.items() if name}
    if not wanted:
        raise SetupError("Nothing was changed. Give --chat, --embedding or both.")
    key = ""
    if key_stdin or sys.stdin.isatty():
        key = read_key(MAX_KEY_CHARS, "The service's key, or Enter if it needs none", may_be_empty=True)
    parts = urlsplit(address)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    # A provider on this machine is probed first, since DeepTutor would retry a stopped one for minutes.
    if is_on_loopback(settings.base_url) and is_on_loopback(address) and not _is_listening(parts.hostname, port):
        raise SetupError(f"Nothing was saved: nothing answers at {address}. Start that service first.")
    remark(f"Trying. If DeepTutor cannot reach {address}, this takes up to {TRY_SECONDS // 60} minutes.")
    return ask_as_owner(settings, lambda api: set_models(api, ModelProvider(address, key), wanted))


def _index_what_needs_it(settings: Settings) -> None:
    """Have documents indexed for the new embedding model.

    Learners' documents are marked for the running service to index. The owner's other knowledge bases are indexed now.
    """
    for ledger in stored_ledgers(settings).values():
        ledger.index_documents_again()

    def announce(name: str) -> None:
        remark(f"Indexing {printable(name)} again. If you stop this, run the command again for the other bases.")

    ask_as_owner(settings, lambda api: index_owners_bases(api, SharedLocks(settings.state_dir), announce))
    remark(
        "While the service runs, it indexes the learners' documents in the background. `doctor` shows how far it is."
    )


def _base_address(typed: str) -> str:
    """Return the provider's base URL, also from an endpoint's URL, or from Ollama's address with no /v1."""
    try:
        url = re.sub(r"/(chat/completions|embeddings)$", "", check_web_address(typed.strip()))
    except ValueError:
        raise SetupError(f"The address must look like {OLLAMA}, and hold no key or query.") from None
    return url if urlsplit(url).path else f"{url}/v1"


def _checked_name(typed: str) -> str:
    if not (typed.isprintable() and 0 < len(typed.strip()) <= MAX_NAME_CHARS):
        raise SetupError(f"A model's name has 1 to {MAX_NAME_CHARS} printable characters.")
    return typed.strip()


def fetch_local_model(settings: Settings, python: Path, source: str | None = None) -> LocalModel:
    """Return the model that `source` names, or else the one in use, or else the default. Download it if need be."""
    if not source:
        in_use = chosen_model(settings.state_dir)
        source = in_use.source if in_use else DEFAULT_MODEL
    if not is_a_folder(source):
        size = f", about {DEFAULT_MB} MB" if source == DEFAULT_MODEL else ""
        remark(f"Getting {printable(source)}{size}. A download can take some minutes.")
    return fetched_model(settings.state_dir, python, source)


def _use_local_model(settings: Settings, source: str | None) -> int | None:
    """Fetch the model, give it to DeepTutor and return its dimension. If it does not work, nothing changes."""
    if not (settings.python and is_on_loopback(settings.base_url)):
        raise SetupError(
            "A local model needs a DeepTutor that runs on this machine, outside a container: an embedded one, or yours "
            "with DEEPTUTOR_PYTHON set. For any other, name a service with --url."
        )
    model = fetch_local_model(settings, settings.python, source)
    if _is_listening("127.0.0.1", model.port) and not is_served(model):
        model = model.model_copy(update={"port": free_port()})
    # This command serves the model while DeepTutor tries it, since `serve` runs only a model that is saved.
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
        if _is_listening("127.0.0.1", model.port):
            break
        time.sleep(0.1)
    patient = settings.model_copy(update={"timeout": TRY_SECONDS})
    provider = ModelProvider(model.url, model.key)
    dimension = ask_as_owner(patient, lambda api: set_models(api, provider, {"embedding": model.name}))
    save_choice(settings.state_dir, model.model_copy(update={"is_pending": False}))
    return dimension


def _is_listening(host: str | None, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), 5):
        return True
    return False
