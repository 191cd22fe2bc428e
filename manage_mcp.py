#!/usr/bin/env python3
"""The owner's command line. Run it with --help."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # In a clone, use the environment that scripts/start made, so that nobody has to activate it.
    environment = Path(__file__).resolve().parent / ".venv"
    python = environment / "bin" / "python"
    if sys.prefix == sys.base_prefix and python.exists():
        os.execv(python, [str(python), __file__, *sys.argv[1:]])
    try:
        from deeptutor_mcp.cli.main import main
    except ModuleNotFoundError as error:
        sys.exit(f"The package {error.name} is not installed. Run scripts/start once, or `pip install '.[http]'`.")
    main()
