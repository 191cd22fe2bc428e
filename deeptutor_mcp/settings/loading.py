"""Gathers the settings from the environment and an env file, and sets variables in such a file."""

import difflib
import io
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dotenv.parser import parse_stream
from dotenv.variables import parse_variables
from pydantic import ValidationError

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import read_text
from deeptutor_mcp.settings.model import Settings

logger = logging.getLogger(__name__)

ENV_FILE_VARIABLE = "DEEPTUTOR_MCP_ENV_FILE"
# The name of the field in `Settings` that each variable sets.
VARIABLES = {str(field.alias): name for name, field in Settings.model_fields.items()}

# Older names that installations may still use, each with its current name.
_RENAMED = {
    "POKE_MCP_API_KEY_FILE": "DEEPTUTOR_MCP_API_KEY_FILE",
    "POKE_MCP_PUBLIC_HOST": "DEEPTUTOR_MCP_PUBLIC_HOST",
    "POKE_MCP_USER_KEYS_FILE": "DEEPTUTOR_MCP_CLIENT_KEYS_FILE",
    "POKE_MCP_CLIENT_ID_HEADER": "DEEPTUTOR_MCP_CLIENT_ID_HEADER",
    "CF_ACCESS_PUBLIC_HOST": "DEEPTUTOR_MCP_PROXY_JWT_HOST",
    "CF_ACCESS_AUD": "DEEPTUTOR_MCP_PROXY_JWT_AUDIENCE",
    "CF_ACCESS_EMAIL": "DEEPTUTOR_MCP_PROXY_JWT_ALLOWED_SUBJECT",
}
# The further variables that an older variable sets. {} stands for the older variable's value, without https://.
_IMPLIED = {
    "POKE_MCP_USER_KEYS_FILE": {"DEEPTUTOR_MCP_CLIENT_ID_HEADER": "X-Poke-User-Id"},
    "CF_ACCESS_PUBLIC_HOST": {"DEEPTUTOR_MCP_PROXY_JWT_HEADER": "cf-access-jwt-assertion"},
    "CF_ACCESS_TEAM_DOMAIN": {
        "DEEPTUTOR_MCP_PROXY_JWT_ISSUER": "https://{}",
        "DEEPTUTOR_MCP_PROXY_JWT_JWKS_URL": "https://{}/cdn-cgi/access/certs",
    },
}
OLDER_NAMES = {*_RENAMED, *_IMPLIED}


class GivenSetting(NamedTuple):
    """The value that the owner has given to one setting."""

    # The variable that they wrote, which may have an older name.
    variable: str
    value: str

    @property
    def is_exported(self) -> bool:
        return self.variable in _read_environment()


def load_settings(*, use_working_directory: bool) -> Settings:
    """Load the settings with the env file that DEEPTUTOR_MCP_ENV_FILE names, or else, if allowed, with ./.env."""
    if use_working_directory and commands_env_file().is_file():
        return settings_with(commands_env_file())
    return settings_with(_named_env_file())


def settings_with(env_file: Path | None) -> Settings:
    """Load the settings. The environment wins over the env file, and an empty value counts as unset."""
    from_file = read_env_file(env_file) if env_file else {}
    variables = from_file | _read_environment()
    for warning in misspellings(variables):
        logger.warning(warning)
    given = settings_given_in(variables)
    arguments: dict[str, Any] = {name: each.value for name, each in given.items()}
    try:
        settings = Settings(**arguments)
    except ValidationError as error:
        raise SetupError(_describe_error(error, given)) from None
    # A relative path in the env file is taken from that file's folder, not from the working directory.
    anchored = {}
    for name, each in given.items():
        value = getattr(settings, VARIABLES[name])
        if env_file and isinstance(value, Path) and not each.is_exported:
            anchored[VARIABLES[name]] = env_file.absolute().parent / value
    return settings.model_copy(update=anchored)


def _read_environment() -> dict[str, str]:
    return {name: value.strip() for name, value in os.environ.items() if value.strip()}


def read_variables() -> dict[str, str]:
    """Return the variables of a command's env file, if that exists, and of the environment, which wins."""
    env_file = commands_env_file()
    from_file = read_env_file(env_file) if env_file.exists() else {}
    return from_file | _read_environment()


def exported_variables(settings: Settings) -> dict[str, str]:
    """Return the settings that came from the environment, with absolute paths, which mean the same in any folder."""
    exported = {}
    for name, given in settings_given_in(read_variables()).items():
        if given.is_exported:
            value = getattr(settings, VARIABLES[name])
            exported[name] = str(value.absolute()) if isinstance(value, Path) else given.value
    return exported


def settings_given_in(variables: dict[str, str]) -> dict[str, GivenSetting]:
    """Return each setting that `variables` give, under its current name. A current name wins over an older one."""
    given: dict[str, GivenSetting] = {}
    for older in sorted(_IMPLIED.keys() & variables.keys()):
        domain = variables[older].removeprefix("https://").strip("/")
        given |= {name: GivenSetting(older, template.format(domain)) for name, template in _IMPLIED[older].items()}
    given |= {name: GivenSetting(older, variables[older]) for older, name in _RENAMED.items() if older in variables}
    given |= {name: GivenSetting(name, value) for name, value in variables.items() if name in VARIABLES}
    if "DEEPTUTOR_MCP_PROXY_JWT_HOST" in given:
        return given
    # Other programs use CF_ACCESS_ names too, so these count only if a gateway's host is set.
    return {name: each for name, each in given.items() if not each.variable.startswith("CF_ACCESS_")}


def commands_env_file() -> Path:
    """Return the env file that the owner's commands read and write. It may not exist yet."""
    return _named_env_file() or Path(".env")


def _named_env_file() -> Path | None:
    named = _read_environment().get(ENV_FILE_VARIABLE)
    return Path(os.path.expanduser(named)) if named else None  # noqa: PTH111 (Path.expanduser can raise)


def read_env_file(path: Path) -> dict[str, str]:
    """Read an env file. pydantic-settings' own reader would skip a malformed line, such as `READ_ONLY: true`."""
    label = ENV_FILE_VARIABLE if _named_env_file() else "Settings"
    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_text(path, label))):
        if binding.key is None and not binding.error:
            continue
        if binding.key is None or binding.value is None or not re.fullmatch(r"[A-Za-z_][\w.-]*", binding.key):
            source = binding.original.string
            # The parser counts the blank lines before a binding as a part of it.
            line = binding.original.line + source.removesuffix(source.lstrip()).count("\n")
            named = re.search(r"DEEPTUTOR_[A-Z_]+", source)
            raise SetupError(f"Line {line} of {path} must have the form {named[0] if named else 'NAME'}=value.")
        known = {**values, **os.environ}
        values[binding.key.upper()] = "".join(atom.resolve(known) for atom in parse_variables(binding.value)).strip()
    return {name: value for name, value in values.items() if value}


def misspellings(names: Iterable[str]) -> Iterator[str]:
    """Yield a warning for each name that looks like one of our variables and is none."""
    known = [*VARIABLES, *OLDER_NAMES, ENV_FILE_VARIABLE]
    for name in names:
        if name.startswith(("DEEPTUTOR", "POKE_MCP_")) and name not in known:
            near_misses = difflib.get_close_matches(name, known, n=1, cutoff=0.9)
            if near_misses:
                yield f"{name} is not a setting and is ignored. Is it {near_misses[0]}?"
            # A name that starts only with DEEPTUTOR gets no warning: it may be one of DeepTutor's own variables.
            elif name.startswith(("DEEPTUTOR_MCP_", "POKE_MCP_")):
                yield f"{name} is not a setting and is ignored."


def _describe_error(error: ValidationError, given: dict[str, GivenSetting]) -> str:
    """Name the first wrong variable as the owner wrote it. Its value is left out, because it may be a secret."""
    first = error.errors()[0]
    problem = re.sub(r"^(Input|[Vv]alue) ", "", first["msg"].removeprefix("Value error, "))
    if not first["loc"]:
        return f"{problem}."
    name = str(first["loc"][0])
    variable = given[name].variable if name in given else name
    return f"{variable} {problem}."


def with_variables(text: str, variables: dict[str, str]) -> str:
    """Return an env file's text with these variables set, and every other line as the owner wrote it."""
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
