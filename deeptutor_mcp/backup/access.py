"""What a restore leaves as it is, so that it never undoes a later decision about who may come in."""

import glob
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from deeptutor_mcp.auth.credential import Credential
from deeptutor_mcp.auth.oauth.store import GrantStore, store_path
from deeptutor_mcp.auth.progress_links import ProgressLinks
from deeptutor_mcp.caller import OWNER
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.state.installation import ACCESS_FILES, ACCESS_FOLDERS, INSTALLATION_FILE, Installation
from deeptutor_mcp.state.records import record_names, record_path

# Within DeepTutor's data folder: its users with their passwords, their rights, and whether sign-in is on.
DEEPTUTORS_ACCESS = ("system/auth", "system/grants", "user/settings/auth.json")
_DEEPTUTORS_SECRET = "system/auth/auth_secret"


@dataclass(frozen=True)
class KeptAccess:
    # The backup was made by this installation, so none of its keys, rights or connections come back.
    is_all: bool
    # Patterns for what stays in the state folder.
    stays: tuple[str, ...]
    # Clients that both have. The present one counts.
    namesakes: list[str] = field(default_factory=list)
    # Apps were connected here already, so the backup's connections do not come back.
    has_own_connections: bool = False


def keep_access(state: Path, unpacked: Path) -> KeptAccess:
    """`unpacked` is the backup's state folder, which may be changed to fit."""
    try:
        here, there = Installation.of(state), Installation.of(unpacked)
    except SetupError:
        here = there = Installation(predates_ids=True)
    if here.has_made(there):
        return KeptAccess(True, (*ACCESS_FOLDERS, *ACCESS_FILES, INSTALLATION_FILE))
    here.taking_over_from(there).write(unpacked / INSTALLATION_FILE)
    present = [path for folder in ACCESS_FOLDERS for path in state.glob(f"{folder}/*")]
    if _join_owner_keys(state, unpacked):
        present.remove(_client_file(state, OWNER))
    names = {path.stem for path in present if path.parent.name == "clients"}
    namesakes = sorted(names.intersection(record_names(unpacked / "clients")))
    for name in namesakes:
        # The link was made for the backup's client, who may be someone else.
        ProgressLinks(unpacked).revoke(name)
    stays = [glob.escape(path.relative_to(state).as_posix()) for path in present]
    stays += ["audit.*"] if any(state.glob("audit.*")) else []
    has_own_connections = _has_connections(state)
    stays += ["oauth.sqlite3*"] if has_own_connections else []
    return KeptAccess(False, tuple(stays), namesakes, has_own_connections and _has_connections(unpacked))


def is_same_deeptutor(data: Path, unpacked: Path) -> bool:
    """Each DeepTutor makes up a secret of its own for its tokens."""
    with suppress(OSError):
        return (data / _DEEPTUTORS_SECRET).read_bytes() == (unpacked / _DEEPTUTORS_SECRET).read_bytes()
    return False


def _join_owner_keys(state: Path, unpacked: Path) -> bool:
    """A new machine has often shown an owner key already. That one and the backup's both go on working."""
    try:
        present, restored = (Credential.read(_client_file(folder, OWNER)) for folder in (state, unpacked))
    except SetupError:
        return False
    restored.model_copy(update={"keys": (*present.keys, *restored.keys)}).write(_client_file(unpacked, OWNER))
    return True


def _client_file(state: Path, name: str) -> Path:
    return record_path(state / "clients", name)


def _has_connections(state: Path) -> bool:
    if not (path := store_path(state)).exists():
        return False
    with suppress(SetupError), closing(GrantStore(path, upgrade=False)) as store:
        return bool(store.grants())
    return False
