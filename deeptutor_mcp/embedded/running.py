"""Finds an embedded DeepTutor that another process runs."""

from pathlib import Path

from deeptutor_mcp.embedded.home import RUNNING_LOCK, connected, embedded_folder, home_of, password_file, recorded_port
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.in_use import is_held


def with_running_deeptutor(settings: Settings) -> Settings:
    """Pointing at the one that is running, if any; else as `with_configured_deeptutor`."""
    for demo in (False, True):
        if is_held((home := home_of(embedded_folder(settings), demo=demo)) / RUNNING_LOCK):
            return _pointing_at(settings, home)
    return with_configured_deeptutor(settings)


def with_configured_deeptutor(settings: Settings) -> Settings:
    if not settings.embedded:
        return settings
    home = home_of(embedded_folder(settings), demo=False)
    if not password_file(home).exists():
        raise SetupError("DEEPTUTOR_MCP_EMBEDDED is on, and that DeepTutor has never run. Start the service first.")
    return _pointing_at(settings, home)


def names_a_deeptutor(settings: Settings) -> bool:
    """Whether the settings speak of one that is not embedded."""
    own = {"base_url", "username", "token", "token_file", "python", "python_command", "ssh_target"}
    return bool(settings.model_fields_set & own)


def is_demo(settings: Settings) -> bool:
    return settings.home == home_of(embedded_folder(settings), demo=True)


def _pointing_at(settings: Settings, home: Path) -> Settings:
    return connected(settings, home, recorded_port(home))
