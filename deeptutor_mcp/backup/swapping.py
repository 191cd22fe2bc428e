"""Replaces files by renaming them aside, so that all of it can be undone."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from deeptutor_mcp.backup.places import matches
from deeptutor_mcp.files import make_private_folder


class Swap:
    def __init__(self) -> None:
        self._label = f"before-restore-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3]
        self._undo = ExitStack()
        # Where the replaced files lie now, and which of them were links.
        self.asides: list[Path] = []
        self.links: list[Path] = []

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        with self._undo:
            yield
            self._undo.pop_all()

    def replace_contents(self, new: Path, folder: Path, stays: Sequence[str]) -> None:
        """Move what `folder` holds aside, and move in what `new` holds. Whatever matches `stays` is left alone."""
        aside = folder / self._label
        for name in _entries(folder, stays):
            self.links += [each for each in (folder / name, *(folder / name).glob("*")) if each.is_symlink()]
            self._rename(folder / name, aside / name)
        for name in _entries(new, stays):
            self._rename(new / name, folder / name)
        if aside.exists():
            self.asides.append(aside)

    def replace_file(self, path: Path, content: bytes) -> None:
        if path.exists():
            if path.read_bytes() == content:
                return
            self.asides.append(path.with_name(f"{path.name}.{self._label}"))
            self._rename(path, self.asides[-1])
        make_private_folder(path.parent)
        path.touch(0o600)
        self._undo.callback(path.unlink)
        path.write_bytes(content)

    def _rename(self, old: Path, new: Path) -> None:
        self._make_folder(new.parent)
        # A rename, unless the owner has linked a folder to another disk.
        shutil.move(old, new)
        self._undo.callback(shutil.move, new, old)

    def _make_folder(self, folder: Path) -> None:
        if not folder.exists():
            self._make_folder(folder.parent)
            folder.mkdir(0o700)
            self._undo.callback(folder.rmdir)


def _entries(folder: Path, stays: Sequence[str], within: str = "") -> list[str]:
    """List what is to move. For a folder in which something stays, its other entries are listed one by one."""
    found = []
    for name in sorted(within + each.name for each in (folder / within).glob("*")):
        if any(pattern.startswith(f"{name}/") for pattern in stays) and (folder / name).is_dir():
            found += _entries(folder, stays, f"{name}/")
        elif not any(matches(name, pattern) for pattern in stays):
            found.append(name)
    return found
