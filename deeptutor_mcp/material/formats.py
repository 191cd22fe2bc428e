"""Tells what a file is from its bytes and its name: its format, and the encoding of a text."""

import importlib.util
import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

from deeptutor_mcp.material.reasons import Reason, UnusableFileError

MAX_TEXT_BYTES = 20 * 1024 * 1024
MAX_UNPACKED_BYTES = 500 * 1024 * 1024
# A zip file's list of members takes about ten times its size in memory. This is enough for 100,000 pictures.
MAX_LIST_BYTES = 8 * 1024 * 1024
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
NOTE_SUFFIXES = (".md", ".markdown")
# What the collection in an Anki package is called, from the newest format to the oldest.
ANKI_COLLECTIONS = ("collection.anki21b", "collection.anki21", "collection.anki2")

# What the learner says that a file is.
Kind = Literal["cards", "document"]
DeckFormat = Literal["package", "workbook", "text"]

_SUFFIX_BY_OFFICE_FOLDER = {"word": ".docx", "ppt": ".pptx", "xl": ".xlsx"}
_SUFFIX_BY_OPEN_DOCUMENT_TYPE = {b"spreadsheet": ".ods", b"text": ".odt", b"presentation": ".odp"}
# The record that ends a zip file, and its 64-bit form: each one's signature, and where it has the size of the list.
_LIST_SIZE_FIELDS = {b"PK\x05\x06": slice(12, 16), b"PK\x06\x06": slice(40, 48)}
# Those records, and a comment of up to 64 KiB after them.
_ZIP_TAIL_BYTES = 66_000


class Decoded(NamedTuple):
    text: str
    # The file was not in Unicode, so the letters may be wrong.
    is_guess: bool


def has_anki() -> bool:
    """Whether what Anki's files need is installed. Anki's makers publish no wheel for some systems."""
    return all(importlib.util.find_spec(name) for name in ("anki", "zstandard"))


def deck_format_of(path: Path, suffix: str, kind: Kind | None) -> DeckFormat | None:
    """Tell which format of flashcard deck a file may have. Returns None for a file that can only be a document."""
    size = path.stat().st_size
    if size == 0:
        raise UnusableFileError(Reason.EMPTY)
    true_suffix = suffix_by_content(path, suffix)
    if true_suffix == ".apkg":
        return "package"
    if suffix in (".apkg", ".colpkg"):
        raise UnusableFileError(Reason.DAMAGED)
    if kind == "document":
        return None
    if true_suffix in (".xlsx", ".xls", ".ods"):
        return "workbook"
    if kind == "cards" or true_suffix in TABLE_SUFFIXES:
        if true_suffix == ".pdf" or is_archive(path):
            raise UnusableFileError(Reason.NO_CARDS)
        if size > MAX_TEXT_BYTES:
            raise UnusableFileError(Reason.DECK_TOO_LARGE)
        return "text"
    if size > MAX_TEXT_BYTES:
        return None
    # A note may be a deck only if it has Obsidian's tag.
    if true_suffix == ".txt" or (true_suffix in NOTE_SUFFIXES and b"flashcards" in path.read_bytes().lower()):
        return "text"
    return None


def suffix_by_content(path: Path, given: str) -> str:
    """Find the suffix that fits the file's bytes. DeepTutor goes by the suffix, which may be missing or wrong."""
    if _starts_with(path, b"%PDF"):
        return ".pdf"
    if not is_archive(path):
        return given or ".txt"
    with _open_archive(path) as archive:
        names = set(archive.namelist())
        media_type = _declared_media_type(archive) if "mimetype" in names else b""
    if names.intersection(ANKI_COLLECTIONS):
        return ".apkg"
    if media_type:
        return _SUFFIX_BY_OPEN_DOCUMENT_TYPE.get(media_type.rpartition(b".")[2], ".epub")
    folders = {name.partition("/")[0] for name in names}
    for folder, suffix in _SUFFIX_BY_OFFICE_FOLDER.items():
        if folder in folders:
            return suffix
    return given or ".zip"


def is_archive(path: Path) -> bool:
    return _starts_with(path, b"PK\x03\x04")


def decoded(data: bytes) -> Decoded | None:
    """Turn a file's bytes into text, in whichever encoding they seem to have. Returns None if they are not text."""
    # chardet is loaded on first use, to keep it out of an idle service's memory.
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) or 1, prefer_superset=True, compat_names=False)["encoding"]
    if encoding is None:
        return None
    text = data.decode(encoding, errors="replace")
    return Decoded(text, is_guess=not (encoding.startswith("utf") or text.isascii()))


def _starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def _declared_media_type(archive: zipfile.ZipFile) -> bytes:
    with archive.open("mimetype") as member:
        return member.read(100)


def _open_archive(path: Path) -> zipfile.ZipFile:
    """Open a zip file, or refuse it if it is damaged or over the limits."""
    if _size_of_member_list(path) > MAX_LIST_BYTES:
        raise UnusableFileError(Reason.TOO_MANY_FILES)
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        raise UnusableFileError(Reason.DAMAGED) from None
    # zipfile never unpacks more of a member than the size that the member declares.
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        archive.close()
        raise UnusableFileError(Reason.UNPACKS_TOO_LARGE)
    return archive


def _size_of_member_list(path: Path) -> int:
    """Read the size from the end of the zip file, since zipfile would load the whole list first."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _ZIP_TAIL_BYTES))
        tail = file.read()
    size = 0
    for signature, size_field in _LIST_SIZE_FIELDS.items():
        if signature in tail:
            record = tail[tail.rindex(signature) :]
            size = max(size, int.from_bytes(record[size_field], "little"))
    return size
