"""The settings and the DeepTutor that a command works on."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.cli.terminal import remark
from deeptutor_mcp.embedded.home import for_the_demo, is_running, with_running_deeptutor
from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.settings import Settings, load_settings
from deeptutor_mcp.state.addresses import local_url_of
from deeptutor_mcp.upstream.accounts import Accounts
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.login import TELL_THE_OWNER

# Whether `--demo` stands before the command.
WANTS_DEMO = ContextVar("wants_demo", default=False)

PROBE_SECONDS = 3

Answer = TypeVar("Answer")


def served_settings() -> Settings:
    """Load the settings, or the demo's if the command is for the demo, with the address that the service listens on."""
    settings = load_settings(use_working_directory=True)
    if WANTS_DEMO.get():
        settings = for_the_demo(settings)
    elif is_running(for_the_demo(settings)) and not _is_in_real_use(settings):
        remark("The demo is running, so this is for the demo alone. Stop it to work on your own tutor.")
        settings = for_the_demo(settings)
    url = local_url_of(settings)
    # `model_copy` marks a field as set by the owner, so `local_url` is updated only if it differs.
    if url != settings.local_url:
        settings = settings.model_copy(update={"local_url": url})
    return settings


def connected_settings() -> Settings:
    """Load the settings as `served_settings` does, with the address and sign-in of the DeepTutor that is in use."""
    return with_running_deeptutor(served_settings())


def _is_in_real_use(settings: Settings) -> bool:
    """Return whether a key exists or the embedded DeepTutor runs. If so, only `--demo` selects the demo."""
    directory = Directory(settings)
    return bool(directory.clients() or directory.stored_names() or is_running(settings))


def ask_deeptutor(
    settings: Settings,
    question: Callable[[Api], Awaitable[Answer]],
    account: str | None = None,
    username: str | None = None,
) -> Answer:
    """Run `question` with the sign-in of the account, or else of the owner. A failure stays a ToolError."""

    async def ask() -> Answer:
        accounts = Accounts(settings)
        try:
            return await question(Api(accounts.login_for(account, username)))
        finally:
            await accounts.close()

    return asyncio.run(ask())


def is_answering(settings: Settings) -> bool:
    no_sign_in = dict.fromkeys(("username", "password_file", "token", "token_file"))
    try:
        probing = settings.model_copy(update=no_sign_in | {"timeout": PROBE_SECONDS})
        ask_deeptutor(probing, lambda api: api.get("/health/ready"))
    except ToolError as error:
        # A DeepTutor that times out is still running.
        return error.code is Code.DEEPTUTOR_TIMEOUT
    return True


def ask_as_owner(settings: Settings, question: Callable[[Api], Awaitable[Answer]]) -> Answer:
    """Run `question` with the owner's sign-in, and turn a failure into an error in words for the owner."""
    try:
        return ask_deeptutor(settings, question)
    except ToolError as error:
        if error.code is Code.DEEPTUTOR_UNREACHABLE:
            raise SetupError(f"No DeepTutor answers at {settings.base_url}. Start it, or the service, first.") from None
        if error.code is Code.DEEPTUTOR_TIMEOUT:
            raise SetupError("Time ran out, and nothing was saved. Is DeepTutor, or its model, stuck?") from None
        raise SetupError(error.message.rpartition(TELL_THE_OWNER)[2]) from None
