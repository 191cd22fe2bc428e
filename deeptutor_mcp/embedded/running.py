"""Points the settings at an embedded DeepTutor that another process runs: the owner's private one, or the demo."""

from deeptutor_mcp.embedded.home import (
    DEMO_STATE,
    RUNNING_LOCK,
    home_of,
    password_file,
    pointed_at,
    recorded_port,
)
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.program import START_HERE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.in_use import is_held


def for_the_demo(settings: Settings) -> Settings:
    """Give the settings the demo's state folder and none of the owner's credentials, so no key opens both."""
    no_credentials = {"api_key_file": None, "client_keys_file": None, "gateway_subjects": ()}
    return settings.model_copy(update={"state_dir": home_of(settings, demo=True) / DEMO_STATE, **no_credentials})


def is_demo(settings: Settings) -> bool:
    return settings.state_dir.absolute() == home_of(settings, demo=True) / DEMO_STATE


def is_running(settings: Settings, *, demo: bool) -> bool:
    return is_held(home_of(settings, demo=demo) / RUNNING_LOCK)


def with_running_deeptutor(settings: Settings) -> Settings:
    """Point the settings at their embedded DeepTutor if it runs, even if only a flag of `serve` started it."""
    demo = is_demo(settings)
    if is_running(settings, demo=demo):
        home = home_of(settings, demo=demo)
        return pointed_at(settings, home, recorded_port(home))
    if demo:
        raise SetupError(f"The demo is not running. Start it with `{START_HERE} --demo`.")
    return with_configured_deeptutor(settings)


def with_configured_deeptutor(settings: Settings) -> Settings:
    """Point the settings at the private DeepTutor if DEEPTUTOR_MCP_EMBEDDED is on, whether or not it runs."""
    if not settings.embedded:
        return settings
    home = home_of(settings, demo=False)
    if not password_file(home).exists():
        raise SetupError("DEEPTUTOR_MCP_EMBEDDED is on, and that DeepTutor has never run. Start the service first.")
    return pointed_at(settings, home, recorded_port(home))


def names_a_deeptutor(settings: Settings) -> bool:
    """Return whether any setting speaks of a DeepTutor that is not embedded."""
    fields = {"base_url", "username", "token", "token_file", "python", "python_command", "ssh_target"}
    return bool(settings.model_fields_set & fields)
