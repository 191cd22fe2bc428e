"""Tells whether a state folder is being served. The lock is on the folder itself, so it needs no space."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import make_private_folder
from deeptutor_mcp.state.installation import identify


@contextmanager
def serving_from(state_dir: Path) -> Iterator[None]:
    """Hold a shared lock on the state folder while it is served, which keeps a restore out."""
    with ExitStack() as stack:
        # A folder that cannot be made or locked must not stop the learner.
        with suppress(SetupError):
            make_private_folder(state_dir)
        identify(state_dir)
        try:
            stack.enter_context(_locked(state_dir, alone=False))
        except BlockingIOError:
            raise SetupError(f"A backup is being restored into {state_dir}. Start again when it has ended.") from None
        except (OSError, ImportError):
            pass
        yield


@contextmanager
def alone_in(state_dir: Path) -> Iterator[None]:
    """Hold the only lock on the state folder, or raise if a service is using the folder."""
    make_private_folder(state_dir)
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(state_dir, alone=True))
        except BlockingIOError:
            raise SetupError(
                f"{state_dir} is in use, and nothing was changed. Stop the service (`sudo systemctl stop "
                "deeptutor-mcp`, or Ctrl-C where it runs), and close any client that starts it over stdio."
            ) from None
        yield


def is_held(lock_file: Path) -> bool:
    """Whether a process holds the lock. filelock cannot be asked, because it writes to the file that it tries."""
    try:
        with _locked(lock_file, alone=False):
            return False
    except OSError as error:
        return isinstance(error, BlockingIOError)


@contextmanager
def _locked(path: Path, *, alone: bool) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        import fcntl  # Windows lacks it

        fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
