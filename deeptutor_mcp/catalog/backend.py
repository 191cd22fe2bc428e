"""Everything that outlives one tool call."""

import asyncio
from weakref import WeakValueDictionary

from deeptutor_mcp.memory.consolidation import Consolidations
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.accounts import Accounts
from deeptutor_mcp.upstream.retrieval.command import worker_command
from deeptutor_mcp.upstream.retrieval.supervisor import Retriever
from deeptutor_mcp.upstream.turns import Turns


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.accounts = Accounts(settings)
        self.retriever = Retriever(command) if (command := worker_command(settings)) else None
        self.turns = Turns(settings.turn_timeout)
        self.consolidations = Consolidations()
        # By DeepTutor user and subject id, the name under which a session was started.
        self.unsaved_subjects: dict[tuple[str | None, str | None], str] = {}
        # By DeepTutor user and client, the subject of the session in progress and when it began.
        self.started_subjects: dict[tuple[str | None, str], tuple[str, float]] = {}
        self.locks: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()

    async def close(self) -> None:
        await self.turns.close()
        await self.consolidations.close()
        if self.retriever:
            await self.retriever.close()
        await self.accounts.close()
