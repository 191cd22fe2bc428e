"""The pictures and sounds that a deck's notes name. Each is stored under the hash of its bytes."""

import hashlib
import html
import re
import unicodedata
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from deeptutor_mcp.material.decks.cards import Deck
from deeptutor_mcp.text.media_marks import HASH_CHARS, Role, mark_for, media_type_of

MAX_MEDIA_FILE_BYTES = 5 * 1024 * 1024

# Takes a file's role and its name in the deck. Returns the mark that stands for it in a card, or "" if it is left out.
MarkMedia = Callable[[Role, str], str]
# For each file in a deck, its name and a function that opens it.
MediaFiles = Mapping[str, Callable[[], IO[bytes]]]

SOUND = re.compile(r"\[sound:([^]]{1,500})\]")
_SOURCE = re.compile(r"""<(img|audio|source)\b[^>]*?\bsrc=(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)


class MediaCollector:
    """Copies the files that cards use out of a deck, and counts in `deck` those that are left out.

    With no files, as for a text file, every file is left out.
    """

    def __init__(self, deck: Deck, files: MediaFiles | None = None, target: Path | None = None) -> None:
        self._deck = deck
        self._target = target
        self._files = {_composed(name): open_file for name, open_file in (files or {}).items()}
        self._stored_by_name: dict[str, str | None] = {}

    def collect(self, role: Role, name: str) -> str | None:
        """Store a file and return its stored name. Returns None if it is missing, too large or of an unusual kind."""
        if name not in self._stored_by_name:
            stored = self._store(name)
            self._stored_by_name[name] = stored
            if stored is None and role == "picture":
                self._deck.images_left_out += 1
            elif stored is None:
                self._deck.sounds_left_out += 1
        return self._stored_by_name[name]

    def mark(self, role: Role, name: str) -> str:
        """Store a file, and return the text that stands for it in a card, or "" if the file is left out."""
        stored = self.collect(role, name)
        return mark_for(role, stored) if stored else ""

    def collect_all(self, fields: list[str]) -> dict[str, str]:
        """Store every file that a note's fields name, even if no card shows it. Returns their stored names."""
        markup = "".join(fields)
        named: list[tuple[Role, str]] = []
        for tag, *sources in _SOURCE.findall(markup):
            named.append(("picture" if tag.lower() == "img" else "sound", "".join(sources)))
        named += [("sound", name) for name in SOUND.findall(markup)]
        stored_by_name = {}
        for role, escaped_name in named:
            name = html.unescape(escaped_name)
            stored = self.collect(role, name)
            if stored:
                stored_by_name[name] = stored
        return stored_by_name

    def _store(self, name: str) -> str | None:
        name = next((each for each in (_composed(name), _composed(unquote(name))) if each in self._files), "")
        if not media_type_of(name) or self._target is None:
            return None
        with self._files[name]() as file:
            data = file.read(MAX_MEDIA_FILE_BYTES + 1)
        if len(data) > MAX_MEDIA_FILE_BYTES:
            return None
        stored = hashlib.sha256(data).hexdigest()[:HASH_CHARS] + Path(name).suffix.lower()
        self._target.mkdir(exist_ok=True)
        (self._target / stored).write_bytes(data)
        return stored


def with_media_renamed(field: str, new_names: Mapping[str, str]) -> str:
    """Make a field refer to some of its pictures and sounds by other names."""

    def rename(reference: re.Match[str]) -> str:
        # In both patterns, the last group that matched is the name.
        group = reference.lastindex or 0
        new_name = new_names.get(html.unescape(reference[group]))
        if new_name is None:
            return reference[0]
        before = reference.string[reference.start() : reference.start(group)]
        after = reference.string[reference.end(group) : reference.end()]
        return before + new_name + after

    return SOUND.sub(rename, _SOURCE.sub(rename, field))


def _composed(name: str) -> str:
    """Bring a name to one Unicode form. macOS stores a letter and its accent apart."""
    return unicodedata.normalize("NFC", name)
