"""Checks a presented key against a stored one, without letting wrong keys cost much."""

import asyncio
import hmac
import secrets
from concurrent.futures import ThreadPoolExecutor

from cachetools import LRUCache

from deeptutor_mcp.auth.credential import Key, PlainKey
from deeptutor_mcp.auth.keys import matches_hash
from deeptutor_mcp.auth.limits import MAX_TRACKED, try_later

MAX_WAITING_PER_KEY = 32


class KeyCheck:
    def __init__(self) -> None:
        # One hash at a time, off the event loop: each takes 19 MiB.
        self._hasher = ThreadPoolExecutor(1, "argon2")
        self._secret = secrets.token_bytes(32)
        # For each stored hash, the digest of the key that matched it. Later checks compare digests, and skip Argon2.
        self._proven: LRUCache[str, bytes] = LRUCache(MAX_TRACKED)
        self._waiting: dict[str, dict[bytes, asyncio.Future[bool]]] = {}

    async def matches(self, presented: str, key: Key, *, suspect: bool) -> bool:
        """Whether the presented text is that key.

        A `suspect` sender is one that keeps failing. Its text is hashed only while nobody else waits on this key.
        """
        digest = self._digest(presented)
        if isinstance(key, PlainKey):
            return hmac.compare_digest(digest, self._digest(key.text))
        proven = self._proven.get(key.hash)
        if proven:
            return hmac.compare_digest(digest, proven)
        waiting = self._waiting.setdefault(key.hash, {})
        if digest not in waiting:
            if suspect and waiting:
                return False
            if len(waiting) >= MAX_WAITING_PER_KEY:
                raise try_later(503, "Too many sign-ins are waiting.", 1)
            check = asyncio.get_running_loop().run_in_executor(self._hasher, matches_hash, presented, key.hash)
            check.add_done_callback(lambda _: self._finished(key.hash, digest))
            waiting[digest] = check
        return await asyncio.shield(waiting[digest])

    def _finished(self, stored_hash: str, digest: bytes) -> None:
        check = self._waiting[stored_hash].pop(digest)
        if not self._waiting[stored_hash]:
            del self._waiting[stored_hash]
        if not check.cancelled() and check.exception() is None and check.result():
            self._proven[stored_hash] = digest

    def _digest(self, key: str) -> bytes:
        return hmac.digest(self._secret, key.encode(), "sha256")
