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
from deeptutor_mcp.settings.loading import find_env_file, misspellings, read_env_file, read_environment
from deeptutor_mcp.settings.older_names import OLDER_NAMES, set_by_older_names
from deeptutor_mcp.tools import CATALOG

SETTINGS, KEYS, PERMISSIONS = DoctorCheck("settings"), DoctorCheck("keys"), DoctorCheck("permissions")

MIN_FREE_BYTES = 50 * 1024 * 1024


def checked_settings(settings: Settings) -> Settings:
    """The settings. It raises whatever would stop the service from starting."""
    CATALOG.check_groups(settings.tools, "DEEPTUTOR_MCP_TOOLS")
    if not _is_closed(settings.state_dir):
        check_key_files(settings, Directory(settings))
    return settings


def check_settings(settings: Settings) -> Iterator[Finding]:
    if env_file := find_env_file(use_working_directory=True):
        yield SETTINGS.ok(f"Read {env_file.absolute()}. The time zone is {settings.timezone}.")
    else:
        yield SETTINGS.note(
            f"There is no .env here, so only the environment counts. The time zone is {settings.timezone}.",
            "If the service has an env file, run this in its folder, or name it in DEEPTUTOR_MCP_ENV_FILE.",
        )
    variables = (read_env_file(env_file) if env_file else {}) | read_environment()
    older = set_by_older_names(variables)
    for name, (source, _) in older.items():
        yield SETTINGS.note(f"{name} comes from the older variable {source}.")
    for source in sorted(OLDER_NAMES & variables.keys() - {source for source, _ in older.values()}):
        yield SETTINGS.note(f"{source} has no effect: a current variable wins, or no gateway host is set.")
    for warning in misspellings(variables):
        yield SETTINGS.note(warning, "Correct or remove it. docs/reference/settings.md lists every variable.")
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
    for name in (name for name, client in clients.items() if client.has_expired):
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
    return not os.access(_nearest_existing(folder), os.X_OK)


def _state_problems(folder: Path) -> Iterator[Finding]:
    existing = _nearest_existing(folder)
    quoted = shlex.quote(str(folder))
    give_back = f"Run this as the service's user. If that is you: `sudo chown -R $USER {quoted}`."
    if not existing.is_dir() or not os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        yield PERMISSIONS.fail(f"This user cannot write in {existing}.", f"{give_back} Or set DEEPTUTOR_MCP_STATE_DIR.")
        return
    if (free := shutil.disk_usage(existing).free) < MIN_FREE_BYTES:
        yield PERMISSIONS.fail(f"The disk of {folder} has only {free >> 20} MiB free.", "Free some space.")
    if not folder.exists():
        return
    owner = folder.stat()
    # The embedded DeepTutor's own files are too many to walk.
    for path in (folder, *(each for pattern in ("*", "*/*") for each in sorted(folder.glob(pattern)) if each.exists())):
        found = path.stat()
        if found.st_uid != owner.st_uid and not path.is_symlink():
            yield PERMISSIONS.fail(f"{path} belongs to another user than its folder.", give_back)
            return
        is_open = found.st_mode & (
            stat.S_IWOTH if path.is_dir() or path.suffix == ".lock" else stat.S_IROTH | stat.S_IWOTH
        )
        # Behind a closed folder, a file's own mode lets nobody in.
        if is_open and all(each.stat().st_mode & stat.S_IXOTH for each in path.parents if each.is_relative_to(folder)):
            yield PERMISSIONS.fail(f"Other users can get at {path}.", f"`chmod 700 {quoted}`")
            return


def _secret_problems(settings: Settings) -> Iterator[Finding]:
    secrets = (settings.api_key_file, settings.client_keys_file, settings.password_file, settings.token_file)
    barred = {path: stat.S_IROTH | stat.S_IWOTH for path in secrets if path}
    if env_file := find_env_file(use_working_directory=True):
        # Whoever can write it can name a command for the service to run.
        barred[env_file] = stat.S_IWOTH | (stat.S_IROTH if "DEEPTUTOR_TOKEN" in read_env_file(env_file) else 0)
    for path, bits in barred.items():
        if os.access(path, os.F_OK) and (granted := path.stat().st_mode & bits):
            verb = "change" if granted & stat.S_IWOTH else "read"
            yield PERMISSIONS.fail(f"Other users can {verb} {path}.", f"`chmod 600 {shlex.quote(str(path))}`")
