"""Everything that outlives one tool call."""

import asyncio
import json
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from deeptutor_mcp.catalog.delivery import Courier
from deeptutor_mcp.catalog.jobs import Jobs
from deeptutor_mcp.memory.consolidation import Consolidations
from deeptutor_mcp.public_fetch import PublicFetcher
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.checks import Checks
from deeptutor_mcp.state.journal import Journal, address_of
from deeptutor_mcp.state.locks import SharedLocks
from deeptutor_mcp.state.sessions import OpenSessions
from deeptutor_mcp.state.transfers import Transfers
from deeptutor_mcp.upstream.accounts import Accounts
from deeptutor_mcp.upstream.grading.supervisor import Grader
from deeptutor_mcp.upstream.helper.command import discovered_command, worker_command
from deeptutor_mcp.upstream.presence import Presence
from deeptutor_mcp.upstream.retrieval.supervisor import Retriever
from deeptutor_mcp.upstream.turns import Turns

# Workspaces of users, and for each its notebooks and decks.
MAX_REMEMBERED = 64


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.presence = Presence(settings.base_url)
        self.accounts = Accounts(settings, self.presence.note)
        command = worker_command(settings) or (settings.kb_root and partial(discovered_command, settings))
        self.retriever = Retriever(command) if command else None
        self.grader = Grader(command) if command and settings.assess else None
        self.jobs = Jobs()
        self.turns = Turns(settings.turn_timeout)
        self.consolidations = Consolidations()
        self.shared_locks = SharedLocks(settings.state_dir)
        self.instance = _instance_of(settings)
        journal = Journal(settings.state_dir)
        self.sessions = OpenSessions(journal)
        self.checks = Checks(settings.state_dir)
        self.transfers = Transfers(settings.state_dir)
        self.fetcher = PublicFetcher()
        self.courier = Courier(journal, self.shared_locks, self.instance, _target_of(settings, self.instance))
        self._remembered: LRUCache[str, LRUCache[str, Any]] = LRUCache(MAX_REMEMBERED)
        self.locks: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()

    def remembered(self, scope: str) -> LRUCache[str, Any]:
        """Where the study store keeps its indexes of one user's workspace."""
        return self._remembered.setdefault(scope, LRUCache(MAX_REMEMBERED))

    async def close(self) -> None:
        await self.jobs.close()
        await self.courier.close()
        await self.turns.close()
        await self.consolidations.close()
        for helper in filter(None, (self.retriever, self.grader)):
            await helper.close()
        await self.accounts.close()
        await self.presence.close()


def _instance_of(settings: Settings) -> str:
    """Which DeepTutor this is: the demo, the embedded one or the owner's. One state folder can serve each in turn."""
    home = settings.home.resolve() if settings.home else None
    return home.name if home and home.parent == settings.state_dir.resolve() / "deeptutor" else ""


def _target_of(settings: Settings, instance: str) -> str:
    """The address and the owner's user name. An embedded DeepTutor's port can change, and its user cannot."""
    return json.dumps([None, None] if instance else [address_of(settings.base_url), settings.username])
