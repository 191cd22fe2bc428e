"""The steps of the upgrade that need only the state folder. They run whenever a process or a command opens it."""

from filelock import FileLock

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import keep_owner, make_private_folder, path_exists
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import LEDGER_FILE, learners_with_a_ledger
from deeptutor_mcp.upgrade import earlier_files
from deeptutor_mcp.upgrade.places import SECOND_LEDGER_PATTERN
from deeptutor_mcp.upgrade.shared_ledger import split_shared_ledger

# By the name of an earlier release's file, the function that moves its content into the ledgers.
_STEPS = {LEDGER_FILE: split_shared_ledger} | dict.fromkeys(earlier_files.FILE_NAMES, earlier_files.take_file)


def upgrade_state_folder(settings: Settings) -> list[str]:
    """Move each earlier release's file into the ledgers, wholly or not at all. Return a sentence on each file left."""
    problems = []
    # A backup waits for the locks in this folder, so it never holds half an upgrade.
    lock_path = settings.state_dir / "locks" / "upgrade.lock"
    for name, step in _STEPS.items():
        path = settings.state_dir / name
        try:
            if path_exists(path):
                make_private_folder(lock_path.parent)
                with FileLock(lock_path, mode=0o600):
                    keep_owner(lock_path, like=lock_path.parent)
                    # Another process may have upgraded the file while this one waited for the lock.
                    if path_exists(path):
                        step(settings, path)
        except (SetupError, OSError, ValueError, LookupError) as error:
            problems.append(f"{path} is from an earlier release, and cannot be taken into the ledger: {error}")
    for learner in learners_with_a_ledger(settings.state_dir):
        problems += [
            f"{path} is a second study record that release 0.3 kept for one learner. What it gave DeepTutor is taken "
            "into the ledger beside it, so move it out of the state folder."
            for path in learner.folder.glob(SECOND_LEDGER_PATTERN)
        ]
    return problems
