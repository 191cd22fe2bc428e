"""Puts a backup into the folders that are configured now, and never into a place that the archive names.

Each top folder of the archive is unpacked into a temporary folder, and then swapped in. What it replaces is moved
aside, not deleted.
"""

import os
import posixpath
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.backup import archive
from deeptutor_mcp.backup.access import DEEPTUTORS_ACCESS, is_same_deeptutor, keep_access
from deeptutor_mcp.backup.archive import DEEPTUTOR, ENV_FILE, MANIFEST, SECRET_FILES, SETTINGS, STATE, Manifest
from deeptutor_mcp.backup.places import LEFT_BY_RESTORES, STAYS, external_data_folder, matches
from deeptutor_mcp.embedded.home import for_the_demo, is_running, password_file
from deeptutor_mcp.embedded.moving import move_paths
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import DRAFT_PREFIX, make_private_folder, read_text, write_private
from deeptutor_mcp.program import systemctl
from deeptutor_mcp.settings import Settings, load_settings
from deeptutor_mcp.settings.loading import VARIABLES, commands_env_file, read_variables, with_variables
from deeptutor_mcp.state.learners import hand_over
from deeptutor_mcp.state.locks import alone_in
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


@dataclass
class _RestoredFolder:
    """One top folder of the archive, on its way into place."""

    # Where it goes.
    folder: Path
    # The temporary folder into which it is unpacked, under its name in the archive.
    draft: Path
    # Patterns for the present files in `folder` that are left in place.
    stays: list[str]


def restore_backup(settings: Settings, source: Path, manifest: Manifest) -> list[str]:
    """Restore the archive `source`, and return what the owner must be told. A failure changes nothing.

    `manifest` is what `archive.check` has returned.
    """
    state = settings.state_dir.resolve()
    data = external_data_folder(settings)
    if DEEPTUTOR in manifest.members and data is None:
        raise SetupError(
            "This backup holds the data of a DeepTutor of your own. Set DEEPTUTOR_HOME to the folder that is to "
            "hold its data folder, with DEEPTUTOR_MCP_EMBEDDED off, and run this again. Nothing was changed."
        )
    if is_running(settings) or is_running(for_the_demo(settings)):
        raise SetupError(
            "The embedded DeepTutor is in use, and nothing was changed. Stop the service first: "
            f"{systemctl('stop')}, or Ctrl-C where it runs."
        )
    env_file = commands_env_file().resolve()
    swap = Swap()
    try:
        with alone_in(state), ExitStack() as stack:
            draft = _draft_in(state, stack)
            parts = {STATE: _RestoredFolder(state, draft, [*STAYS])}
            if data and DEEPTUTOR in manifest.members:
                parts[DEEPTUTOR] = _RestoredFolder(data, _draft_in(data, stack), [*LEFT_BY_RESTORES])
            _unpack(source, manifest, parts)
            same_deeptutors = _fit_deeptutors_data(manifest, parts)
            _follow_returning_learners(settings, draft / STATE)
            access = keep_access(state, draft / STATE)
            parts[STATE].stays += access.stays
            if access.is_own_backup and env_file.exists():
                has_other_users = DEEPTUTOR in parts and DEEPTUTOR not in same_deeptutors
                files = _sign_in_files(settings, draft, replaces=has_other_users)
            else:
                files = _settings_files(settings, draft, env_file, with_keys=not access.is_own_backup)
            os.sync()
            with swap.undone_on_failure():
                for name, part in parts.items():
                    swap.replace_contents(part.draft / name, part.folder, part.stays)
                for path, new in files.items():
                    swap.replace_file(new, path)
            os.sync()
    except OSError as error:
        raise SetupError(f"Restoring failed, and nothing was changed: {error}.") from error
    remarks = [f"Its settings are in {env_file}." if env_file in files else "Your settings stay as they are."]
    if not access.is_own_backup:
        clients = Directory(load_settings(use_working_directory=True)).clients()
        remarks.append(
            "The backup is from another installation, so its keys and connections work here. These can now come in: "
            f"{', '.join(clients) or 'nobody'}. Repeat any `revoke`, `rotate`, `learner remove` or "
            "`learner remove --erase` that you have run since the backup."
        )
    remarks += access.remarks
    remarks += [f"What was there before is in {path}." for path in swap.asides]
    for path in filter(Path.is_dir, swap.links):
        remarks.append(f"Warning: {path} was a link to another place. It is now a folder on this disk.")
    return remarks


def _draft_in(folder: Path, stack: ExitStack) -> Path:
    """Make a temporary folder within `folder`, which may be a disk of its own, so that the last step only renames."""
    make_private_folder(folder)
    return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder, prefix=DRAFT_PREFIX)))


def _unpack(source: Path, manifest: Manifest, parts: dict[str, _RestoredFolder]) -> None:
    """Unpack each part into its draft. The settings go into the state folder's draft too."""
    for member, content in archive.members_of(source):
        if member.name == MANIFEST:
            continue
        top_folder = member.name.partition("/")[0]
        path = parts.get(top_folder, parts[STATE]).draft / member.name
        if content is None:
            make_private_folder(path)
            continue
        if shutil.disk_usage(path.parent).free < member.size:
            raise SetupError(f"The disk is too full for the backup's {manifest.bytes >> 20} MiB. Nothing was changed.")
        path.touch(0o600 | (member.mode & stat.S_IXUSR), exist_ok=False)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        os.utime(path, (member.mtime, member.mtime))


def _fit_deeptutors_data(manifest: Manifest, parts: dict[str, _RestoredFolder]) -> list[str]:
    """Rewrite the absolute paths in each unpacked data folder, to fit the folder that it is going into.

    Where that folder is the same DeepTutor's, its present users stay. Return the archive's names of those folders.
    """
    same = []
    for name, old_place in manifest.data_folders.items():
        top_folder, _, within = name.partition("/")
        part = parts[top_folder]
        move_paths(part.draft / name, Path(old_place), part.folder / within)
        if is_same_deeptutor(part.folder / within, part.draft / name):
            same.append(name)
            part.stays += [posixpath.join(within, each) for each in DEEPTUTORS_ACCESS]
            if top_folder == STATE:
                part.stays.append(password_file(Path(within).parent).as_posix())
    return same


def _follow_returning_learners(settings: Settings, unpacked: Path) -> None:
    """Give each present account the unpacked ledgers that its learner had as an earlier DeepTutor user."""
    for account in readable_accounts(settings).values():
        for folder_name in account.earlier_folders:
            hand_over(unpacked, folder_name, account.folder_name)


def _sign_in_files(settings: Settings, draft: Path, *, replaces: bool) -> dict[Path, Path]:
    """Map where each password or token file goes to its unpacked copy. Without `replaces`, existing files stay."""
    files = {}
    for name in ("password_file", "token_file"):
        place = getattr(settings, name)
        saved = draft / SETTINGS / name
        if place and saved.is_file() and (replaces or not place.exists()):
            files[place.resolve()] = saved
    return files


def _settings_files(settings: Settings, draft: Path, env_file: Path, *, with_keys: bool) -> dict[Path, Path]:
    """Fit the unpacked env file to this machine, and return it and the secret files that it names, by their places.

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
                files[here[name]] = saved
    variables = {}
    for variable, name in VARIABLES.items():
        if name in here:
            value = here[name]
            variables[variable] = str(value.absolute() if isinstance(value, Path) else value)
    variables |= {name: value for name, value in read_variables().items() if VARIABLES.get(name) in _RIGHTS}
    write_private(draft / ENV_FILE, with_variables(read_text(draft / ENV_FILE, "The backup's settings"), variables))
    return files | {env_file: draft / ENV_FILE}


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

    def replace_file(self, new: Path, path: Path) -> None:
        if path.exists():
            if path.read_bytes() == new.read_bytes():
                return
            self.asides.append(path.with_name(f"{path.name}.{self._label}"))
            self._rename(path, self.asides[-1])
        self._rename(new, path)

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
