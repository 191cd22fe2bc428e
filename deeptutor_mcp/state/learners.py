"""Where each learner's ledger, pictures and sounds lie in the state folder.

A learner is known by DeepTutor's id for their user, which outlives the ledger and is never given to another person.
"""

import hashlib
import json
import uuid
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

from deeptutor_mcp.errors import SetupError

# The folder name for the owner, which all of DeepTutor's administrators share.
OWNERS_USER = "owner"
LEDGER_FILE = "ledger.sqlite3"
_LEARNERS = "learners"
_UNKNOWN_ID = "unknown"
_ADMINISTRATORS_ID = "local-admin"
# The folder names for the owner's own DeepTutor and for the default workspace. A workspace's id never has a dot.
_OWN_DEEPTUTOR = "own.deeptutor"
_DEFAULT_WORKSPACE = "default.workspace"


@dataclass(frozen=True)
class Learner:
    """One user in one workspace of one DeepTutor."""

    state_dir: Path
    # For a DeepTutor that this service runs ("embedded"), the name of its home folder. Empty for the owner's own.
    instance: str
    # The name of the user's folder: OWNERS_USER, or what `user_folder_name` gives.
    user: str
    workspace: str | None

    @cached_property
    def folder(self) -> Path:
        instance = self.instance or _OWN_DEEPTUTOR
        return self.state_dir / _LEARNERS / instance / self.user / (self.workspace or _DEFAULT_WORKSPACE)

    @property
    def scope(self) -> str:
        """The key of what is kept for this learner outside their folder, such as a search index or a link."""
        return json.dumps([self.instance, None if self.user == OWNERS_USER else self.user, self.workspace])

    def lock_name(self, job: str) -> str:
        """The name of the lock that lets one process at a time do this job for this learner."""
        return f"{job} {self.instance} {self.user} {self.workspace}"

    @property
    def ledger_path(self) -> Path:
        return self.folder / LEDGER_FILE

    @property
    def media_folder(self) -> Path:
        return self.folder / "media"


def learner_of(state_dir: Path, instance: str, user: str, user_id: str | None, workspace: str | None) -> Learner:
    """The learner in that workspace. The default workspace always becomes None, even if it is given by its id.

    `user` is the name of the user's folder, and `user_id` is DeepTutor's id for the user.
    """
    # DeepTutor derives the default workspace's id from the user's id. All administrators share one default workspace.
    id_in_deeptutor = _ADMINISTRATORS_ID if user == OWNERS_USER else user_id
    default_id = "ws_" + uuid.uuid5(uuid.NAMESPACE_URL, f"{id_in_deeptutor}:workspace:general").hex
    return Learner(state_dir, instance, user, None if workspace == default_id else workspace)


def user_folder_name(user_id: str | None, username: str) -> str:
    """The name of a user's folder: a hash of the user name, a dash, and the user's id.

    Earlier releases stored no id with an account, so `user_id` is None until DeepTutor has been asked for it.
    """
    return f"{_name_part(username)}-{quote(user_id or _UNKNOWN_ID, safe='')}"


def folder_names_of_users_named(state_dir: Path, username: str) -> set[str]:
    """The folder names of all users who have had this user name."""
    return {folder.name for folder in folders_of_users_named(state_dir, username)}


def folders_of_users_named(state_dir: Path, username: str) -> list[Path]:
    return list((state_dir / _LEARNERS).glob(f"*/{_name_part(username)}-*"))


def user_id_in(folder_name: str) -> str | None:
    """The user id that `user_folder_name` made this name from."""
    user_id = unquote(folder_name.partition("-")[2])
    return None if user_id == _UNKNOWN_ID else user_id


def learners_with_a_ledger(state_dir: Path) -> list[Learner]:
    learners = []
    for path in sorted((state_dir / _LEARNERS).glob(f"*/*/*/{LEDGER_FILE}")):
        instance, user, workspace = path.parent.parts[-3:]
        learners.append(
            Learner(
                state_dir,
                instance="" if instance == _OWN_DEEPTUTOR else instance,
                user=user,
                workspace=None if workspace == _DEFAULT_WORKSPACE else workspace,
            )
        )
    return learners


def hand_over(state_dir: Path, old_user: str, new_user: str) -> None:
    """Give one user's ledgers and media to another user, who is the same person."""
    if old_user == new_user:
        return
    for folder in (state_dir / _LEARNERS).glob(f"*/{old_user}"):
        try:
            folder.rename(folder.with_name(new_user))
        except OSError as error:
            raise SetupError(f"Cannot move {folder} to {folder.with_name(new_user)}: {error.strerror}.") from error


def _name_part(username: str) -> str:
    """A short hash of the user name, which itself may be too long for a folder's name, or hold a slash."""
    return hashlib.sha256(username.encode()).hexdigest()[:12]
