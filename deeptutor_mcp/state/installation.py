"""Gives each state folder an id, so that a restore knows whether a backup was made here.

An installation is one state folder. It takes over from another installation when that one's backup is restored into it.
"""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import DRAFT_PREFIX, keep_owner, make_private_folder
from deeptutor_mcp.state.records import StateRecord

LOCK_SECONDS = 30
INSTALLATION_FILE = "installation.json"
# What the state folder holds about who may sign in, and who has.
ACCESS_FOLDERS = ("clients", "accounts", "links", "retired", "usage", "secrets")
# Only earlier releases write transfers.sqlite3.
ACCESS_FILES = ("oauth.sqlite3*", "transfers.sqlite3*", "audit.*")


class Installation(StateRecord):
    # This folder's id, and the ids of the installations whose backups were restored into it.
    ids: tuple[str, ...] = ()
    # Ids came with release 0.3. True if this installation, or one that it took over from, was in use before that.
    predates_ids: bool = False

    @classmethod
    def of(cls, state_dir: Path) -> Self:
        """Read the folder's installation. A folder that is in use but has no such file predates ids."""
        path = state_dir / INSTALLATION_FILE
        if path.exists():
            return cls.read(path)
        in_use = (any(state_dir.glob(pattern)) for pattern in (*ACCESS_FOLDERS, *ACCESS_FILES))
        return cls(predates_ids=any(in_use))

    def has_made(self, backed_up: "Installation") -> bool:
        """Whether the backup was made here, or by an installation that this one has taken over from."""
        if backed_up.ids:
            return not set(self.ids).isdisjoint(backed_up.ids)
        # A backup with no id is from before release 0.3. It is taken to be ours if this installation is that old too.
        return self.predates_ids

    def taking_over_from(self, other: "Installation") -> "Installation":
        """This installation after another's backup has been restored into it."""
        ids = tuple(dict.fromkeys((*self.ids, *other.ids))) or (secrets.token_hex(8),)
        return Installation(ids=ids, predates_ids=self.predates_ids or other.predates_ids or not other.ids)


def ensure_installation_id(state_dir: Path) -> None:
    """Give the folder an id if it has none. A failure is ignored: revoking and backing up must work on a full disk."""
    path = state_dir / INSTALLATION_FILE
    with suppress(SetupError, OSError):
        if state_dir.is_dir() and not path.exists():
            Installation.of(state_dir).model_copy(update={"ids": (secrets.token_hex(8),)}).write(path)


@contextmanager
def changing_access(state_dir: Path) -> Iterator[None]:
    """Hold the lock under which commands change who may sign in."""
    make_private_folder(state_dir)
    path = state_dir / "changes.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=LOCK_SECONDS, mode=0o600))
            keep_owner(path, like=state_dir)
        except Timeout:
            raise SetupError(f"Another command has held {path} for {LOCK_SECONDS} seconds. Try again.") from None
        except OSError as error:
            raise SetupError(f"Cannot write in {state_dir}: {error.strerror}.") from error
        _sweep_drafts(state_dir)
        ensure_installation_id(state_dir)
        yield


def _sweep_drafts(state_dir: Path) -> None:
    """Delete the temporary files that killed commands left behind, which may hold a password.

    No such file is in use: these folders are written only under the lock, which the caller holds.
    """
    for folder in ("accounts", "clients", "links", "retired"):
        for draft in state_dir.glob(f"{folder}/{DRAFT_PREFIX}*"):
            with suppress(OSError):
                draft.unlink()
