"""Lets a command ask DeepTutor something."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import Accounts
from deeptutor_mcp.upstream.api import Api

Answer = TypeVar("Answer")


def ask_deeptutor(settings: Settings, question: Callable[[Accounts], Awaitable[Answer]]) -> Answer:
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
        # One that is slow is there all the same.
        return error.code is Code.DEEPTUTOR_TIMEOUT
    return True
