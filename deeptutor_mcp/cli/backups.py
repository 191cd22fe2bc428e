"""The backup and restore commands."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from deeptutor_mcp.backup import archive
from deeptutor_mcp.backup.making import make_backup, record_backup
from deeptutor_mcp.backup.places import dated_file, dated_in, last_backup_path, remove_old
from deeptutor_mcp.backup.restoring import restore_backup
from deeptutor_mcp.cli.installation import is_answering
from deeptutor_mcp.cli.terminal import local_time, own_command, printable, refuse_sudo, remark
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import load_settings

commands = typer.Typer()

MAX_MISSED_SHOWN = 20


@commands.command()
def backup(
    file: Annotated[
        str | None,
        typer.Argument(
            help="The archive, or a folder for one, ending in /. By default DEEPTUTOR_MCP_BACKUP_DIR, from which old "
            "backups are then deleted."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that exists.")] = False,
) -> None:
    """Write the studies, keys, settings and DeepTutor's data into one tar.gz. The service can go on running."""
    settings = load_settings(use_working_directory=True)
    place = Path(file) if file else settings.backup_dir
    if place is None:
        raise SetupError("Name the file, as in `backup /media/usb/tutor.tar.gz`, or set DEEPTUTOR_MCP_BACKUP_DIR.")
    is_folder = not file or file.endswith("/") or place.is_dir()
    target = dated_file(settings, place) if is_folder else place
    if not target.parent.is_dir():
        raise SetupError(f"No backup was made: there is no folder {target.parent}. Is its disk plugged in?")
    if target.exists() and not overwrite:
        raise SetupError(f"{target} exists. Choose another name, or add --overwrite.")
    with _signals_as_ctrl_c():
        manifest = make_backup(settings, target)
    record = record_backup(settings, target, manifest)
    files = [name for name, digest in manifest.members.items() if digest]
    megabytes = target.stat().st_size / 1e6
    remark(f"Wrote and checked {len(files)} files, {megabytes:.2f} MB. It holds passwords, so keep it private.")
    _warn_of_missed_files(manifest.missed)
    if record.is_on_same_disk:
        remark("It is on the same disk as the data. Copy it to another, or it is lost with this one.")
    if record.lacks_learning_data:
        raise SetupError(
            f"DeepTutor's data folder was not found, so {target} holds no learning data, and no older backup was "
            "deleted. Is its disk plugged in?"
        )
    print(target.resolve(), flush=True)
    # Old backups are deleted only from the configured folder, and never from a place that the owner has named.
    if file:
        return
    removed, spared = remove_old(target, settings.backups_kept)
    if removed:
        remark(f"Deleted {len(removed)} older, to keep {settings.backups_kept}.")
    if spared:
        remark(f"Kept {len(spared)} more, such as {spared[0].name}: they are much larger, so data may have been lost.")


@commands.command()
def restore(file: Annotated[Path, typer.Argument(help="An archive that `backup` made.", readable=False)]) -> None:
    """Take everyone's studies back to the time of a backup. What is there now is moved aside."""
    refuse_sudo("restore")
    if os.access(file, os.R_OK) and file.is_dir():
        newest = "".join(f" The newest in it is {each}." for each in dated_in(file)[:1])
        raise SetupError(f"{file} is a folder. Name an archive.{newest}")
    settings = load_settings(use_working_directory=True)
    manifest = archive.check(file)
    if archive.DEEPTUTOR in manifest.members and settings.home and is_answering(settings):
        raise SetupError(f"DeepTutor is in use at {settings.base_url}, and nothing was changed. Stop it first.")
    with _signals_as_ctrl_c():
        remarks = restore_backup(settings, file, manifest)
    if file.exists() and not last_backup_path(settings).exists():
        record_backup(settings, file, manifest, restored=datetime.now(UTC))
    made = local_time(datetime.fromtimestamp(manifest.made, UTC), "UTC")
    remark(
        f"Restored the backup of {made} UTC into {settings.state_dir}. Everyone's studies are now as they were then."
    )
    for line in remarks:
        remark(line)
    _warn_of_missed_files(manifest.missed)
    remark(f"Now run `{own_command()} setup`, which also downloads any local model that is missing here.")


@contextmanager
def _signals_as_ctrl_c() -> Iterator[None]:
    """Treat a stopped unit or a dropped SSH connection like Ctrl-C, so that unfinished work is undone."""
    before = {each: signal.signal(each, signal.default_int_handler) for each in (signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _warn_of_missed_files(missed: list[str]) -> None:
    for line in missed[:MAX_MISSED_SHOWN]:
        remark(f"Warning: {printable(line)}")
    if len(missed) > MAX_MISSED_SHOWN:
        remark(f"There are {len(missed) - MAX_MISSED_SHOWN} more, in the archive's manifest.json.")
