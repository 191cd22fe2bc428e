"""Standard output carries only what a script would capture; remarks go to standard error."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def remark(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """One line a row, never cut or wrapped, so that it can be searched. Cells are text, not markup or escapes."""
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("".join(char if char.isprintable() else "?" for char in cell)) for cell in row))
    console = Console(width=10_000, color_system=None)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
