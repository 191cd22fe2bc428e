"""The backup and restore commands."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from deeptutor_mcp.cli.deeptutor import is_answering
from deeptutor_mcp.cli.output import own_command, printable, refuse_sudo, remark
from deeptutor_mcp.cli.times import local_time
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import load_settings

commands = typer.Typer()

MAX_MISSED_SHOWN = 20


@commands.command()
def backup(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="The archive, or a folder for one. By default DEEPTUTOR_MCP_BACKUP_DIR, where old ones go."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that exists.")] = False,
) -> None:
    """Write the keys, the settings and DeepTutor's data into one checked tar.gz. The service can go on running."""
    # Imported here to keep it out of the service's memory.
    from deeptutor_mcp.backup.making import dated_file, make_backup, remove_old

    settings = load_settings(use_working_directory=True)
    place = file or settings.backup_dir
    if place is None:
        raise SetupError("Name the file, as in `backup /media/usb/tutor.tar.gz`, or set DEEPTUTOR_MCP_BACKUP_DIR.")
    target = dated_file(place) if place.is_dir() or file is None else place
    if not target.parent.is_dir():
        raise SetupError(f"No backup was made: there is no folder {target.parent}. Is its disk plugged in?")
    if target.exists() and not overwrite:
        raise SetupError(f"{target} exists. Choose another name, or add --overwrite.")
    manifest = make_backup(settings, target)
    print(target.absolute(), flush=True)
    files, size = sum(map(bool, manifest.members.values())), target.stat().st_size / 1e6
    remark(f"Wrote and checked {files} files, {size:.2f} MB. It holds passwords, so keep it private.")
    _say_missed(manifest.missed)
    if settings.state_dir.exists() and target.stat().st_dev == settings.state_dir.stat().st_dev:
        remark("It is on the same disk as the data. Copy it to another, or it is lost with this one.")
    if file is None and (removed := remove_old(target, settings.backups_kept)):
        remark(f"Deleted {len(removed)} older, to keep {settings.backups_kept}.")


@commands.command()
def restore(file: Annotated[Path, typer.Argument(help="An archive that `backup` made.")]) -> None:
    """Put a backup into the folders that are configured now. What is there is moved aside."""
    from deeptutor_mcp.backup import archive
    from deeptutor_mcp.backup.restoring import restore_backup

    refuse_sudo("restore")
    settings, manifest = load_settings(use_working_directory=True), archive.check(file)
    if archive.DEEPTUTOR in manifest.members and settings.home and is_answering(settings):
        raise SetupError(f"DeepTutor is in use at {settings.base_url}, and nothing was changed. Stop it first.")
    asides = restore_backup(settings, file, manifest)
    made = local_time(datetime.fromtimestamp(manifest.made, UTC), "UTC")
    remark(f"Restored the backup of {made} UTC. A key that was revoked since then works again; `list` shows them.")
    _say_missed(manifest.missed)
    for path in asides:
        remark(f"What was there before is in {path}.")
    remark(f"Now start the service, on a new machine through `{own_command()} setup`, and run `doctor`.")


def _say_missed(missed: list[str]) -> None:
    for line in missed[:MAX_MISSED_SHOWN]:
        remark(f"Warning: {printable(line)}")
    if len(missed) > MAX_MISSED_SHOWN:
        remark(f"There are {len(missed) - MAX_MISSED_SHOWN} more, in the archive's manifest.json.")
