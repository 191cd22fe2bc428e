"""Decides which keys, links and connections a restore leaves alone, so that it undoes no later change of access.

`state` is the present state folder, and `unpacked` is the backup's.
"""

import glob
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from deeptutor_mcp.auth.credential import Credential
from deeptutor_mcp.auth.oauth.store import GrantStore, store_path
from deeptutor_mcp.caller import OWNER
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.state.installation import ACCESS_FILES, ACCESS_FOLDERS, INSTALLATION_FILE, Installation
from deeptutor_mcp.state.links import Links, ProgressLink, ReviewLink, TransferLink
from deeptutor_mcp.state.records import record_names, record_path
from deeptutor_mcp.upstream.accounts import Account

# Within DeepTutor's data folder: its users with their passwords, their rights, and whether sign-in is on.
DEEPTUTORS_ACCESS = ("system/auth", "system/grants", "user/settings/auth.json")
_DEEPTUTORS_SECRET = "system/auth/auth_secret"


@dataclass(frozen=True)
class KeptAccess:
    # If this installation made the backup, none of the backup's keys, rights or connections come back.
    is_own_backup: bool
    # Patterns for what stays in the state folder.
    stays: tuple[str, ...]
    # The names of clients that exist both here and in the backup. The present client is kept.
    namesakes: list[str] = field(default_factory=list)
    # Apps were connected here already, so the backup's connections do not come back.
    drops_connections: bool = False
    # Learners whose accounts have gone since the backup. Their data comes back, though no list shows them.
    former_learners: list[str] = field(default_factory=list)


def keep_access(state: Path, unpacked: Path) -> KeptAccess:
    """Decide what in `state` stays, and change `unpacked` to fit."""
    try:
        here = Installation.of(state)
        backed_up = Installation.of(unpacked)
    except SetupError:
        # With a damaged id, the safe guess is that the backup is our own.
        here = backed_up = Installation(predates_ids=True)
    if here.has_made(backed_up):
        return KeptAccess(
            is_own_backup=True,
            stays=(*ACCESS_FOLDERS, *ACCESS_FILES, INSTALLATION_FILE),
            former_learners=_former_learners(state, unpacked),
        )
    here.taking_over_from(backed_up).write(unpacked / INSTALLATION_FILE)
    return _join_access(state, unpacked)


def _join_access(state: Path, unpacked: Path) -> KeptAccess:
    """Keep the present access beside that of another installation's backup. Where they clash, the present one wins."""
    kept_files = [path for folder in ACCESS_FOLDERS for path in state.glob(f"{folder}/*")]
    has_joined_owner_keys = _join_owner_keys(state, unpacked)
    if has_joined_owner_keys:
        # The backup's file now has both sets of keys, so it replaces the present one.
        kept_files.remove(_owner_file(state))
    kept_clients = {path.stem for path in kept_files if path.parent.name == "clients"}
    namesakes = sorted(kept_clients.intersection(record_names(unpacked / "clients")))
    for name in namesakes:
        # The links were made for the backup's client, who may be someone else.
        Links(unpacked).revoke(name, ProgressLink, ReviewLink, TransferLink)
    stays = [glob.escape(path.relative_to(state).as_posix()) for path in kept_files]
    if any(state.glob("audit.*")):
        stays.append("audit.*")
    keeps_connections = _has_connections(state)
    if keeps_connections:
        stays.append("oauth.sqlite3*")
    return KeptAccess(
        is_own_backup=False,
        stays=tuple(stays),
        namesakes=namesakes,
        drops_connections=keeps_connections and _has_connections(unpacked),
    )


def is_same_deeptutor(data: Path, unpacked: Path) -> bool:
    """Return whether two data folders are one DeepTutor's. Each DeepTutor makes up a secret of its own."""
    with suppress(OSError):
        return (data / _DEEPTUTORS_SECRET).read_bytes() == (unpacked / _DEEPTUTORS_SECRET).read_bytes()
    return False


def _former_learners(state: Path, unpacked: Path) -> list[str]:
    """Name the backup's learners who have no account here now."""
    names = []
    for name in record_names(unpacked / "accounts"):
        # A damaged account must not stop the restore.
        with suppress(SetupError):
            account = Account.read(record_path(unpacked / "accounts", name))
            if not (account.is_administrator or record_path(state / "accounts", name).exists()):
                names.append(name)
    return names


def _join_owner_keys(state: Path, unpacked: Path) -> bool:
    """Add the present owner keys to the backup's, and return True, if both have some.

    The owner may already be using a key that the new machine gave them before the restore.
    """
    try:
        present = Credential.read(_owner_file(state))
        restored = Credential.read(_owner_file(unpacked))
    except SetupError:
        return False
    restored.model_copy(update={"keys": (*present.keys, *restored.keys)}).write(_owner_file(unpacked))
    return True


def _owner_file(state: Path) -> Path:
    return record_path(state / "clients", OWNER)


def _has_connections(state: Path) -> bool:
    path = store_path(state)
    if not path.exists():
        return False
    with suppress(SetupError), closing(GrantStore(path, upgrade=False)) as store:
        return bool(store.grants())
    return False
