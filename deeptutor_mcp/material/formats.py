"""Tells what a file is, by its bytes and then its name."""

import importlib.util
import os
import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

from deeptutor_mcp.material.reasons import Reason, UnusableFileError

MAX_TEXT_BYTES = 20 * 1024 * 1024
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")

Kind = Literal["cards", "document"]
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


MAX_UNPACKED_BYTES = 500 * 1024 * 1024
# The list of its members is held in memory, at about ten times this size. It is enough for 100,000 pictures.
MAX_LIST_BYTES = 8 * 1024 * 1024


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def opened_archive(path: Path) -> zipfile.ZipFile:
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - 66_000))
        tail = file.read()
    # The size of that list, in the record that ends a zip file and in its 64-bit form.
    for signature, start, end in ((b"PK\x05\x06", 12, 16), (b"PK\x06\x06", 40, 48)):
        if (at := tail.rfind(signature)) >= 0 and int.from_bytes(
            tail[at + start : at + end], "little"
        ) > MAX_LIST_BYTES:
            raise UnusableFileError(Reason.TOO_MANY_FILES)
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        raise UnusableFileError(Reason.DAMAGED) from None
    # No member gives more than it declares.
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        archive.close()
        raise UnusableFileError(Reason.UNPACKS_TOO_LARGE)
    return archive


class Decoded(NamedTuple):
    text: str
    # It was not in Unicode, so its letters may be wrong.
    is_guess: bool


def decoded(data: bytes) -> Decoded | None:
    """None for what is no text."""
    # Loaded on first use, to keep it out of an idle service's memory.
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) or 1, prefer_superset=True, compat_names=False)["encoding"]
    if encoding is None:
        return None
    text = data.decode(encoding, errors="replace")
    return Decoded(text, is_guess=not (encoding.startswith("utf") or text.isascii()))
