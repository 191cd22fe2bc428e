"""Checks the settings, the credentials and who can read or write the files."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from deeptutor_mcp.auth.directory import Directory, check_key_files
from deeptutor_mcp.doctor.findings import DoctorCheck, Finding
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import (
    OLDER_NAMES,
    find_env_file,
    misspellings,
    read_env_file,
    read_variables,
    set_by_older_names,
)
from deeptutor_mcp.tools import CATALOG

SETTINGS = DoctorCheck("settings")
KEYS = DoctorCheck("keys")
PERMISSIONS = DoctorCheck("permissions")

MIN_FREE_BYTES = 50 * 1024 * 1024


def require_service_can_start(settings: Settings) -> None:
    """Raise the error that the service would stop with as it starts."""
    CATALOG.check_groups(settings.tools, "DEEPTUTOR_MCP_TOOLS")
    if not _is_closed(settings.state_dir):
        check_key_files(settings, Directory(settings))


def check_settings(settings: Settings) -> Iterator[Finding]:
    env_file = find_env_file(use_working_directory=True)
    if env_file:
        yield SETTINGS.ok(f"Read {env_file.absolute()}. The time zone is {settings.timezone}.")
    else:
        yield SETTINGS.note(
            f"There is no .env here, so only the environment counts. The time zone is {settings.timezone}.",
            "If the service has an env file, run this in its folder, or name it in DEEPTUTOR_MCP_ENV_FILE.",
        )
    variables = read_variables(env_file)
    older = set_by_older_names(variables)
    for name, source in older.items():
        yield SETTINGS.note(f"{name} comes from the older variable {source.name}.")
    in_use = {source.name for source in older.values()}
    for name in sorted(OLDER_NAMES.intersection(variables) - in_use):
        yield SETTINGS.note(f"{name} has no effect: a current variable wins, or no gateway host is set.")
    for warning in misspellings(variables):
        yield SETTINGS.note(warning, "Correct or remove it. docs/reference/settings.md lists every variable.")


def check_keys(settings: Settings) -> Iterator[Finding]:
    if _is_closed(settings.state_dir):
        yield KEYS.skip("the state folder is closed to this user")
        return
    directory = Directory(settings)
    clients = directory.clients()
    for name in directory.stored_names():
        if name not in clients:
            yield KEYS.fail(f"The file of {name} cannot be used.", f"Restore it, or `revoke {name}` and add it again.")
    for problem in check_key_files(settings, directory):
        yield KEYS.fail(problem, f"Make that client a new key with `{MANAGE} add`, and delete the entry.")
    for name, client in clients.items():
        if client.has_expired:
            yield KEYS.note(f"The access of {name} has expired.", f"To extend it: `{MANAGE} set {name} --expires 90d`.")
    if clients:
        yield KEYS.ok(f"Clients: {len(clients)}.")
    else:
        yield KEYS.note("There is no key yet.", f"`{MANAGE} connect CLIENT` makes one.")


def check_permissions(settings: Settings) -> Iterator[Finding]:
    problems = [*_state_problems(settings.state_dir), *_secret_problems(settings)]
    yield from problems or [PERMISSIONS.ok(f"Secrets are private, and {settings.state_dir} can be written.")]


def _nearest_existing(folder: Path) -> Path:
    return next(each for each in (folder.absolute(), *folder.absolute().parents) if os.access(each, os.F_OK))


def _is_closed(folder: Path) -> bool:
    """Return whether this user is barred from entering the folder."""
    return not os.access(_nearest_existing(folder), os.X_OK)


def _state_problems(folder: Path) -> Iterator[Finding]:
    existing = _nearest_existing(folder)
    quoted = shlex.quote(str(folder))
    give_back = f"Run this as the service's user. If that is you: `sudo chown -R $USER {quoted}`."
    if not existing.is_dir() or not os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        yield PERMISSIONS.fail(f"This user cannot write in {existing}.", f"{give_back} Or set DEEPTUTOR_MCP_STATE_DIR.")
        return
    free = shutil.disk_usage(existing).free
    if free < MIN_FREE_BYTES:
        yield PERMISSIONS.fail(f"The disk of {folder} has only {free >> 20} MiB free.", "Free some space.")
    if not folder.exists():
        return
    # Only two levels, because the embedded DeepTutor's own files are too many to walk.
    for path in filter(Path.exists, (folder, *sorted(folder.glob("*")), *sorted(folder.glob("*/*")))):
        if path.stat().st_uid != folder.stat().st_uid and not path.is_symlink():
            yield PERMISSIONS.fail(f"{path} belongs to another user than its folder.", give_back)
            return
        if _is_open_to_others(path, folder):
            yield PERMISSIONS.fail(f"Other users can get at {path}.", f"`chmod 700 {quoted}`")
            return


def _is_open_to_others(path: Path, state_dir: Path) -> bool:
    forbidden = stat.S_IWOTH
    if not (path.is_dir() or path.suffix == ".lock"):
        forbidden |= stat.S_IROTH
    # Behind a closed folder, a file's own mode lets nobody in.
    is_reachable = all(each.stat().st_mode & stat.S_IXOTH for each in path.parents if each.is_relative_to(state_dir))
    return is_reachable and bool(path.stat().st_mode & forbidden)


def _secret_problems(settings: Settings) -> Iterator[Finding]:
    files = [settings.api_key_file, settings.client_keys_file, settings.password_file, settings.token_file]
    env_file = find_env_file(use_working_directory=True)
    for path in dict.fromkeys([*files, env_file]):
        if path is None or not os.access(path, os.F_OK):
            continue
        fix = f"`chmod 600 {shlex.quote(str(path))}`"
        # An env file with no secret matters too: whoever can write it can name a command for the service to run.
        if path.stat().st_mode & stat.S_IWOTH:
            yield PERMISSIONS.fail(f"Other users can change {path}.", fix)
        elif path.stat().st_mode & stat.S_IROTH and (path != env_file or "DEEPTUTOR_TOKEN" in read_env_file(path)):
            yield PERMISSIONS.fail(f"Other users can read {path}.", fix)
