"""Everything that outlives one tool call."""

import asyncio
from weakref import WeakValueDictionary

from cachetools import LRUCache, TTLCache

from deeptutor_mcp.memory.consolidation import Consolidations
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import Accounts
from deeptutor_mcp.upstream.retrieval.command import worker_command
from deeptutor_mcp.upstream.retrieval.supervisor import Retriever
from deeptutor_mcp.upstream.turns import Turns

MAX_REMEMBERED = 1000
SESSION_SECONDS = 6 * 3600


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.accounts = Accounts(settings)
        self.retriever = Retriever(command) if (command := worker_command(settings)) else None
        self.turns = Turns(settings.turn_timeout)
        self.consolidations = Consolidations()
        # By DeepTutor user and subject id, the name under which a session was started.
        self.unsaved_subjects: LRUCache[tuple[str | None, str | None], str] = LRUCache(MAX_REMEMBERED)
        # By DeepTutor user and client, the subject of the session in progress.
        self.started_subjects: TTLCache[tuple[str | None, str], str] = TTLCache(MAX_REMEMBERED, SESSION_SECONDS)
        self.locks: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()

    async def close(self) -> None:
        await self.turns.close()
        await self.consolidations.close()
        if self.retriever:
            await self.retriever.close()
        await self.accounts.close()
