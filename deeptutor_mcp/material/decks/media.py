"""Takes the pictures and sounds that a deck's notes name, each under the hash of its bytes."""

import hashlib
import unicodedata
from pathlib import Path, PurePath
from urllib.parse import unquote

from deeptutor_mcp.material.decks.cards import Deck
from deeptutor_mcp.text.media_marks import HASH_CHARS, Role, mark_for, media_type_of

MAX_MEDIA_FILE_BYTES = 5 * 1024 * 1024


class MediaTaker:
    def __init__(self, deck: Deck, source: Path | None = None, target: Path | None = None) -> None:
        """With no folders, as for a text file, it only counts what is left out."""
        self._deck, self._target = deck, target
        self._files = {_plain(each.name): each for each in source.iterdir()} if source else {}
        self._taken: dict[str, str | None] = {}

    def take(self, role: Role, name: str) -> str | None:
        """The file's stored name. None if it is missing, too large or of a kind that is not shown."""
        if name not in self._taken:
            self._taken[name] = stored = self._store(name)
            self._deck.images_left_out += stored is None and role == "picture"
            self._deck.sounds_left_out += stored is None and role != "picture"
        return self._taken[name]

    def mark(self, role: Role, name: str) -> str:
        return mark_for(role, stored) if (stored := self.take(role, name)) else ""

    def _store(self, name: str) -> str | None:
        file = self._files.get(_plain(name)) or self._files.get(_plain(unquote(name)))
        if not (file and self._target and media_type_of(file.name)) or file.stat().st_size > MAX_MEDIA_FILE_BYTES:
            return None
        data = file.read_bytes()
        stored = hashlib.sha256(data).hexdigest()[:HASH_CHARS] + PurePath(file.name).suffix.lower()
        self._target.mkdir(exist_ok=True)
        (self._target / stored).write_bytes(data)
        return stored


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name)
