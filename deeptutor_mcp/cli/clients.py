"""Commands for keys."""

import typer

from deeptutor_mcp.auth.owner import owner_file, rotate_owner_key
from deeptutor_mcp.cli.output import remark
from deeptutor_mcp.settings import load_settings

commands = typer.Typer()


@commands.command()
def rotate() -> None:
    """Create or replace the owner key, and print it once."""
    settings = load_settings(use_working_directory=True)
    print(rotate_owner_key(settings))
    remark(f"This is the only time that the key is shown. Its hash is in {owner_file(settings)}.")
