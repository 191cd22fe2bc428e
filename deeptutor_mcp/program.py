"""Where this program lies, and what the owner types to run it."""

from pathlib import Path

# The clone, or the folder that a wheel was installed into.
ROOT = Path(__file__).resolve().parents[1]
IS_CLONE = (ROOT / "scripts" / "environment.py").exists()

MANAGE = "./manage_mcp.py" if IS_CLONE else "deeptutor-mcp-manage"
START_HERE = "scripts/start" if IS_CLONE else f"{MANAGE} serve"
