"""Finds an embedded DeepTutor that another process runs."""

from pathlib import Path

from deeptutor_mcp.embedded.demo import is_demo
from deeptutor_mcp.embedded.home import RUNNING_LOCK, connected, embedded_folder, home_of, password_file, recorded_port
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import START_HERE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.in_use import is_held


def is_running(settings: Settings, *, demo: bool) -> bool:
    return is_held(home_of(embedded_folder(settings), demo=demo) / RUNNING_LOCK)


def with_running_deeptutor(settings: Settings) -> Settings:
    """Pointing at the demo if they are the demo's, or else at the private one if it runs, or else as configured."""
    demo = is_demo(settings)
    if is_running(settings, demo=demo):
        return _pointing_at(settings, home_of(embedded_folder(settings), demo=demo))
    if demo:
        raise SetupError(f"The demo is not running. Start it with `{START_HERE} --demo`.")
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


def _pointing_at(settings: Settings, home: Path) -> Settings:
    return connected(settings, home, recorded_port(home))
