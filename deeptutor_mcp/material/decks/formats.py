"""Tells what a file is, by its bytes and then its name."""

import importlib.util
from pathlib import Path
from typing import Literal

from deeptutor_mcp.material.archives import is_archive, opened_archive
from deeptutor_mcp.material.decks.jobs import Kind
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

MAX_TEXT_BYTES = 20 * 1024 * 1024
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")

DeckFormat = Literal["package", "workbook", "text"]

_COLLECTIONS = {"collection.anki21b", "collection.anki21", "collection.anki2"}
_ARCHIVED = {"word": ".docx", "ppt": ".pptx", "xl": ".xlsx"}
_OPEN_DOCUMENTS = {b"spreadsheet": ".ods", b"text": ".odt", b"presentation": ".odp"}


def has_anki() -> bool:
    """Its makers publish no wheel for some systems."""
    return importlib.util.find_spec("anki") is not None


def deck_format_of(path: Path, suffix: str, kind: Kind | None) -> DeckFormat | None:
    """None for what can only be a document."""
    if not (size := path.stat().st_size):
        raise UnusableFileError(Reason.EMPTY)
    suffix, given = suffix_by_content(path, suffix), suffix
    if suffix == ".apkg":
        return "package"
    if given in (".apkg", ".colpkg"):
        raise UnusableFileError(Reason.DAMAGED)
    if kind == "document":
        return None
    if suffix in (".xlsx", ".xls", ".ods"):
        return "workbook"
    is_surely_a_deck = kind == "cards" or suffix in TABLE_SUFFIXES
    if is_surely_a_deck and (suffix == ".pdf" or is_archive(path)):
        raise UnusableFileError(Reason.NO_CARDS)
    if is_surely_a_deck and size > MAX_TEXT_BYTES:
        raise UnusableFileError(Reason.DECK_TOO_LARGE)
    return "text" if is_surely_a_deck or (suffix == ".txt" and size <= MAX_TEXT_BYTES) else None


def suffix_by_content(path: Path, given: str) -> str:
    """DeepTutor goes by a document's suffix, and an attachment may come with none, or a wrong one."""
    with path.open("rb") as file:
        if file.read(4) == b"%PDF":
            return ".pdf"
    if not is_archive(path):
        return given or ".txt"
    with opened_archive(path) as archive:
        names, media_type = set(archive.namelist()), b""
        if "mimetype" in names:
            with archive.open("mimetype") as member:
                media_type = member.read(100)
    if names & _COLLECTIONS:
        return ".apkg"
    if media_type:
        return _OPEN_DOCUMENTS.get(media_type.rpartition(b".")[2], ".epub")
    folders = {name.partition("/")[0] for name in names}
    return next((suffix for folder, suffix in _ARCHIVED.items() if folder in folders), given or ".zip")
