"""Lets a command ask DeepTutor something."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import Accounts
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.login import TELL_THE_OWNER

Answer = TypeVar("Answer")


def ask_deeptutor(settings: Settings, question: Callable[[Accounts], Awaitable[Answer]]) -> Answer:
    """Run `question` with a connection to DeepTutor, and close that afterwards. A failure stays a ToolError."""

    async def ask() -> Answer:
        accounts = Accounts(settings)
        try:
            return await question(accounts)
        finally:
            await accounts.close()

    return asyncio.run(ask())


def is_answering(settings: Settings) -> bool:
    no_sign_in = dict.fromkeys(("username", "password_file", "token", "token_file"))
    try:
        probing = settings.model_copy(update=no_sign_in | {"timeout": 5})
        ask_deeptutor(probing, lambda accounts: Api(accounts.owner).get("/health/ready"))
    except ToolError as error:
        # A DeepTutor that times out is still running.
        return error.code is Code.DEEPTUTOR_TIMEOUT
    return True


def ask_as_owner(settings: Settings, question: Callable[[Api], Awaitable[Answer]]) -> Answer:
    """Run `question` with the owner's sign-in, and turn a failure into an error in words for the owner."""
    try:
        return ask_deeptutor(settings, lambda accounts: question(Api(accounts.owner)))
    except ToolError as error:
        if error.code is Code.DEEPTUTOR_UNREACHABLE:
            raise SetupError(f"No DeepTutor answers at {settings.base_url}. Start it, or the service, first.") from None
        if error.code is Code.DEEPTUTOR_TIMEOUT:
            raise SetupError("Time ran out, and nothing was saved. Check that the model's service is up.") from None
        raise SetupError(error.message.rpartition(TELL_THE_OWNER)[2]) from None


def with_runner(settings: Settings, work: Callable[[Runner], Awaitable[Answer]]) -> Answer:
    """Run `work` with a tool runner of its own, for a command that does what a tool does."""
    # Loaded here, so that other commands start without the server.
    from deeptutor_mcp.server import create_runner

    async def run() -> Answer:
        runner = create_runner(settings)
        try:
            return await work(runner)
        finally:
            await runner.close()

    try:
        return asyncio.run(run())
    except ToolError as error:
        raise SetupError(error.message) from None
