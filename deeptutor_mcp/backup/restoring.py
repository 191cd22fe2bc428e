"""Puts a backup into the folders that are configured now, and never into a place that the archive names.

Each `part` (top folder) of the archive is unpacked into a temporary folder, its `draft`, and then swapped in. What it
replaces is moved aside, not deleted. `stays` has patterns for the present files that are left in place.
"""

import os
import posixpath
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from deeptutor_mcp.backup import archive
from deeptutor_mcp.backup.access import DEEPTUTORS_ACCESS, KeptAccess, is_same_deeptutor, keep_access
from deeptutor_mcp.backup.archive import DEEPTUTOR, ENV_FILE, MANIFEST, SECRET_FILES, SETTINGS, STATE, Manifest
from deeptutor_mcp.backup.places import LEFT_BY_RESTORES, STAYS, external_data_folder, matches
from deeptutor_mcp.embedded.home import RUNNING_LOCK, embedded_folder, password_file
from deeptutor_mcp.embedded.moving import move_paths
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import DRAFT_PREFIX, make_private_folder, read_text
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import VARIABLES, find_env_file, read_variables, with_variables
from deeptutor_mcp.state.learners import hand_over
from deeptutor_mcp.state.locks import alone_in, is_held
from deeptutor_mcp.upstream.accounts import readable_accounts

# If these settings are set now, they describe this machine better than the backup does.
_OF_THIS_MACHINE = (
    "base_url",
    "local_url",
    "python",
    "home",
    "kb_root",
    "node",
    "backup_dir",
    "backups_kept",
    "embedded_port",
)
# These settings limit access. Their present values are newer than the backup's, and so are kept.
_RIGHTS = ("read_only", "tools", "allow_turns", "gateway_subjects")
_KEY_FILES = ("api_key_file", "client_keys_file")
_VARIABLE_OF = {name: variable for variable, name in VARIABLES.items()}


class Restored(NamedTuple):
    # None if the present settings stayed.
    env_file: Path | None
    access: KeptAccess
    # Where the replaced files and folders were moved to.
    asides: list[Path]
    # Paths that were links to folders before the restore, and are real folders now.
    unlinked: list[Path]


def restore_backup(settings: Settings, source: Path, manifest: Manifest) -> Restored:
    """Restore the archive `source`, whose manifest `archive.check` has returned. A failure changes nothing."""
    state = settings.state_dir.resolve()
    # Where each top folder of the archive goes.
    folders = {STATE: state}
    if DEEPTUTOR in manifest.members:
        data = external_data_folder(settings)
        if data is None:
            raise SetupError(
                "This backup holds the data of a DeepTutor of your own. Set DEEPTUTOR_HOME to the folder that is to "
                "hold its data folder, with DEEPTUTOR_MCP_EMBEDDED off, and run this again. Nothing was changed."
            )
        folders[DEEPTUTOR] = data
    if any(map(is_held, embedded_folder(settings).glob(f"*/{RUNNING_LOCK}"))):
        raise SetupError(
            "The embedded DeepTutor is in use, and nothing was changed. Stop the service first: "
            "`sudo systemctl stop deeptutor-mcp`, or Ctrl-C where it runs."
        )
    env_file = (find_env_file(use_working_directory=True) or Path(".env")).resolve()
    swap = Swap()
    try:
        with alone_in(state), ExitStack() as stack:
            # Each part is unpacked within its folder, which may be a disk of its own, so the last step only renames.
            drafts = {part: _draft_in(folder, stack) for part, folder in folders.items()}
            _unpack(source, manifest, drafts | {SETTINGS: drafts[STATE]})
            _correct_paths(manifest, drafts, folders)
            _follow_returning_learners(settings, drafts[STATE] / STATE)
            access = keep_access(state, drafts[STATE] / STATE)
            stays = {STATE: [*STAYS, *access.stays], DEEPTUTOR: [*LEFT_BY_RESTORES]}
            same_deeptutors = _keep_deeptutors_users(manifest, drafts, folders, stays)
            if access.is_own_backup and env_file.exists():
                has_other_users = DEEPTUTOR in folders and DEEPTUTOR not in same_deeptutors
                files = _sign_in_files(settings, drafts[STATE], replaces=has_other_users)
            else:
                files = _settings_files(settings, drafts[STATE], env_file, with_keys=not access.is_own_backup)
            os.sync()
            with swap.undone_on_failure():
                for part, folder in folders.items():
                    swap.replace_contents(drafts[part] / part, folder, stays[part])
                for path, content in files.items():
                    swap.replace_file(path, content)
            os.sync()
    except OSError as error:
        raise SetupError(f"Restoring failed, and nothing was changed: {error}.") from error
    unlinked = [path for path in swap.links if path.is_dir()]
    return Restored(env_file if env_file in files else None, access, swap.asides, unlinked)


def _draft_in(folder: Path, stack: ExitStack) -> Path:
    make_private_folder(folder)
    return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder, prefix=DRAFT_PREFIX)))


def _unpack(source: Path, manifest: Manifest, drafts: dict[str, Path]) -> None:
    for member, content in archive.members_of(source):
        if member.name == MANIFEST:
            continue
        path = drafts[member.name.partition("/")[0]] / member.name
        if content is None:
            make_private_folder(path)
            continue
        if shutil.disk_usage(path.parent).free < member.size:
            raise SetupError(f"The disk is too full for the backup's {manifest.bytes >> 20} MiB. Nothing was changed.")
        path.touch(0o600 | (member.mode & stat.S_IXUSR), exist_ok=False)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        os.utime(path, (member.mtime, member.mtime))


def _correct_paths(manifest: Manifest, drafts: dict[str, Path], folders: dict[str, Path]) -> None:
    """Rewrite the absolute paths in DeepTutor's unpacked data, to fit the folder that it is going into."""
    for name, old in manifest.data_folders.items():
        part, _, within = name.partition("/")
        move_paths(drafts[part] / name, Path(old), folders[part] / within)


def _follow_returning_learners(settings: Settings, unpacked: Path) -> None:
    """Give each present account the unpacked ledgers that its learner had as an earlier DeepTutor user."""
    for account in readable_accounts(settings).values():
        for folder_name in account.earlier_folders:
            hand_over(unpacked, folder_name, account.folder_name)


def _keep_deeptutors_users(
    manifest: Manifest, drafts: dict[str, Path], folders: dict[str, Path], stays: dict[str, list[str]]
) -> list[str]:
    """Add DeepTutor's user files to `stays` for each data folder whose backup is of that same DeepTutor.

    Return the names that those folders have in the archive.
    """
    same = []
    for name in manifest.data_folders:
        part, _, within = name.partition("/")
        if is_same_deeptutor(folders[part] / within, drafts[part] / name):
            same.append(name)
            stays[part] += [posixpath.join(within, each) for each in DEEPTUTORS_ACCESS]
            if part == STATE:
                stays[part].append(password_file(Path(within).parent).as_posix())
    return same


def _sign_in_files(settings: Settings, draft: Path, *, replaces: bool) -> dict[Path, bytes]:
    """Return the backup's password and token files that are missing here, or with `replaces` all of them."""
    places = {draft / SETTINGS / name: getattr(settings, name) for name in SECRET_FILES if name not in _KEY_FILES}
    return {
        place.resolve(): saved.read_bytes()
        for saved, place in places.items()
        if place and saved.is_file() and (replaces or not place.exists())
    }


def _settings_files(settings: Settings, draft: Path, env_file: Path, *, with_keys: bool) -> dict[Path, bytes]:
    """Return the backup's env file, fitted to this machine, and the secret files that it names.

    A secret file for which the present settings name no place goes into the state folder.
    """
    state = settings.state_dir.resolve()
    files = {}
    here = {name: getattr(settings, name) for name in _OF_THIS_MACHINE if name in settings.model_fields_set}
    here["state_dir"] = state
    for name in SECRET_FILES:
        saved = draft / SETTINGS / name
        if saved.is_file():
            here[name] = (getattr(settings, name) or state / "secrets" / name).resolve()
            if name not in _KEY_FILES or (with_keys and not here[name].exists()):
                files[here[name]] = saved.read_bytes()
    variables = {
        _VARIABLE_OF[name]: str(value.absolute() if isinstance(value, Path) else value) for name, value in here.items()
    }
    present = read_variables(env_file)
    variables |= {name: value for name, value in present.items() if VARIABLES.get(name) in _RIGHTS}
    return files | {env_file: with_variables(read_text(draft / ENV_FILE, "The backup's settings"), variables).encode()}


class Swap:
    """Replaces files by renaming the old ones aside, so that all of it can be undone."""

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
        # `move` renames, or copies if the owner has linked a folder to another disk.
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
