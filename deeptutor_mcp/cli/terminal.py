"""What the owner types and reads. Standard output carries only what a script would capture, and no remarks."""

import getpass
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from deeptutor_mcp.errors import SetupError, shown
from deeptutor_mcp.files import encoding_of, only_line

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

MAX_PASSWORD_CHARS = 1024
NO_TERMINAL = "There is no terminal to ask at."

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"([0-9]{1,5}) ?([smhdw])")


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
    print(*table_lines(headings, rows), sep="\n")


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Put each row on one uncut line, so that it can be searched. Cells are plain text, never markup or escapes."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=10_000, color_system=None)
    with console.capture() as capture:
        console.print(table)
    return [line.rstrip() for line in capture.get().splitlines()]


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


def ask(question: str, *, without_terminal: str) -> str:
    """Ask for a value that is needed. With no terminal, fail with the message `without_terminal`."""
    if not sys.stdin.isatty():
        raise SetupError(without_terminal)
    return str(typer.prompt(question, err=True)).strip()


def confirm(question: str, *, without_terminal: str, default: bool | None = False) -> bool:
    """Ask for yes or no. With no terminal, fail with the message `without_terminal`."""
    if not sys.stdin.isatty():
        raise SetupError(without_terminal)
    return typer.confirm(question, default=default, err=True)


def ask_optional(question: str) -> str | None:
    """Ask a question, and return "" if the owner only presses Enter. Return None if nobody can answer."""
    if not sys.stdin.isatty():
        return None
    print(f"{question}: ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    return line.strip() if line else None


def read_key(max_chars: int, question: str = "Key", *, may_be_empty: bool = False) -> str:
    """Read a key from standard input, in whatever encoding its file was saved. At a terminal, typing is hidden."""
    if sys.stdin.isatty():
        default = "" if may_be_empty else None
        typed = typer.prompt(question, default=default, show_default=False, hide_input=True, err=True)
        if may_be_empty and not typed.strip():
            return ""
    else:
        data = sys.stdin.buffer.read(4 * max_chars)
        typed = data.decode(encoding_of(data), errors="replace").replace("\r", "\n")
    key = only_line(typed, "The key on standard input")
    if len(key) > max_chars or not (key.isascii() and key.isprintable()):
        raise SetupError(f"Standard input must hold one key of up to {max_chars} ASCII characters.")
    return key


def read_password(*, from_stdin: bool) -> str:
    if not from_stdin and not sys.stdin.isatty():
        raise SetupError("There is no terminal to ask for the password. Pipe it in with --password-stdin.")
    try:
        typed = sys.stdin.readline(MAX_PASSWORD_CHARS + 3) if from_stdin else getpass.getpass("DeepTutor password: ")
        # This raises if the input had bytes that are not UTF-8.
        typed.encode()
    except UnicodeError:
        raise SetupError("The password is not UTF-8 text.") from None
    password = typed.rstrip("\r\n").removeprefix("\ufeff")
    if not 0 < len(password) <= MAX_PASSWORD_CHARS:
        raise SetupError(f"The password must have 1 to {MAX_PASSWORD_CHARS} characters.")
    return password


def parse_duration(text: str, option: str) -> timedelta:
    match = _DURATION.fullmatch(text.strip())
    if match:
        return timedelta(**{_UNITS[match[2]]: int(match[1])})
    raise SetupError(f"{option} must be a length of time such as 30s, 15m (minutes), 1h, 7d or 2w, not {shown(text)}.")


def parse_expiry(text: str, timezone: str) -> datetime | None:
    """Parse a duration, a date, a moment or `never`. A date lasts to its end in the client's time zone."""
    text = text.strip()
    if text == "never":
        return None
    if _DURATION.fullmatch(text):
        return datetime.now(UTC) + parse_duration(text, "--expires")
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            moment = datetime.combine(date.fromisoformat(text), time(23, 59, 59))
        else:
            moment = datetime.fromisoformat(text)
        if not 2000 <= moment.year < 9000:
            raise ValueError
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SetupError(
            f"--expires must be like 90d, 2030-06-30, 2030-06-30T18:00 or never, not {shown(text)}."
        ) from None


def local_time(moment: datetime, timezone: str) -> str:
    return f"{moment.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M}"
