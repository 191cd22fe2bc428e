"""Checks this machine: the settings, the keys, who can get at the files, the system and the last backup."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from deeptutor_mcp.auth.directory import Directory, check_key_files
from deeptutor_mcp.backup.archive import SECRET_FILES
from deeptutor_mcp.backup.places import LastBackup, last_backup_path
from deeptutor_mcp.doctor.findings import DoctorCheck, Finding
from deeptutor_mcp.embedded.install import IS_64_BIT, NEEDS_64_BITS
from deeptutor_mcp.embedded.instance import usable_node
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import how_to_own, path_exists
from deeptutor_mcp.program import MANAGE, systemctl
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.settings.loading import (
    OLDER_NAMES,
    commands_env_file,
    misspellings,
    read_env_file,
    read_variables,
    settings_given_in,
)
from deeptutor_mcp.tools import CATALOG

SETTINGS = DoctorCheck("settings")
KEYS = DoctorCheck("keys")
PERMISSIONS = DoctorCheck("permissions")
MACHINE = DoctorCheck("machine")
BACKUP = DoctorCheck("backup")

MIN_FREE_BYTES = 50 * 1024 * 1024
CONTROLLERS = Path("/sys/fs/cgroup/cgroup.controllers")
# The age in days at which a backup is overdue, with a nightly timer and without one.
DAYS_WITH_TIMER = 2
DAYS_BY_HAND = 14


def require_service_can_start(settings: Settings) -> None:
    CATALOG.check_groups(settings.tools, "DEEPTUTOR_MCP_TOOLS")
    if not _cannot_enter(settings.state_dir):
        check_key_files(settings, Directory(settings))


def check_settings(settings: Settings) -> Iterator[Finding]:
    env_file = commands_env_file()
    if env_file.exists():
        yield SETTINGS.ok(f"Read {env_file.absolute()}. The time zone is {settings.timezone}.")
    else:
        yield SETTINGS.note(
            f"There is no .env here, so only the environment counts. The time zone is {settings.timezone}.",
            f"On a new machine, run `{MANAGE} setup`. If the service has an env file, run this in its folder, or name "
            "it in DEEPTUTOR_MCP_ENV_FILE.",
        )
    variables = read_variables()
    in_use = set()
    for name, given in settings_given_in(variables).items():
        in_use.add(given.variable)
        if given.variable != name:
            yield SETTINGS.note(f"{name} comes from the older variable {given.variable}.")
    for name in sorted(OLDER_NAMES.intersection(variables) - in_use):
        yield SETTINGS.note(f"{name} has no effect: a current variable wins, or no gateway host is set.")
    for warning in misspellings(variables):
        yield SETTINGS.note(warning, "Correct or remove it. .env.example lists every variable.")


def check_keys(settings: Settings) -> Iterator[Finding]:
    if _cannot_enter(settings.state_dir):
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
        yield KEYS.note("There is no key yet.", f"`{MANAGE} connect APP` makes one.")


def check_permissions(settings: Settings) -> Iterator[Finding]:
    problems = [*_state_problems(settings.state_dir), *_secret_problems(settings)]
    yield from problems or [PERMISSIONS.ok(f"Secrets are private, and {settings.state_dir} can be written.")]


def _nearest_existing(folder: Path) -> Path:
    return next(each for each in (folder.absolute(), *folder.absolute().parents) if path_exists(each))


def _cannot_enter(folder: Path) -> bool:
    return not os.access(_nearest_existing(folder), os.X_OK)


def _state_problems(folder: Path) -> Iterator[Finding]:
    existing = _nearest_existing(folder)
    quoted = shlex.quote(str(folder))
    ownership_fix = f"Run this as the service's user. If that is you: `sudo chown -R $USER {quoted}`."
    if not existing.is_dir() or not os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        yield PERMISSIONS.fail(
            f"This user cannot write in {existing}.", f"{ownership_fix} Or set DEEPTUTOR_MCP_STATE_DIR."
        )
        return
    free = shutil.disk_usage(existing).free
    if free < MIN_FREE_BYTES:
        yield PERMISSIONS.fail(f"The disk of {folder} has only {free >> 20} MiB free.", "Free some space.")
    if not folder.exists():
        return
    # Only two levels, because the embedded DeepTutor's own files are too many to walk.
    for path in filter(Path.exists, (folder, *sorted(folder.glob("*")), *sorted(folder.glob("*/*")))):
        if path.stat().st_uid != folder.stat().st_uid and not path.is_symlink():
            yield PERMISSIONS.fail(f"{path} belongs to another user than its folder.", ownership_fix)
            return
        if _is_open_to_others(path, folder):
            yield PERMISSIONS.fail(f"Other users can get at {path}.", f"`chmod 700 {quoted}`")
            return


def _is_open_to_others(path: Path, state_dir: Path) -> bool:
    """Return whether other users can change the path, or read it if it is a file other than a lock."""
    forbidden = stat.S_IWOTH
    if not (path.is_dir() or path.suffix == ".lock"):
        forbidden |= stat.S_IROTH
    # A file's mode matters only if other users can enter every folder on the way to it.
    is_reachable = all(each.stat().st_mode & stat.S_IXOTH for each in path.parents if each.is_relative_to(state_dir))
    return is_reachable and bool(path.stat().st_mode & forbidden)


def _secret_problems(settings: Settings) -> Iterator[Finding]:
    env_file = commands_env_file()
    for path in dict.fromkeys([*(getattr(settings, name) for name in SECRET_FILES), env_file]):
        if path is None or not path_exists(path):
            continue
        fix = f"`chmod 600 {shlex.quote(str(path))}`"
        # An env file with no secret matters too: whoever can write it can name a command for the service to run.
        if path.stat().st_mode & stat.S_IWOTH:
            yield PERMISSIONS.fail(f"Other users can change {path}.", fix)
        elif path.stat().st_mode & stat.S_IROTH and (path != env_file or "DEEPTUTOR_TOKEN" in read_env_file(path)):
            yield PERMISSIONS.fail(f"Other users can read {path}.", fix)


def check_machine(settings: Settings) -> Iterator[Finding]:
    findings = []
    if not IS_64_BIT:
        verdict = MACHINE.fail if settings.embedded else MACHINE.note
        findings.append(verdict("This is a 32-bit system, on which DeepTutor cannot be installed.", NEEDS_64_BITS))
    with suppress(OSError):
        if "memory" not in CONTROLLERS.read_text().split():
            detail = "The kernel ignores the service's memory cap, so a fault in it could stall the whole machine."
            fix = "On a Raspberry Pi, add cgroup_enable=memory to the line in /boot/firmware/cmdline.txt, and reboot."
            findings.append(MACHINE.note(detail, fix))
    if settings.app:
        try:
            usable_node(settings)
        except SetupError as error:
            findings.append(MACHINE.fail("DEEPTUTOR_MCP_APP is on, but the web app cannot run.", str(error)))
    yield from findings or [MACHINE.ok("It is a 64-bit system.")]


def check_backup(settings: Settings) -> Finding:
    make_one = f"Run `{MANAGE} backup FILE`, or `setup --backups FOLDER` for one each night."
    if settings.backup_dir:
        list_timer = systemctl("list-timers", "deeptutor-mcp-backup.timer")
        make_one = f"Run `{MANAGE} backup` to see why, and check {list_timer}."
        if not os.access(settings.backup_dir, os.W_OK):
            remedy = f"Plug its disk in and mount it. {how_to_own(settings.backup_dir)}"
            return BACKUP.fail(f"Backups cannot be saved in {settings.backup_dir}.", remedy)
    last = LastBackup.read_or_none(last_backup_path(settings))
    if last is None:
        if not settings.backup_dir:
            return BACKUP.note("No backup has been made.", make_one)
        if _is_overdue(datetime.fromtimestamp(settings.backup_dir.stat().st_mtime, UTC)):
            return BACKUP.fail("No backup has been made, although a daily one is set up.", make_one)
        fix = f"`{MANAGE} backup` makes one now. If you have run the commands from `setup`, one is made tonight."
        return BACKUP.note("No backup has been made.", fix)
    days = max(0, (datetime.now(UTC) - last.time).days)
    age = f"{days} day(s)" if days else "less than a day"
    detail = f"The last is {age} old: {last.file}."
    if last.lacks_learning_data:
        return BACKUP.fail(f"{detail} It holds no learning data, since DeepTutor's folder was not found.", make_one)
    if settings.backup_dir and _is_overdue(last.restored or last.time):
        return BACKUP.fail(f"{detail} The daily one is not being made.", make_one)
    if days >= DAYS_BY_HAND:
        return BACKUP.note(detail, make_one)
    if last.missed:
        return BACKUP.note(f"{detail} {' '.join(last.missed)}")
    if last.is_on_same_disk:
        return BACKUP.note(f"{detail} It is on the same disk as the data.", "Mount the other disk, or copy it to one.")
    return BACKUP.ok(detail)


def _is_overdue(waiting_since: datetime) -> bool:
    return (datetime.now(UTC) - waiting_since).days >= DAYS_WITH_TIMER
