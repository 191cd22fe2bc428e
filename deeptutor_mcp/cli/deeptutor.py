"""Lets a command ask DeepTutor something."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import Accounts

Answer = TypeVar("Answer")


def ask_deeptutor(settings: Settings, question: Callable[[Accounts], Awaitable[Answer]]) -> Answer:
    async def ask() -> Answer:
        accounts = Accounts(settings)
        try:
            return await question(accounts)
        finally:
            await accounts.close()

    return asyncio.run(ask())
