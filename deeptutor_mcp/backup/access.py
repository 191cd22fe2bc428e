"""Decides which keys, links and connections a restore leaves alone, so that it undoes no later change of access.

`state` is the present state folder, and `unpacked` is the backup's.
"""

import glob
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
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
    # What the owner must be told.
    remarks: list[str]


def keep_access(state: Path, unpacked: Path) -> KeptAccess:
    """Decide what in `state` stays, and change `unpacked` to fit."""
    try:
        here = Installation.of(state)
        backed_up = Installation.of(unpacked)
    except SetupError:
        # With a damaged id, the safe guess is that the backup is our own.
        here = backed_up = Installation(predates_ids=True)
    if here.has_made(backed_up):
        stays = (*ACCESS_FOLDERS, *ACCESS_FILES, INSTALLATION_FILE)
        remark = "Keys, rights, accounts, connections, links and the audit log stay as they are now."
        return KeptAccess(is_own_backup=True, stays=stays, remarks=[remark, *_name_former_learners(state, unpacked)])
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
    remarks = []
    if namesakes:
        remarks.append(f"These were here already, and keep their present keys and rights: {', '.join(namesakes)}.")
    if _has_connections(state):
        stays.append("oauth.sqlite3*")
        if _has_connections(unpacked):
            remarks.append("Apps were connected here already, and stay so. Those of the backup must sign in again.")
    return KeptAccess(is_own_backup=False, stays=tuple(stays), remarks=remarks)


def is_same_deeptutor(data: Path, unpacked: Path) -> bool:
    """Return whether two data folders are one DeepTutor's. Each DeepTutor makes up a secret of its own."""
    with suppress(OSError):
        return (data / _DEEPTUTORS_SECRET).read_bytes() == (unpacked / _DEEPTUTORS_SECRET).read_bytes()
    return False


def _name_former_learners(state: Path, unpacked: Path) -> Iterator[str]:
    """Yield a remark for each of the backup's learners who has no account here now, and whom no list will show."""
    for name in record_names(unpacked / "accounts"):
        account = Account.read_or_none(record_path(unpacked / "accounts", name))
        if account and not (account.is_administrator or record_path(state / "accounts", name).exists()):
            yield (
                f"The backup has brought back the data of {name}, who is no longer a learner and cannot come in. To "
                f"erase it, run `learner remove {name} --erase` once the service runs."
            )


def _join_owner_keys(state: Path, unpacked: Path) -> bool:
    """Add the present owner keys to the backup's. Return False, and change nothing, if either has no owner key.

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
