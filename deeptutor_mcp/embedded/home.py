"""The home folder of an embedded DeepTutor, and the settings that reach it.

An embedded DeepTutor is one that we install and run. There can be two, each with a home: the owner's, and the
demo's. The demo has settings of its own, whose state folder lies in its home.
"""

import json
import os
import secrets
from pathlib import Path
from typing import Any

from deeptutor_mcp.embedded.install import python_in
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import read_text, write_private
from deeptutor_mcp.processes import NO_TELEMETRY, try_port
from deeptutor_mcp.program import RUN_SERVICE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.locks import is_held

USERNAME = "owner"
RUNNING_LOCK = "running.lock"
# The demo's own state folder, within its home.
DEMO_STATE = "state"

_SETTINGS = Path("data/user/settings")
_ENFORCED: dict[str, dict[str, Any]] = {
    "auth.json": {"enabled": True},
    "system.json": {"version_check_enabled": False, "sandbox_allow_subprocess": False},
}
# Variables with these prefixes are not passed on to DeepTutor, where they would override its settings files.
_FOREIGN_VARIABLES = ("DEEPTUTOR_", "AUTH_", "NEXT_PUBLIC_", "BACKEND_", "POCKETBASE_", "CORS_", "PYTHON")


def password_file(home: Path) -> Path:
    return home / "password"


def for_the_demo(settings: Settings) -> Settings:
    """Return the settings with the demo's state folder, and without the owner's keys, gateway identities and port."""
    left_out = {"api_key_file": None, "client_keys_file": None, "gateway_subjects": (), "embedded_port": None}
    return settings.model_copy(update={"state_dir": embedded_folder(settings) / "demo" / DEMO_STATE, **left_out})


def is_demo(settings: Settings) -> bool:
    return settings.state_dir.absolute().parts[-3:] == ("deeptutor", "demo", DEMO_STATE)


def embedded_folder(settings: Settings) -> Path:
    """Return the folder with DeepTutor's environment and both homes. It lies in the owner's state folder."""
    state = settings.state_dir.absolute()
    return state.parents[1] if is_demo(settings) else state / "deeptutor"


def home_of(settings: Settings) -> Path:
    return embedded_folder(settings) / ("demo" if is_demo(settings) else "home")


def is_running(settings: Settings) -> bool:
    """Whether the embedded DeepTutor of these settings runs."""
    return is_held(home_of(settings) / RUNNING_LOCK)


def _recorded_port(home: Path) -> Any:
    """Return the port that DeepTutor last had, or 0. The owner may have edited the file, so it can be anything."""
    return _read_settings(home / _SETTINGS / "system.json").get("backend_port", 0)


def pointed_at(settings: Settings, home: Path) -> Settings:
    """Return the settings with the address, sign-in and interpreter of the DeepTutor in `home`."""
    sign_in = {"username": USERNAME, "password_file": password_file(home), "token": None, "token_file": None}
    worker = {"python": python_in(home.parent), "home": home, "kb_root": None, "python_command": None}
    address = {"embedded": True, "base_url": f"http://127.0.0.1:{_recorded_port(home)}"}
    return settings.model_copy(update=address | sign_in | worker)


def prepare_home(home: Path, python: Path, wanted_port: int | None = None) -> int:
    """Write the password, our enforced settings and connection.env. Return the port that DeepTutor is to use."""
    if not password_file(home).exists():
        write_private(password_file(home), secrets.token_urlsafe(24) + "\n")
    port = _choose_port(home, wanted_port)
    settings = {name: _read_settings(home / _SETTINGS / name) | enforced for name, enforced in _ENFORCED.items()}
    settings["system.json"]["backend_port"] = port
    for name, values in settings.items():
        write_private(home / _SETTINGS / name, json.dumps(values, indent=2))
    connection = (
        "# While this DeepTutor runs, name this file in DEEPTUTOR_MCP_ENV_FILE to reach it, over stdio for example.\n"
        f"DEEPTUTOR_BASE_URL=http://127.0.0.1:{port}\n"
        f"DEEPTUTOR_USERNAME={USERNAME}\n"
        f"DEEPTUTOR_PASSWORD_FILE={password_file(home).name}\n"
        f"DEEPTUTOR_PYTHON={json.dumps(str(python), ensure_ascii=False)}\n"
        "DEEPTUTOR_HOME=.\n"
    )
    if home.name == "demo":
        connection += f"DEEPTUTOR_MCP_STATE_DIR={DEMO_STATE}\n"
    write_private(home / "connection.env", connection)
    return port


def _choose_port(home: Path, wanted_port: int | None) -> int:
    """Return the wanted port, which must be free. If none is wanted, return the last one, or else any free one."""
    try:
        return try_port(wanted_port or _recorded_port(home))
    except (OSError, OverflowError, TypeError):
        if wanted_port:
            raise SetupError(f"Port {wanted_port} is in use. Change DEEPTUTOR_MCP_EMBEDDED_PORT.") from None
        return try_port(0)


def environment_for(home: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN_VARIABLES)}
    return inherited | NO_TELEMETRY | {"DEEPTUTOR_HOME": str(home)}


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(path, "DeepTutor's settings"))) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise SetupError(f"{path} is not a JSON object ({error}). Repair or delete it.") from error


def with_running_deeptutor(settings: Settings) -> Settings:
    """Point the settings at the embedded DeepTutor if one runs, or else as the configuration says."""
    if is_running(settings):
        return pointed_at(settings, home_of(settings))
    if is_demo(settings):
        raise SetupError(f"The demo is not running. Start it with `{RUN_SERVICE} --demo`.")
    return with_configured_deeptutor(settings)


def with_configured_deeptutor(settings: Settings) -> Settings:
    """Point the settings at the embedded DeepTutor if DEEPTUTOR_MCP_EMBEDDED is on, whether or not it runs."""
    if not settings.embedded:
        return settings
    home = home_of(settings)
    if not password_file(home).exists():
        raise SetupError("DEEPTUTOR_MCP_EMBEDDED is on, and that DeepTutor has never run. Start the service first.")
    pointed = pointed_at(settings, home)
    if settings.embedded_port and not is_running(settings):
        # The recorded port is an earlier one, or after a restore another machine's. Any program may have it now.
        return pointed.model_copy(update={"base_url": f"http://127.0.0.1:{settings.embedded_port}"})
    return pointed


def names_a_deeptutor(settings: Settings) -> bool:
    """Return whether any setting speaks of a DeepTutor that is not embedded."""
    fields = {"base_url", "username", "token", "token_file", "python", "python_command", "ssh_target"}
    return bool(settings.model_fields_set & fields)
