"""Makes a backup while the service and DeepTutor run."""

import errno
import io
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from deeptutor_mcp.backup import archive
from deeptutor_mcp.backup.archive import DEEPTUTOR, ENV_FILE, SECRET_FILES, SETTINGS, STATE, Manifest, Writer
from deeptutor_mcp.backup.copying import SIDECARS, copy_whole
from deeptutor_mcp.backup.places import (
    LEFT_BY_RESTORES,
    STAYS,
    LastBackup,
    external_data_folder,
    last_backup_path,
    matches,
)
from deeptutor_mcp.embedded.home import for_the_demo, home_of, names_a_deeptutor
from deeptutor_mcp.embedded.moving import workspace_folders
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import DRAFT_PREFIX, how_to_own, keep_owner, path_exists, read_text, sync_folder
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import commands_env_file, exported_variables, with_variables
from deeptutor_mcp.state.installation import ensure_installation_id

LOCK_SECONDS = 120

_NOT_WORTH_KEEPING = (
    "addresses",
    "index",
    "uploads",
    "deeptutor/demo/state/index",
    "deeptutor/*/*.lock",
    "deeptutor/*/*.log",
)
# These folders can take minutes to copy. No study write touches them, so they are copied after the locks are released.
_BULKY = {"knowledge_bases", "parse_cache"}
_DRAFT = f"{DRAFT_PREFIX}backup-"
_ABANDONED_DRAFT_SECONDS = 12 * 3600


def record_backup(settings: Settings, file: Path, manifest: Manifest, restored: datetime | None = None) -> LastBackup:
    """Note for the doctor that `file` is the last backup, and return that record."""
    if external_data_folder(settings):
        lacks_learning_data = DEEPTUTOR not in manifest.data_folders
    else:
        lacks_learning_data = settings.embedded and f"{STATE}/deeptutor/home/data" not in manifest.data_folders
    record = LastBackup(
        time=datetime.fromtimestamp(manifest.made, UTC),
        file=str(file.resolve()),
        missed=tuple(manifest.missed[:5]),
        lacks_learning_data=lacks_learning_data,
        is_on_same_disk=settings.state_dir.exists() and file.stat().st_dev == settings.state_dir.stat().st_dev,
        restored=restored,
    )
    # The backup stands even if it cannot be recorded: a full or failing disk is just when one is needed.
    with suppress(SetupError, ValueError):
        record.write(last_backup_path(settings))
    return record


def make_backup(settings: Settings, target: Path) -> Manifest:
    """Write the backup. `target` appears only once the archive has been checked."""
    roots = {STATE: settings.state_dir.resolve()}
    data = external_data_folder(settings)
    if data:
        roots[DEEPTUTOR] = data
    for root in roots.values():
        if target.resolve().is_relative_to(root):
            raise SetupError(f"A backup cannot lie within {root}, which it holds. Choose another place.")
    if not any(root.is_dir() for root in roots.values()):
        raise SetupError(
            f"There is nothing to back up in {settings.state_dir}. Run this in the folder that holds .env."
        )
    ensure_installation_id(settings.state_dir)
    folders = _data_folders(settings, roots)
    missed = list(_out_of_reach(settings, folders))
    manifest = Manifest({name: str(path) for name, path in folders.items()}, settings.base_url, missed)
    try:
        _sweep_drafts(target.parent)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=_DRAFT) as scratch:
            draft = Path(scratch) / "backup"
            draft.touch(0o600)
            with draft.open("wb") as file:
                with archive.writing(file, manifest) as writer:
                    _Packer(writer, Path(scratch) / "copy").pack(settings, roots)
                file.flush()
                os.fsync(file.fileno())
            archive.check(draft)
            # A USB stick's file system may know no owners.
            with suppress(PermissionError):
                keep_owner(draft, like=target.parent)
            draft.replace(target)
        sync_folder(target.parent)
    except OSError as error:
        remedy = f" {how_to_own(target.parent)}" if isinstance(error, PermissionError) else ""
        raise SetupError(f"No backup was made. Cannot write in {target.parent}: {error.strerror}.{remedy}") from error
    return manifest


def _sweep_drafts(folder: Path) -> None:
    """Delete the unfinished backups that a power cut left. A recent one may still be being written."""
    for draft in folder.glob(f"{_DRAFT}*"):
        if time.time() - draft.stat().st_mtime > _ABANDONED_DRAFT_SECONDS:
            shutil.rmtree(draft, ignore_errors=True)


def _data_folders(settings: Settings, roots: dict[str, Path]) -> dict[str, Path]:
    """Return each DeepTutor data folder that exists, by its name in the archive."""
    homes = (home_of(settings), home_of(for_the_demo(settings)))
    folders = {f"{STATE}/deeptutor/{home.name}/data": (home / "data").resolve() for home in homes}
    if DEEPTUTOR in roots:
        folders[DEEPTUTOR] = roots[DEEPTUTOR]
    return {name: path for name, path in folders.items() if os.path.isdir(path)}  # noqa: PTH112 (Path.is_dir can raise)


def _out_of_reach(settings: Settings, folders: dict[str, Path]) -> Iterator[str]:
    """Yield a sentence for each place with learning data that the backup cannot take in."""
    may_use_another_deeptutor = names_a_deeptutor(settings) or not folders
    if may_use_another_deeptutor and not settings.embedded and settings.home is None:
        yield (
            f"The learning data of the DeepTutor at {settings.base_url} is not in it, because DEEPTUTOR_HOME is not "
            "set. Set it to the folder that holds that DeepTutor's data folder, or back that up where it runs."
        )
    elsewhere = [folder for data in folders.values() for folder in workspace_folders(data)]
    if settings.kb_root:
        elsewhere.append(settings.kb_root)
    for folder in elsewhere:
        if not any(folder.resolve().is_relative_to(data) for data in folders.values()) and path_exists(folder):
            yield f"{folder} is not in it, because it lies outside DeepTutor's data folder."


class _Packer:
    def __init__(self, writer: Writer, scratch: Path) -> None:
        self._writer = writer
        self._scratch = scratch
        self._missed = writer.manifest.missed

    def pack(self, settings: Settings, roots: dict[str, Path]) -> None:
        self._add_settings(settings)
        bulky = []
        with _between_study_writes(settings.state_dir):
            for part, root in roots.items():
                for name, path in self._files_in(part, root, frozenset()):
                    if _BULKY & set(name.split("/")):
                        bulky.append((name, path))
                    else:
                        self._add(name, path)
        for name, path in bulky:
            self._add(name, path)

    def _add_settings(self, settings: Settings) -> None:
        env_file = commands_env_file()
        written = read_text(env_file, "Settings") if env_file.exists() else ""
        text = with_variables(written, exported_variables(settings))
        self._writer.add_folder(SETTINGS)
        self._writer.add_file(ENV_FILE, io.BytesIO(text.encode()))
        for name in SECRET_FILES:
            path = getattr(settings, name)
            if path:
                self._add(f"{SETTINGS}/{name}", path, must_exist=True)

    def _files_in(self, name: str, folder: Path, above: frozenset[Path]) -> Iterator[tuple[str, Path]]:
        """Add `folder` and the folders within it to the archive, and yield their files with their names there.

        Links are followed, since owners move large folders to another disk. `above` holds the folders that led here.
        """
        try:
            children = sorted(folder.iterdir())
        except OSError as error:
            # An inner folder that was deleted meanwhile is no loss.
            if not (above and isinstance(error, FileNotFoundError)):
                self._missed.append(f"{folder} is not in it: {error.strerror}.")
            return
        self._writer.add_folder(name)
        above |= {folder.resolve()}
        for path in children:
            child = f"{name}/{path.name}"
            if _is_left_out(child, path):
                continue
            if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
                yield child, path
            elif any(each.is_relative_to(path.resolve()) for each in above):
                self._missed.append(f"{path} is not in it, because it is a link to a folder that holds it.")
            else:
                yield from self._files_in(child, path, above)

    def _add(self, name: str, path: Path, *, must_exist: bool = False) -> None:
        """Copy a file into the archive, or list it as missed. A file that has gone is missed only with `must_exist`."""
        try:
            stat = path.stat()
            if not path.is_file():
                return
            problem = copy_whole(path, self._scratch)
            if problem:
                self._missed.append(f"{path} {problem}.")
        except OSError as error:
            # The backup's own disk is full or gone.
            if error.errno in (errno.ENOSPC, errno.EDQUOT) or error.filename == str(self._scratch):
                raise
            if must_exist or os.path.lexists(path):
                self._missed.append(f"{path} is not in it: {error.strerror}.")
            return
        with self._scratch.open("rb") as copy:
            self._writer.add_file(name, copy, like=stat)


def _is_left_out(name: str, path: Path) -> bool:
    if any(name.endswith(end) and os.path.lexists(str(path).removesuffix(end)) for end in SIDECARS):
        return True
    top_folder, _, within = name.partition("/")
    patterns = (*STAYS, *_NOT_WORTH_KEEPING) if top_folder == STATE else LEFT_BY_RESTORES
    return any(matches(within, pattern) for pattern in patterns)


@contextmanager
def _between_study_writes(state_dir: Path) -> Iterator[None]:
    """Hold the service's locks, so that DeepTutor's data and our study data are copied as they were at one moment."""
    with ExitStack() as stack:
        for path in sorted(state_dir.glob("locks/*.lock")):
            try:
                stack.enter_context(FileLock(path, timeout=LOCK_SECONDS, poll_interval=0.005, mode=0o600))
            except Timeout:
                raise SetupError(
                    f"No backup was made: a study write has run for {LOCK_SECONDS} s. Try again."
                ) from None
            except OSError:
                # The folder has gone read-only, so nothing writes there anyway.
                continue
        yield
