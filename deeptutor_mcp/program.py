"""Where this program lies, and what the owner types to run it."""

import os
from pathlib import Path

# The clone, or the folder that a wheel was installed into.
ROOT = Path(__file__).resolve().parents[1]
IS_CLONE = (ROOT / "scripts" / "environment.py").exists()

MANAGE = "./manage_mcp.py" if IS_CLONE else "deeptutor-mcp-manage"
# Runs the service in the terminal, and not under systemd.
RUN_SERVICE = "scripts/start" if IS_CLONE else f"{MANAGE} serve"


def has_user_unit() -> bool:
    """Whether the service is installed as a unit of this user's systemd, and not of the system's."""
    unit = os.path.expanduser("~/.config/systemd/user/deeptutor-mcp.service")  # noqa: PTH111 (Path.expanduser can raise)
    return os.access(unit, os.F_OK)


def systemctl(action: str, unit: str = "deeptutor-mcp") -> str:
    """Return the command that does `action`, such as "stop", to one of our units, quoted for a message."""
    program = "systemctl --user" if has_user_unit() else "sudo systemctl"
    return f"`{program} {action} {unit}`"
