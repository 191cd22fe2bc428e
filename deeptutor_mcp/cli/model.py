"""The model command."""

import re
import sys
from typing import Annotated
from urllib.parse import urlsplit

import typer

from deeptutor_mcp.cli.asking import ask, ask_optional, checked_key, read_key
from deeptutor_mcp.cli.deeptutor import ask_as_owner
from deeptutor_mcp.cli.local_model import TRY_SECONDS, is_listening, use_local_model
from deeptutor_mcp.cli.output import printable, remark
from deeptutor_mcp.cli.served import served_settings
from deeptutor_mcp.embedded.running import with_running_deeptutor
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.household.enrolling import share_the_model
from deeptutor_mcp.local_model.choice import DEFAULT_MB, save_choice
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import check_web_address, is_on_loopback
from deeptutor_mcp.study.ledger.database import Book, Ledger
from deeptutor_mcp.study.ledger.documents import note_new_model
from deeptutor_mcp.study.ledger.learners import all_learners
from deeptutor_mcp.upstream.models import WORDS, Provider, Service, active_models, index_stale_bases, set_models

commands = typer.Typer()

OLLAMA = "http://127.0.0.1:11434/v1"
MAX_KEY_CHARS = 4096
MAX_NAME_CHARS = 200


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
    settings = with_running_deeptutor(served_settings()).model_copy(update={"timeout": TRY_SECONDS})
    before = ask_as_owner(settings, active_models)
    if before is None:
        raise SetupError("Only DeepTutor's administrator can set its models. Check DEEPTUTOR_USERNAME.")
    for service, name in before.items():
        remark(f"The {WORDS[service]} model so far: {printable(name or 'none')}")
    if local and (url or chat):
        raise SetupError("Nothing was changed. --local is for an embedding model; set a chat model in another run.")
    if local:
        dimension = use_local_model(settings, embedding)
    else:
        dimension = _use_service(settings, url, chat, embedding, key_stdin=key_stdin)
    if dimension:
        remark(f"The embedding model has {dimension} dimensions.")
    ask_as_owner(settings, lambda api: share_the_model(api, settings))
    remark("Saved. It is in use now, with no restart.")
    if dimension:
        if not local:
            save_choice(settings.state_dir, None)
        _index_what_needs_it(settings)


def _use_service(
    settings: Settings, url: str | None, chat: str | None, embedding: str | None, *, key_stdin: bool
) -> int | None:
    """Give DeepTutor the models of an OpenAI-compatible service, and return the embedding model's dimension."""
    address = _base_address(url or ask("--url", f"The service's address (Ollama's is {OLLAMA})"))
    if not (chat or embedding):
        chat = ask_optional("The chat model's name, or Enter to leave it")
        embedding = ask_optional("The embedding model's name, or Enter to leave it")
    typed: dict[Service, str | None] = {"llm": chat, "embedding": embedding}
    wanted = {service: _checked_name(name) for service, name in typed.items() if name}
    if not wanted:
        raise SetupError("Nothing was changed. Give --chat, --embedding or both.")
    provider = Provider(address, _service_key(from_stdin=key_stdin))
    parts = urlsplit(address)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    # On this machine a stopped service shows at once, whereas DeepTutor would retry for minutes.
    if is_on_loopback(settings.base_url) and is_on_loopback(address) and not is_listening(parts.hostname, port):
        raise SetupError(f"Nothing was saved: nothing answers at {address}. Start that service first.")
    remark(f"Trying. If DeepTutor cannot reach {address}, this takes up to {TRY_SECONDS // 60} minutes.")
    return ask_as_owner(settings, lambda api: set_models(api, provider, wanted))


def _index_what_needs_it(settings: Settings) -> None:
    """Have documents indexed for the new model: the learners' by the running service, the owner's other bases now."""
    if (ledger := Ledger(settings.state_dir)).path.exists():
        with ledger.writing() as db:
            for learner in all_learners(db):
                note_new_model(Book(db, learner.id))
    names = ask_as_owner(settings, index_stale_bases)
    if names:
        remark(f"Being indexed again: {printable(', '.join(names))}.")
    remark(
        "While the service runs, it indexes the learners' documents in the background. `doctor` shows how far it is."
    )


def _base_address(typed: str) -> str:
    """Return the service's base URL. People paste an endpoint, or Ollama's address with no /v1."""
    try:
        url = re.sub(r"/(chat/completions|embeddings)$", "", check_web_address(typed.strip()))
    except ValueError:
        raise SetupError(f"The address must look like {OLLAMA}, and hold no key or query.") from None
    return url if urlsplit(url).path else f"{url}/v1"


def _checked_name(typed: str) -> str:
    if not (typed.isprintable() and 0 < len(typed.strip()) <= MAX_NAME_CHARS):
        raise SetupError(f"A model's name has 1 to {MAX_NAME_CHARS} printable characters.")
    return typed.strip()


def _service_key(*, from_stdin: bool) -> str:
    if not sys.stdin.isatty():
        return read_key(MAX_KEY_CHARS) if from_stdin else ""
    question = "The service's key, or Enter if it needs none"
    typed = typer.prompt(question, default="", show_default=False, hide_input=True, err=True)
    return checked_key(typed.strip(), MAX_KEY_CHARS)
