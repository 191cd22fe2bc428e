"""Asks the owner for what no flag gave."""

import sys

import typer

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import encoding_of, only_line


def asked(flag: str, question: str) -> str:
    if not sys.stdin.isatty():
        raise SetupError(f"There is no terminal to ask at. Give {flag}.")
    return str(typer.prompt(question, err=True))


def offered(question: str) -> str | None:
    """The answer to a question that may be passed over with Enter. None if nobody is there to answer."""
    if not sys.stdin.isatty():
        return None
    print(f"{question}: ", end="", file=sys.stderr, flush=True)
    return line.strip() if (line := sys.stdin.readline()) else None


def key_from_stdin(max_chars: int) -> str:
    if sys.stdin.isatty():
        return checked_key(only_line(typer.prompt("Key", hide_input=True, err=True), "The key"), max_chars)
    data = sys.stdin.buffer.read(4 * max_chars)
    text = data.decode(encoding_of(data), errors="replace").replace("\r", "\n")
    return checked_key(only_line(text, "The key on standard input"), max_chars)


def checked_key(key: str, max_chars: int) -> str:
    if len(key) > max_chars or not (key.isascii() and key.isprintable()):
        raise SetupError(f"Standard input must hold one key of up to {max_chars} ASCII characters.")
    return key
