"""Checks the machine, and that there is a recent backup."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from deeptutor_mcp.backup.places import LastBackup, last_backup_path
from deeptutor_mcp.doctor.findings import DoctorCheck, Finding
from deeptutor_mcp.embedded.install import IS_64_BIT, NEEDS_64_BITS
from deeptutor_mcp.embedded.instance import usable_node
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import how_to_own
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.settings import Settings

MACHINE = DoctorCheck("machine")
BACKUP = DoctorCheck("backup")

CONTROLLERS = Path("/sys/fs/cgroup/cgroup.controllers")
# The age in days at which a backup is overdue.
DAYS_WITH_TIMER = 2
DAYS_BY_HAND = 14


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
        make_one = f"Run `{MANAGE} backup` to see why, and check `systemctl list-timers deeptutor-mcp-backup.timer`."
        if not os.access(settings.backup_dir, os.W_OK):
            remedy = f"Plug its disk in and mount it. {how_to_own(settings.backup_dir)}"
            return BACKUP.fail(f"Backups cannot be saved in {settings.backup_dir}.", remedy)
    try:
        last = LastBackup.read(last_backup_path(settings))
    except SetupError:
        if not settings.backup_dir:
            return BACKUP.note("No backup has been made.", make_one)
        if time.time() - settings.backup_dir.stat().st_mtime > DAYS_WITH_TIMER * 86400:
            return BACKUP.fail("No backup has been made, although a daily one is set up.", make_one)
        fix = f"The timer makes the first tonight. `{MANAGE} backup` makes one now."
        return BACKUP.note("No backup has been made.", fix)
    days = max(0, (datetime.now(UTC) - last.time).days)
    age = f"{days} day(s)" if days else "less than a day"
    detail = f"The last is {age} old: {last.file}."
    if last.lacks_learning_data:
        return BACKUP.fail(f"{detail} It holds no learning data, since DeepTutor's folder was not found.", make_one)
    if settings.backup_dir and days >= DAYS_WITH_TIMER:
        return BACKUP.fail(f"{detail} The daily one is not being made.", make_one)
    if days >= DAYS_BY_HAND:
        return BACKUP.note(detail, make_one)
    if last.missed:
        return BACKUP.note(f"{detail} {' '.join(last.missed)}")
    if last.is_on_same_disk:
        return BACKUP.note(f"{detail} It is on the same disk as the data.", "Mount the other disk, or copy it to one.")
    return BACKUP.ok(detail)
