"""The settings as the owner's commands need them."""

from contextvars import ContextVar

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.cli.output import remark
from deeptutor_mcp.embedded.home import for_the_demo, is_running
from deeptutor_mcp.settings import Settings, load_settings
from deeptutor_mcp.state.addresses import local_url_of

# Whether `--demo` stands before the command.
WANTS_DEMO = ContextVar("wants_demo", default=False)


def served_settings() -> Settings:
    """Load the settings, or the demo's if the command is for the demo, with the address that the service listens on."""
    settings = load_settings(use_working_directory=True)
    if WANTS_DEMO.get():
        settings = for_the_demo(settings)
    elif is_running(settings, demo=True) and not _is_in_real_use(settings):
        remark("The demo is running, so this is for the demo alone. Stop it to work on your own tutor.")
        settings = for_the_demo(settings)
    url = local_url_of(settings)
    if url != settings.local_url:
        settings = settings.model_copy(update={"local_url": url})
    return settings


def _is_in_real_use(settings: Settings) -> bool:
    """Return whether the owner has a key or a running tutor. From then on, no command goes to the demo unasked."""
    directory = Directory(settings)
    return bool(directory.clients() or directory.stored_names() or is_running(settings, demo=False))
