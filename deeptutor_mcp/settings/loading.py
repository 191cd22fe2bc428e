"""Gathers settings from the environment and an env file, and words their errors."""

import difflib
import io
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream
from dotenv.variables import parse_variables
from pydantic import ValidationError

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import read_text
from deeptutor_mcp.settings.model import Settings
from deeptutor_mcp.settings.older_names import OLDER_NAMES, set_by_older_names

logger = logging.getLogger(__name__)

ENV_FILE_VARIABLE = "DEEPTUTOR_MCP_ENV_FILE"
VARIABLES = {str(field.alias): name for name, field in Settings.model_fields.items()}


def load_settings(*, use_working_directory: bool) -> Settings:
    return settings_with(find_env_file(use_working_directory))


def settings_with(env_file: Path | None) -> Settings:
    """The environment wins over the env file, and an empty value counts as unset."""
    from_file = read_env_file(env_file) if env_file else {}
    from_environment = read_environment()
    for warning in misspellings(from_file | from_environment):
        logger.warning(warning)
    left_to_file = (from_file.keys() & VARIABLES.keys()) - from_environment.keys()
    arguments: dict[str, Any] = {name: from_file[name] for name in left_to_file}
    older = set_by_older_names(from_file | from_environment)
    arguments |= {name: value for name, (_, value) in older.items()}
    try:
        settings = Settings(**arguments)
    except ValidationError as error:
        raise SetupError(_one_line(error, {name: source for name, (source, _) in older.items()})) from None
    if env_file is None:
        return settings
    exported = from_environment.keys() | {name for name, (source, _) in older.items() if source in from_environment}
    # A relative path in the file means the same place wherever the program starts.
    anchored = {
        field: env_file.absolute().parent / path
        for variable, field in VARIABLES.items()
        if variable not in exported and isinstance(path := getattr(settings, field), Path)
    }
    return settings.model_copy(update=anchored)


def read_environment() -> dict[str, str]:
    return {name: value.strip() for name, value in os.environ.items() if value.strip()}


def exported_variables(settings: Settings) -> dict[str, str]:
    """The settings that came from the environment, in a form that means the same in any folder."""
    exported, env_file = read_environment(), find_env_file(use_working_directory=True)
    from_file = read_env_file(env_file) if env_file and env_file.exists() else {}
    older = set_by_older_names(from_file | exported)
    exported |= {name: value for name, (source, value) in older.items() if source in exported}
    return {
        name: str(loaded.absolute()) if isinstance(loaded := getattr(settings, VARIABLES[name]), Path) else value
        for name, value in exported.items()
        if name in VARIABLES
    }


def find_env_file(use_working_directory: bool) -> Path | None:
    if named := os.environ.get(ENV_FILE_VARIABLE, "").strip():
        return Path(os.path.expanduser(named))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    local = Path(".env")
    return local if use_working_directory and local.is_file() else None


def read_env_file(path: Path) -> dict[str, str]:
    """An env file's variables. pydantic-settings' reader would skip a malformed line, such as `READ_ONLY: true`."""
    what = ENV_FILE_VARIABLE if os.environ.get(ENV_FILE_VARIABLE) else "Settings"
    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_text(path, what))):
        if binding.key is None and not binding.error:
            continue
        if binding.key is None or binding.value is None or not re.fullmatch(r"[A-Za-z_][\w.-]*", binding.key):
            source = binding.original.string
            line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            named = re.search(r"DEEPTUTOR_[A-Z_]+", source)
            raise SetupError(f"Line {line} of {path} must have the form {named[0] if named else 'NAME'}=value.")
        known = {**values, **os.environ}
        values[binding.key.upper()] = "".join(atom.resolve(known) for atom in parse_variables(binding.value)).strip()
    return {name: value for name, value in values.items() if value}


def misspellings(names: Iterable[str]) -> Iterator[str]:
    known = [*VARIABLES, *OLDER_NAMES, ENV_FILE_VARIABLE]
    for name in names:
        if name.startswith(("DEEPTUTOR", "POKE_MCP_")) and name not in known:
            # DeepTutor's own variables share the shorter prefix, so only a near miss there is worth a word.
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.9)
            if close or name.startswith(("DEEPTUTOR_MCP_", "POKE_MCP_")):
                yield f"{name} is not a setting and is ignored." + (f" Is it {close[0]}?" if close else "")


def _one_line(error: ValidationError, written_as: dict[str, str]) -> str:
    # The value itself stays out of the message: it may be a secret.
    first = error.errors()[0]
    problem = first["msg"].removeprefix("Value error, ")
    problem = re.sub(r"^(Input|[Vv]alue) ", "", problem)
    variable = str(first["loc"][0]) if first["loc"] else ""
    return f"{written_as.get(variable, variable)} {problem}.".lstrip()
