#!/usr/bin/env python3
"""The owner's command line. Run it with --help."""

import importlib.util
import os
import runpy
import sys
from pathlib import Path


def _enter_the_clones_environment() -> None:
    """Nobody has to make, update or activate `.venv`. An environment that the owner chose is left alone."""
    root = Path(__file__).resolve().parent
    maker = root / "scripts" / "environment.py"
    is_installed_here = importlib.util.find_spec("typer") and importlib.util.find_spec("mcp")
    if sys.prefix == sys.base_prefix and maker.exists() and ((root / ".venv").exists() or not is_installed_here):
        environment = runpy.run_path(str(maker))
        environment["ensure"]("requirements.lock")
        os.execv(environment["PYTHON"], [str(environment["PYTHON"]), __file__, *sys.argv[1:]])


if __name__ == "__main__":
    _enter_the_clones_environment()
    try:
        from deeptutor_mcp.cli.main import main
    except ModuleNotFoundError as error:
        sys.exit(f"The package {error.name} is not installed. Run scripts/start once, or `pip install '.[http]'`.")
    main()
