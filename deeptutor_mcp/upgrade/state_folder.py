"""The steps of the upgrade that need only the state folder. They run whenever a process or a command opens it."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import keep_owner
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import LEDGER_FILE
from deeptutor_mcp.upgrade import earlier_files
from deeptutor_mcp.upgrade.shared_ledger import split_shared_ledger

# By the file of an earlier release, the step that takes it in.
_STEPS: dict[str, Callable[[Settings, Path], None]] = {
    LEDGER_FILE: split_shared_ledger,
    "transfers.sqlite3": earlier_files.take_receipts,
    "checks.sqlite3": earlier_files.take_checks,
    "journal.sqlite3": earlier_files.take_journal,
}


def upgrade_state_folder(settings: Settings) -> list[str]:
    """Take each earlier file in whole, or leave it as it is. Return what is wrong with those that are left."""
    problems = []
    for name, step in _STEPS.items():
        path = settings.state_dir / name
        try:
            if earlier_files.has_earlier_data(path):
                lock_path = settings.state_dir / "upgrade.lock"
                with FileLock(lock_path, mode=0o600):
                    keep_owner(lock_path, like=settings.state_dir)
                    # Another process may have come first.
                    if os.access(path, os.F_OK):
                        step(settings, path)
        except (SetupError, OSError, ValueError, LookupError) as error:
            problems.append(f"{path} is from an earlier release, and cannot be taken into the ledger: {error}")
    return problems
