"""The settings as the owner's commands need them."""

from deeptutor_mcp.settings import Settings, load_settings
from deeptutor_mcp.state.addresses import local_url_of


def served_settings() -> Settings:
    """Where they name no address, with the one that the service uses."""
    settings = load_settings(use_working_directory=True)
    if (url := local_url_of(settings)) != settings.local_url:
        settings = settings.model_copy(update={"local_url": url})
    return settings
