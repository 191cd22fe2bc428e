"""Sets variables in an env file's text, and leaves every other line as the owner wrote it."""

import io
import re

from dotenv.parser import parse_stream

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import MANAGE

HEADING = f"# Written by `{MANAGE} setup`. docs/reference/settings.md explains every variable.\n"


def with_variables(text: str, variables: dict[str, str]) -> str:
    parts, missing = [], dict(variables)
    for binding in parse_stream(io.StringIO(text)):
        name, source = (binding.key or "").upper(), binding.original.string
        if name in variables:
            source = source[: len(source) - len(source.lstrip())] + line_for(name, variables[name])
            missing.pop(name, None)
        parts.append(source)
    kept = "".join(parts)
    ending = "\n" if kept and not kept.endswith("\n") else ""
    return kept + ending + "".join(line_for(name, value) for name, value in missing.items())


def line_for(name: str, value: str) -> str:
    # `${` is expanded inside any quotes.
    if not value.isprintable() or "${" in value:
        raise SetupError(f"{name} cannot be written to an env file: its value holds `${{` or a control character.")
    if not re.fullmatch(r"[\w@%+=:,./-]+", value):
        value = '"{}"'.format(re.sub(r'(["\\])', r"\\\1", value))
    return f"{name}={value}\n"
