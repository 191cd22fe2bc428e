"""The command that writes a subject's cards to a file."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.caller import ALL_TOOLS, OWNER, owner_caller
from deeptutor_mcp.cli.deeptutor import with_runner
from deeptutor_mcp.cli.output import remark
from deeptutor_mcp.cli.served import served_settings
from deeptutor_mcp.embedded.home import with_running_deeptutor
from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.study.service.exports import export_subject

commands = typer.Typer()

EXPORT_SECONDS = 1800


@commands.command()
def export(
    file: Annotated[Path, typer.Argument(help="A new file, ending in .apkg or .csv.")],
    subject: Annotated[str | None, typer.Option(help="The most recent one, unless named.")] = None,
    client: Annotated[str, typer.Option(help="Export that client's account and workspace.")] = OWNER,
) -> None:
    """Write a subject's cards and mistakes as an Anki deck or a spreadsheet."""
    if file.suffix.lower() not in (".apkg", ".csv"):
        raise SetupError(f"{file} must end in .apkg or .csv.")
    settings = with_running_deeptutor(served_settings())
    found = Directory(settings).client(client)
    if found is None and client != OWNER:
        raise SetupError(f"There is no client {shown(client)}. `{MANAGE} list` shows them.")
    caller = replace(found.as_caller(settings) if found else owner_caller(settings), tools=(ALL_TOOLS,))
    work = partial(
        export_subject, name=subject, subject_id=None, format="csv" if file.suffix.lower() == ".csv" else "apkg"
    )

    content = with_runner(settings, lambda runner: runner.run_for(caller, "export_cards", work, EXPORT_SECONDS))
    try:
        with open(file, "xb", opener=partial(os.open, mode=0o600)) as written:
            written.write(content)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}.") from None
    remark(f"Wrote {file}.")
