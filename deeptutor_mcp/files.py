"""Reading files that people save, and writing files that only their owner may read."""

import hashlib
import json
import os
import shlex
import tempfile
from pathlib import Path

from deeptutor_mcp.errors import SetupError

MAX_FILE_BYTES = 1024 * 1024
DRAFT_PREFIX = ".draft-"

# What editors and pasting leave around a value.
_PADDING = " \t\n\u00a0\u3000\u200b\ufeff\x1a"


def read_text(path: Path, what: str) -> str:
    """The text of a small file, however an editor encoded it. `what` names the file in errors."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SetupError(f"{what}: cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise SetupError(f"{what}: {path} is larger than 1 MiB, so it is probably the wrong file.")
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{what}: line {line} of {path} is not UTF-8 text. Save the file as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def read_secret(path: Path, what: str) -> str:
    """The single value in a key, token or password file."""
    return only_line(read_text(path, what), f"{what}: {path}")


def only_line(text: str, where: str) -> str:
    value = text.strip(_PADDING)
    if not value:
        raise SetupError(f"{where} is empty.")
    if "\n" in value:
        raise SetupError(f"{where} has several lines. It must hold the secret alone, on one line.")
    return value


def encoding_of(data: bytes) -> str:
    """Tell UTF-8, UTF-16 and UTF-32 apart by the byte order mark or by zero bytes, as `json` does for any bytes.

    Older encodings are not tried, because a wrong guess at one would silently garble a secret.
    """
    return json.detect_encoding(data)


def path_exists(path: Path) -> bool:
    """Like `Path.exists`, but False inside a folder that this user may not enter, where that method raises."""
    return os.access(path, os.F_OK)


def make_private_folder(folder: Path) -> None:
    if os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir can raise)
        return
    make_private_folder(folder.parent)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        keep_owner(folder, like=folder.parent)
    except OSError as error:
        raise SetupError(f"Cannot create the folder {folder}: {error.strerror}.") from error


def how_to_own(folder: Path) -> str:
    return f"To make it yours, run: sudo install -d -o $USER {shlex.quote(str(folder.absolute()))}"


def write_private(path: Path, text: str, *, durable: bool = True) -> None:
    """Replace a file in one step, with mode 0600. A crash leaves either the old content or the new."""
    make_private_folder(path.parent)
    try:
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=DRAFT_PREFIX)
        draft = Path(name)
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
                if durable:
                    file.flush()
                    os.fsync(descriptor)
            keep_owner(draft, like=path if path.exists() else path.parent)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        if durable:
            sync_folder(path.parent)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from error


def keep_owner(path: Path, like: Path) -> None:
    """When run as root, give `path` the owner of `like`. Otherwise sudo would lock the service's user out of it."""
    if os.name == "posix" and os.geteuid() == 0:
        owner = like.stat()
        os.chown(path, owner.st_uid, owner.st_gid)


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def digest_of(text: str) -> str:
    """A fast hash, fit for a file's name. It protects only a text that is too random to guess."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
