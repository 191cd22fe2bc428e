"""The backup's format: a tar.gz of folders and plain files, with a manifest of their hashes as its last member.

This is stored user data: a change raises FORMAT, and earlier archives must still be read.
"""

import gzip
import hashlib
import io
import json
import os
import shlex
import stat
import tarfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, cast

from pydantic import TypeAdapter

from deeptutor_mcp import __version__
from deeptutor_mcp.errors import SetupError, shown

FORMAT = 1
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 128 * 1024 * 1024
# The archive's top folders.
STATE = "state"  # the state folder, with any embedded DeepTutor
DEEPTUTOR = "deeptutor-data"  # the data folder of a DeepTutor that the owner runs
SETTINGS = "settings"  # the env file, and the files that it names
ENV_FILE = f"{SETTINGS}/env"
SECRET_FILES = ("api_key_file", "client_keys_file", "password_file", "token_file")


@dataclass
class Manifest:
    # Where each data folder of DeepTutor's lay, by its name in the archive.
    data_folders: dict[str, str]
    base_url: str
    # A sentence for each file or folder that is missing from the backup, or may be inconsistent in it.
    missed: list[str]
    # Each member's SHA-256. A folder's is empty.
    members: dict[str, str] = field(default_factory=dict)
    bytes: int = 0
    made: float = field(default_factory=time.time)
    version: str = __version__
    format: int = FORMAT


class Writer:
    def __init__(self, tar: tarfile.TarFile, manifest: Manifest) -> None:
        self._tar = tar
        self.manifest = manifest

    def add_folder(self, name: str) -> None:
        member = tarfile.TarInfo(name)
        member.type = tarfile.DIRTYPE
        member.mode = 0o700
        member.mtime = self.manifest.made
        self._tar.addfile(member)
        self.manifest.members[name] = ""

    def add_file(self, name: str, content: IO[bytes], like: os.stat_result | None = None) -> None:
        """Add a private file. From `like` it takes the time of change, and whether its owner may run it."""
        member = tarfile.TarInfo(name)
        member.mode = 0o600
        member.mtime = time.time()
        if like:
            member.mode |= like.st_mode & stat.S_IXUSR
            member.mtime = like.st_mtime
        self.manifest.members[name] = _digest_of(content)
        member.size = content.seek(0, os.SEEK_END)
        self.manifest.bytes += member.size
        content.seek(0)
        self._tar.addfile(member, content)


@contextmanager
def writing(file: IO[bytes], manifest: Manifest) -> Iterator[Writer]:
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=4) as tar:
        writer = Writer(tar, manifest)
        yield writer
        writer.add_file(MANIFEST, io.BytesIO(json.dumps(asdict(manifest)).encode()))


def check(path: Path) -> Manifest:
    """Read the whole archive and return its manifest. Raise if it is damaged or holds anything that no backup does."""
    found = {}
    text = b""
    try:
        for member, content in members_of(path):
            if member.name in found:
                raise _refusal(path, f"holds {shown(member.name)} twice")
            if member.name == MANIFEST and content:
                text = content.read(MAX_MANIFEST_BYTES)
                found[MANIFEST] = ""
            else:
                found[member.name] = _digest_of(content) if content else ""
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        raise _refusal(path, f"is damaged, or is no backup ({error})") from None
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}. Nothing was changed."
        if isinstance(error, PermissionError):
            message += f" To make it yours, run: sudo chown $USER {shlex.quote(str(path))}"
        raise SetupError(message) from error
    try:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise SetupError(f"{path} has format {stored['format']}, from a later release. Upgrade deeptutor-mcp.")
        manifest = TypeAdapter(Manifest).validate_python(stored)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise _refusal(path, "has no valid manifest, so it was not made by `backup`") from None
    del found[MANIFEST]
    differing = {name for name, _ in found.items() ^ manifest.members.items()}
    if differing:
        raise _refusal(path, f"is damaged: {shown(min(differing))} is not as it was saved")
    # Only a folder has an empty hash.
    if not all(found.get(name) == "" for name in manifest.data_folders):
        raise _refusal(path, "has a manifest that names a folder outside it")
    return manifest


def members_of(path: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yield each member with its content, which is None for a folder."""
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in tar:
            steps = member.name.split("/")
            has_known_start = steps[0] in (STATE, DEEPTUTOR, SETTINGS) or steps == [MANIFEST]
            may_lead_outside = any(step in ("", ".", "..") for step in steps)
            if not has_known_start or may_lead_outside or "\0" in member.name:
                raise _refusal(path, f"holds a path outside a backup's own, {shown(member.name)}")
            if not (member.isdir() or member.isreg()):
                raise _refusal(path, f"holds a link or device, {shown(member.name)}")
            yield member, tar.extractfile(member)
        # gzip compares its checksum only at the very end.
        while stream.read(1 << 20):
            pass


def _digest_of(content: IO[bytes]) -> str:
    return hashlib.file_digest(cast(io.BufferedReader, content), "sha256").hexdigest()


def _refusal(path: Path, problem: str) -> SetupError:
    return SetupError(f"{path} {problem}. Nothing was changed.")
