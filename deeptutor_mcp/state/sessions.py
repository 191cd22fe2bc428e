"""Open sessions, kept in the journal, or in this process for as long as that cannot be written."""

import asyncio
from contextlib import suppress

from cachetools import LRUCache

from deeptutor_mcp.state.database import JournalError
from deeptutor_mcp.state.journal import Journal, OpenSession

MAX_UNSAVED = 1000


class OpenSessions:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._unsaved: LRUCache[tuple[str, str, str], OpenSession] = LRUCache(MAX_UNSAVED)

    async def in_scope(self, scope: str) -> list[OpenSession]:
        """The scope's sessions, the last started first."""
        stored = []
        with suppress(JournalError):
            stored = await asyncio.to_thread(self._journal.sessions, scope)
        known = {(scope, each.client, each.id): each for each in stored} | dict(self._unsaved)
        return sorted((each for key, each in known.items() if key[0] == scope), key=lambda each: -each.started)

    async def save(self, scope: str, session: OpenSession) -> None:
        key = (scope, session.client, session.id)
        try:
            await asyncio.to_thread(self._journal.save_session, scope, session)
            self._unsaved.pop(key, None)
        except JournalError:
            self._unsaved[key] = session

    async def latest_write(self, scope: str) -> tuple[str, str] | None:
        """The id of the last delivered write, and of its subject."""
        with suppress(JournalError):
            return await asyncio.to_thread(self._journal.latest_write, scope)
        return None

    async def note_write(self, scope: str, target: str, write_id: str, subject_id: str) -> bool:
        """Note a delivered write. False if that could not be done."""
        with suppress(JournalError):
            await asyncio.to_thread(self._journal.save_latest_write, scope, target, write_id, subject_id)
            return True
        return False
