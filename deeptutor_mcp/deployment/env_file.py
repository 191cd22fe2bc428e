"""Sets variables in an env file's text, and leaves every other line as the owner wrote it."""

import io
import re

from dotenv.parser import parse_stream

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import MANAGE

HEADING = f"# Written by `{MANAGE} setup`. docs/reference/settings.md explains every variable.\n"


def with_variables(text: str, variables: dict[str, str]) -> str:
    kept = ""
    missing = dict(variables)
    for binding in parse_stream(io.StringIO(text)):
        name = (binding.key or "").upper()
        source = binding.original.string
        if name in variables:
            blank_lines_before = source.removesuffix(source.lstrip())
            source = blank_lines_before + _line_for(name, variables[name])
            missing.pop(name, None)
        kept += source
    if kept and not kept.endswith("\n"):
        kept += "\n"
    return kept + "".join(_line_for(name, value) for name, value in missing.items())


def _line_for(name: str, value: str) -> str:
    # `${` is expanded inside any quotes.
    if not value.isprintable() or "${" in value:
        raise SetupError(f"{name} cannot be written to an env file: its value holds `${{` or a control character.")
    if not re.fullmatch(r"[\w@%+=:,./-]+", value):
        value = '"{}"'.format(re.sub(r'(["\\])', r"\\\1", value))
    return f"{name}={value}\n"
