"""Asks the owner for what no flag gave, and reads keys and passwords."""

import getpass
import sys

import typer

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import encoding_of, only_line

MAX_PASSWORD_CHARS = 1024


def ask(flag: str, question: str) -> str:
    """Ask for a value that is needed. With no terminal, fail and name the flag that gives it."""
    if not sys.stdin.isatty():
        raise SetupError(f"There is no terminal to ask at. Give {flag}.")
    return str(typer.prompt(question, err=True))


def ask_optional(question: str) -> str | None:
    """Ask a question that Enter passes over. Return None if nobody is there to answer."""
    if not sys.stdin.isatty():
        return None
    print(f"{question}: ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    return line.strip() if line else None


def read_key(max_chars: int) -> str:
    """Read a key from standard input, in whatever encoding its file was saved. A terminal does not show it."""
    if sys.stdin.isatty():
        return checked_key(only_line(typer.prompt("Key", hide_input=True, err=True), "The key"), max_chars)
    data = sys.stdin.buffer.read(4 * max_chars)
    text = data.decode(encoding_of(data), errors="replace").replace("\r", "\n")
    return checked_key(only_line(text, "The key on standard input"), max_chars)


def checked_key(key: str, max_chars: int) -> str:
    if len(key) > max_chars or not (key.isascii() and key.isprintable()):
        raise SetupError(f"Standard input must hold one key of up to {max_chars} ASCII characters.")
    return key


def read_password(*, from_stdin: bool) -> str:
    if not from_stdin and not sys.stdin.isatty():
        raise SetupError("There is no terminal to ask for the password. Pipe it in with --password-stdin.")
    try:
        typed = sys.stdin.readline(MAX_PASSWORD_CHARS + 3) if from_stdin else getpass.getpass("DeepTutor password: ")
        typed.encode()
    except UnicodeError:
        raise SetupError("The password is not UTF-8 text.") from None
    password = typed.rstrip("\r\n").removeprefix("\ufeff")
    if not 0 < len(password) <= MAX_PASSWORD_CHARS:
        raise SetupError(f"The password must have 1 to {MAX_PASSWORD_CHARS} characters.")
    return password
