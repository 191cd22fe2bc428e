"""Opens an Anki package: a zip file with a collection, numbered pictures and sounds, and a list of their names.

Anki's engine opens the collection as it is. Its import into another collection would take as long as all the reading
that follows, would write every picture once more, and gives a suspended card in learning a wrong due date.
"""

import io
import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from anki.collection import Collection
from anki.errors import BackendError
from anki.import_export_pb2 import MediaEntries
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from zstandard import ZstdDecompressor, ZstdError

from deeptutor_mcp.material.decks.anki_engine.scratch import set_up_for_one_job
from deeptutor_mcp.material.decks.media import MediaFiles
from deeptutor_mcp.material.formats import ANKI_COLLECTIONS
from deeptutor_mcp.material.reasons import Reason, UnusableFileError

_MEDIA_LIST = "media"
# zipfile raises a RuntimeError for a member that is encrypted, or packed in a way that it does not know.
_SIGNS_OF_DAMAGE = (BackendError, BadZipFile, DecodeError, EOFError, RuntimeError, ValueError, ZstdError, zlib.error)


@contextmanager
def open_package(path: Path, day_starts_at_hour: int) -> Iterator[tuple[Collection, MediaFiles]]:
    """Give the package's collection and its media. The collection is unpacked beside the package, and left there."""
    unpacked = path.with_name("unpacked.anki2")
    try:
        with ZipFile(path) as archive:
            package = _Package(archive)
            with package.open(package.collection_name) as source, unpacked.open("wb") as target:
                shutil.copyfileobj(source, target)
            collection = Collection(str(unpacked))
            set_up_for_one_job(collection, day_starts_at_hour)
            yield collection, package.media_files()
    except _SIGNS_OF_DAMAGE as error:
        raise UnusableFileError(Reason.DAMAGED) from error


class _Package:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._members = set(archive.namelist())
        # A package may also hold a collection in an older format, which only tells an old Anki to update.
        self.collection_name = next(name for name in ANKI_COLLECTIONS if name in self._members)
        # The newest format compresses every member with zstd, and its list of media is a protocol buffer.
        self._is_newest_format = self.collection_name == ANKI_COLLECTIONS[0]

    def open(self, member: str) -> IO[bytes]:
        file = self._archive.open(member)
        if not self._is_newest_format:
            return file
        return io.BufferedReader(ZstdDecompressor().stream_reader(file, read_across_frames=True))

    def media_files(self) -> MediaFiles:
        listed = self._media_names_by_member().items()
        return {str(name): partial(self.open, member) for member, name in listed if member in self._members}

    def _media_names_by_member(self) -> dict[str, str]:
        if _MEDIA_LIST not in self._members:
            return {}
        with self.open(_MEDIA_LIST) as file:
            if self._is_newest_format:
                entries = MediaEntries.FromString(file.read()).entries
                return {str(number): entry.name for number, entry in enumerate(entries)}
            names = json.load(file)
        return names if isinstance(names, dict) else {}
