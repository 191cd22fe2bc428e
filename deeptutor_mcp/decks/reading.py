"""Tells a deck from a document, by its bytes and then its name, and reads it."""

import re
from pathlib import Path
from typing import Literal

from charset_normalizer import from_bytes

from deeptutor_mcp.decks import text_decks
from deeptutor_mcp.decks.anki_package import COLLECTIONS, read_package
from deeptutor_mcp.decks.archives import is_archive, opened_archive
from deeptutor_mcp.decks.cards import FileDeck
from deeptutor_mcp.decks.reasons import Reason, UnusableFileError
from deeptutor_mcp.files import encoding_of

MAX_TEXT_BYTES = 20 * 1024 * 1024

Kind = Literal["cards", "document"]

_TABLES, _PACKAGES = (".csv", ".tsv", ".tab"), (".apkg", ".colpkg")
_ARCHIVED = {"word": ".docx", "ppt": ".pptx", "xl": ".xlsx", "META-INF": ".epub"}
# What spreadsheets save in. With more to choose from (cp949, cp1250), short Chinese and French texts are often misread.
_GUESSES = ["cp1252", "gb18030", "cp950", "cp932", "cp1251", "utf_16_le", "utf_16_be"]


def read_deck(path: Path, name: str, kind: Kind | None = None) -> FileDeck | None:
    """None for a document. Its folder is used for unpacking."""
    suffix = Path(name).suffix.lower()
    if not path.stat().st_size:
        raise UnusableFileError(Reason.EMPTY)
    if is_archive(path):
        with opened_archive(path) as archive:
            if set(COLLECTIONS) & set(archive.namelist()):
                return read_package(archive, path.parent)
    if suffix in _PACKAGES:
        raise UnusableFileError(Reason.DAMAGED)
    is_surely_a_deck = kind == "cards" or suffix in _TABLES
    if kind == "document" or not (is_surely_a_deck or suffix in (".txt", "")):
        return None
    if path.stat().st_size > MAX_TEXT_BYTES and is_surely_a_deck:
        raise UnusableFileError(Reason.DECK_TOO_LARGE)
    text, is_guess = _text_of(path)
    deck = _from_text(text, suffix, is_surely_a_deck) if text else None
    if deck and is_guess:
        deck.note_guess()
    if is_surely_a_deck and not (deck and deck.cards):
        raise UnusableFileError(Reason.NO_CARDS)
    return deck


def suffix_by_content(path: Path, given: str) -> str:
    """DeepTutor goes by a document's suffix, and an attachment may come with none."""
    with path.open("rb") as file:
        start = file.read(2048)
    if start.startswith(b"%PDF"):
        return ".pdf"
    if not given and is_archive(path):
        with opened_archive(path) as archive:
            folders = {name.partition("/")[0] for name in archive.namelist()}
        return next((suffix for folder, suffix in _ARCHIVED.items() if folder in folders), ".zip")
    return given or ".txt"


def _text_of(path: Path) -> tuple[str, bool]:
    """And whether its encoding is a guess. Empty for what is no text."""
    if path.stat().st_size > MAX_TEXT_BYTES or is_archive(path) or (data := path.read_bytes()).startswith(b"%PDF"):
        return "", False
    try:
        # Left to a guess, UTF-8 with maths or several scripts in it can lose to a code page.
        text, is_guess = data.decode(encoding_of(data)), False
    except UnicodeDecodeError:
        best = from_bytes(data, cp_isolation=_GUESSES, threshold=1, preemptive_behaviour=False).best()
        text, is_guess = "" if best is None else str(best), True
    return re.sub("\r\n?", "\n", text).removeprefix("\ufeff").removesuffix("\x1a"), is_guess


def _from_text(text: str, suffix: str, is_surely_a_deck: bool) -> FileDeck | None:
    if text_decks.is_ankis(text):
        return text_decks.read_ankis(text)
    if suffix in _TABLES or text_decks.is_table(text):
        return text_decks.read_table(text)
    separators = text_decks.separators_in(text, is_surely_a_deck=is_surely_a_deck)
    return text_decks.read_list(text, *separators) if separators else None
