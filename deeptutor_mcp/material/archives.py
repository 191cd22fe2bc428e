"""Opens a zip file only if it is within limits."""

import os
import zipfile
from pathlib import Path

from deeptutor_mcp.material.reasons import Reason, UnusableFileError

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
