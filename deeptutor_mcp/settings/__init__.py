"""Configuration, from the environment and an env file."""

from deeptutor_mcp.settings.loading import load_settings
from deeptutor_mcp.settings.model import Settings

__all__ = ["Settings", "load_settings"]
