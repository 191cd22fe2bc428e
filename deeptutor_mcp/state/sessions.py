"""Open sessions, kept in the journal, or in this process for as long as that cannot be written."""

import asyncio
from contextlib import suppress

from cachetools import LRUCache

from deeptutor_mcp.state.journal import Journal, JournalError, OpenSession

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

    async def latest_subject(self, scope: str) -> str | None:
        """The id of the subject that was last written to."""
        with suppress(JournalError):
            return await asyncio.to_thread(self._journal.latest_subject, scope)
        return None

    async def note_latest_subject(self, scope: str, subject_id: str) -> None:
        with suppress(JournalError):
            await asyncio.to_thread(self._journal.save_latest_subject, scope, subject_id)
