"""Keeps the demo apart from the owner's own tutor: neither one's credentials open the other."""

from pathlib import Path

from deeptutor_mcp.embedded.home import DEMO_STATE, embedded_folder, home_of
from deeptutor_mcp.settings import Settings


def for_the_demo(settings: Settings) -> Settings:
    """With a state folder inside the demo's home, and none of the credentials that settings can name."""
    no_credentials = {"api_key_file": None, "client_keys_file": None, "gateway_subjects": ()}
    return settings.model_copy(update={"state_dir": _home(settings) / DEMO_STATE, **no_credentials})


def is_demo(settings: Settings) -> bool:
    return settings.state_dir.absolute() == _home(settings) / DEMO_STATE


def _home(settings: Settings) -> Path:
    return home_of(embedded_folder(settings), demo=True)
