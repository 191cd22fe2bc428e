"""Standard output carries only what a script would capture; remarks go to standard error."""

import getpass
import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from deeptutor_mcp.errors import SetupError

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def remark(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def own_command() -> str:
    """Return what the owner types to run this program again."""
    program = Path(sys.argv[0])
    if program.name != "manage_mcp.py":
        return program.name
    if program.resolve().parent == Path.cwd():
        return "./manage_mcp.py"
    return shlex.join([sys.executable, str(program)])


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print each row on one uncut line, so that it can be searched. Cells are plain text, never markup or escapes."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=10_000, color_system=None)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def show_qr_code(link: str) -> None:
    """Draw the link for a phone to scan, if there is a terminal to draw on."""
    if sys.stderr.isatty():
        import segno

        segno.make(link, error="L", micro=False).terminal(
            out=sys.stderr, border=2, compact=sys.stderr.encoding.lower() == "utf-8"
        )


def refuse_sudo(command: str) -> None:
    if os.environ.get("SUDO_USER") and getpass.getuser() == "root":
        raise SetupError(f"Run {command} without sudo, as the user that the service should run as.")
