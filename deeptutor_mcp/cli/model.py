"""The model command."""

import re
import socket
import sys
from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import urlsplit

import typer

from deeptutor_mcp.cli.asking import asked, checked_key, key_from_stdin, offered
from deeptutor_mcp.cli.deeptutor import Answer, ask_deeptutor
from deeptutor_mcp.cli.output import printable, remark
from deeptutor_mcp.cli.served import served_settings
from deeptutor_mcp.embedded.running import with_running_deeptutor
from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.values import check_web_address, is_on_loopback
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.login import TELL_THE_OWNER
from deeptutor_mcp.upstream.models import WORDS, Provider, active_models, set_models

commands = typer.Typer()

OLLAMA = "http://127.0.0.1:11434/v1"
MAX_KEY_CHARS = 4096
MAX_NAME_CHARS = 200
# A small machine may first have to load the model.
TRY_SECONDS = 300


@commands.command()
def model(
    url: Annotated[str | None, typer.Option(help=f"An OpenAI-compatible service. Ollama's is {OLLAMA}.")] = None,
    chat: Annotated[str | None, typer.Option(help="The chat model, for DeepTutor's tutor and memory.")] = None,
    embedding: Annotated[str | None, typer.Option(help="The embedding model, for search by meaning.")] = None,
    key_stdin: Annotated[bool, typer.Option("--key-stdin", help="Read the service's key from stdin.")] = False,
) -> None:
    """Give DeepTutor a chat model, an embedding model or both. For two services, run it once for each."""
    settings = with_running_deeptutor(served_settings()).model_copy(update={"timeout": TRY_SECONDS})
    if (before := _in_deeptutor(settings, active_models)) is None:
        raise SetupError("Only DeepTutor's administrator can set its models. Check DEEPTUTOR_USERNAME.")
    for service, name in before.items():
        remark(f"The {WORDS[service]} model so far: {printable(name or 'none')}")
    address = _address(url or asked("--url", f"The service's address (Ollama's is {OLLAMA})"))
    if not (chat or embedding):
        chat, embedding = (offered(f"The {word} model's name, or Enter to leave it") for word in WORDS.values())
    wanted = {service: _name(name) for service, name in zip(WORDS, (chat, embedding), strict=True) if name}
    if not wanted:
        raise SetupError("Nothing was changed. Give --chat, --embedding or both.")
    provider = Provider(address, _key(from_stdin=key_stdin))
    if is_on_loopback(settings.base_url) and is_on_loopback(address):
        _require_a_listener(address)
    remark(f"Trying. If DeepTutor cannot reach {address}, this takes up to {TRY_SECONDS // 60} minutes.")
    if dimension := _in_deeptutor(settings, lambda api: set_models(api, provider, wanted)):
        remark(f"The embedding model has {dimension} dimensions.")
    remark("Saved. It is in use now, with no restart.")
    if before["embedding"] and "embedding" in wanted:
        remark("A knowledge base that was indexed with another embedding model must be indexed again in DeepTutor.")


def _in_deeptutor(settings: Settings, question: Callable[[Api], Awaitable[Answer]]) -> Answer:
    try:
        return ask_deeptutor(settings, lambda accounts: question(Api(accounts.owner)))
    except ToolError as error:
        if error.code is Code.DEEPTUTOR_UNREACHABLE:
            raise SetupError(f"No DeepTutor answers at {settings.base_url}. Start it, or the service, first.") from None
        if error.code is Code.DEEPTUTOR_TIMEOUT:
            raise SetupError("Time ran out, and nothing was saved. Check that the model's service is up.") from None
        raise SetupError(error.message.rpartition(TELL_THE_OWNER)[2]) from None


def _require_a_listener(address: str) -> None:
    """DeepTutor would try again for minutes."""
    parts = urlsplit(address)
    try:
        socket.create_connection((parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)), 5).close()
    except OSError:
        raise SetupError(f"Nothing was saved: nothing answers at {address}. Start that service first.") from None


def _address(typed: str) -> str:
    """People paste an endpoint, or Ollama's bare address."""
    try:
        url = re.sub(r"/(chat/completions|embeddings)$", "", check_web_address(typed.strip()))
    except ValueError:
        raise SetupError(f"The address must look like {OLLAMA}, and hold no key or query.") from None
    return url if urlsplit(url).path else f"{url}/v1"


def _name(typed: str) -> str:
    if not (typed.isprintable() and 0 < len(typed.strip()) <= MAX_NAME_CHARS):
        raise SetupError(f"A model's name has 1 to {MAX_NAME_CHARS} printable characters.")
    return typed.strip()


def _key(*, from_stdin: bool) -> str:
    if not sys.stdin.isatty():
        return key_from_stdin(MAX_KEY_CHARS) if from_stdin else ""
    question = "The service's key, or Enter if it needs none"
    typed = typer.prompt(question, default="", show_default=False, hide_input=True, err=True)
    return checked_key(typed.strip(), MAX_KEY_CHARS)
