"""Turns what a request presents into a Caller."""

import asyncio
import hashlib
import logging
import secrets
from concurrent.futures import ThreadPoolExecutor

from deeptutor_mcp.auth.keys import matches_hash, true_id
from deeptutor_mcp.auth.owner import owner_file, read_owner_file
from deeptutor_mcp.auth.watched import WatchedFile
from deeptutor_mcp.caller import Caller, owner_caller
from deeptutor_mcp.settings import Settings

logger = logging.getLogger(__name__)


class SignIn:
    def __init__(self, settings: Settings) -> None:
        path = owner_file(settings)
        if path.exists():
            read_owner_file(path)
        else:
            logger.warning("There is no owner key at %s yet. Run `manage_mcp.py rotate` to create one.", path)
        self._file = WatchedFile(path, read_owner_file)
        self._owner = owner_caller(settings)
        self._hasher = ThreadPoolExecutor(1)
        self._verified: tuple[str, bytes] | None = None

    async def with_key(self, key: str) -> Caller | None:
        stored = self._file.current()
        if stored is None:
            return None
        if isinstance(stored, str):
            return self._owner if secrets.compare_digest(key.encode(), stored.encode()) else None
        for candidate in stored.keys:
            if candidate.id == true_id(key):
                proof = (candidate.hash, hashlib.sha256(key.encode()).digest())
                loop = asyncio.get_running_loop()
                if proof == self._verified or await loop.run_in_executor(self._hasher, matches_hash, key, proof[0]):
                    self._verified = proof
                    return self._owner
        return None
