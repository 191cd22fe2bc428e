"""Erases a learner for good: their user in DeepTutor, and their files there and in the state folder.

When DeepTutor deletes a user, it removes only the sign-in and the avatar. So we delete the user's files ourselves,
wherever its data folder is on this machine. A restore's "asides" are the folders into which it moved what it replaced.
"""

import asyncio
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from deeptutor_mcp.auth.administration import Administration
from deeptutor_mcp.backup.places import ASIDES, external_data_folder
from deeptutor_mcp.embedded.home import home_of
from deeptutor_mcp.embedded.moving import workspace_folders
from deeptutor_mcp.errors import SetupError, ToolError, shown
from deeptutor_mcp.household import username_for
from deeptutor_mcp.material.uploads import waiting_folders_of
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.installation import changing_access
from deeptutor_mcp.state.learners import (
    LEDGER_FILE,
    Learner,
    folders_of_users_named,
    learners_with_a_ledger,
    user_id_in,
)
from deeptutor_mcp.state.locks import SharedLocks
from deeptutor_mcp.state.records import delete_record
from deeptutor_mcp.state.search_index import index_folder
from deeptutor_mcp.upstream.accounts import Account, account_path, read_account, readable_accounts
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.models import health_of

# A user's id becomes part of the paths that are deleted, so any other text is left out.
_USER_ID = re.compile(r"[A-Za-z0-9_-]{8,64}")
# Within DeepTutor's data folder: a user's own data, and their grants, secrets and preferences.
_FILES_OF_A_USER = ("users/{}", "system/*/{}", "system/*/{}.json")
# Within an embedded DeepTutor's home. All users share these logs, which can quote a file's name or a search.
_LOGS = ("server*.log", "app*.log", "data/user/logs/*")
# The service's background jobs for a learner, in the order in which it takes their locks.
_JOBS = ("indexing", "errands", "copy")


@dataclass(frozen=True)
class Leaver:
    """Everything by which one learner is known."""

    username: str
    # Several accounts can stand for one user. There are none after `account remove`.
    accounts: dict[str, Account]
    # The names of the folders of their ledgers. A learner who returned as a new user has had several.
    folder_names: frozenset[str]

    @property
    def user_ids(self) -> set[str]:
        return set(filter(None, map(user_id_in, self.folder_names)))


def find_leaver(settings: Settings, name: str) -> Leaver:
    """Find the learner by their account, or else by the ledger that a learner of that name has left."""
    account = read_account(settings, name)
    if account and account.is_administrator:
        raise SetupError(f"The account {name} is an administrator, and opens your own data. Nothing was erased.")
    username = account.username if account else username_for(name)
    accounts = {each: stored for each, stored in readable_accounts(settings).items() if stored.username == username}
    if accounts and not account:
        raise SetupError(f"There is no learner {shown(name)}. That is the user of {', '.join(accounts)}.")
    roots = _with_asides(settings.state_dir)
    folder_names = {folder.name for root in roots for folder in folders_of_users_named(root, username)}
    for stored in accounts.values():
        folder_names |= {stored.folder_name, *stored.earlier_folders}
    if not folder_names:
        raise SetupError(f"There is no learner {shown(name)}. `learner list` shows them.")
    return Leaver(username, accounts, frozenset(folder_names))


def revoke_clients(settings: Settings, leaver: Leaver) -> None:
    administration = Administration(settings)
    for client in administration.directory.clients().values():
        if client.credential.username == leaver.username:
            administration.revoke(client.name)


async def erase(api: Api, settings: Settings, leaver: Leaver) -> list[str]:
    """Erase the learner, and return a sentence for each place that may still hold their data. `api` is the owner's.

    The accounts and the ledgers go last, so after a failure the learner can be found and erased again.
    """
    learners = [each for each in learners_with_a_ledger(settings.state_dir) if each.user in leaver.folder_names]
    locks = SharedLocks(settings.state_dir)
    async with AsyncExitStack() as stack:
        # A job that is under way would write the learner's data again: DeepTutor honours a deleted user's token.
        for learner in learners:
            for job in _JOBS:
                await stack.enter_async_context(locks.hold(learner.lock_name(job)))
        await _refuse_while_indexing(api, leaver, learners)
        user_ids, remains = await _delete_user(api, leaver)
        remains += await asyncio.to_thread(_erase_deeptutors_files, settings, user_ids)
        remains += await asyncio.to_thread(_erase_our_files, settings, leaver)
    return remains


async def _refuse_while_indexing(api: Api, leaver: Leaver, learners: list[Learner]) -> None:
    """Raise if DeepTutor is indexing one of the learner's documents, since it would save the index afterwards."""
    for account in leaver.accounts.values():
        login = account.login(api.login.connection, "")
        for learner in learners:
            # A user who cannot sign in any more has started no indexing.
            with suppress(ToolError):
                as_learner = Api(login, learner.workspace)
                for base in await as_learner.get("/api/knowledge-bases"):
                    if (await health_of(as_learner, base)).is_surely_working:
                        raise SetupError(
                            "They are shut out, but nothing is erased yet: DeepTutor is indexing a document of theirs. "
                            "Run this again in a few minutes."
                        )


async def _delete_user(api: Api, leaver: Leaver) -> tuple[set[str], list[str]]:
    """Delete the learner's user in DeepTutor. Return every id that they have had, and a sentence if the user stays."""
    status = await api.get("/api/auth/status")
    if not (status["enabled"] and status["is_admin"]):
        return leaver.user_ids, [f"DeepTutor's user {leaver.username}, whom only its administrator can delete."]
    user = next((each for each in await api.get("/api/auth/users") if each["username"] == leaver.username), None)
    if user is None:
        return leaver.user_ids, []
    # An account from release 0.3 has no id until its first use.
    has_no_id = any(account.user_id is None for account in leaver.accounts.values())
    if user["role"] == "admin" or not (has_no_id or user["id"] in leaver.user_ids):
        return leaver.user_ids, [f"DeepTutor's present user {leaver.username}, who may be another person."]
    await api.delete("/api/auth/users/{}", leaver.username)
    return leaver.user_ids | {user["id"]}, []


def _erase_deeptutors_files(settings: Settings, user_ids: set[str]) -> list[str]:
    """Delete the users' files and empty the logs. Return a sentence for each place that is out of our reach."""
    user_ids = set(filter(_USER_ID.fullmatch, user_ids))
    home = home_of(settings)
    homes = [home, *settings.state_dir.glob(f"{ASIDES}/deeptutor/{home.name}")]
    data_folders = [each / "data" for each in homes]
    remains = []
    external_data = external_data_folder(settings)
    if external_data and external_data.is_dir():
        data_folders += _with_asides(external_data)
        remains.append(f"DeepTutor's logs in {external_data / 'user/logs'}.")
    elif not settings.embedded:
        folders = ", ".join(f"data/users/{user_id}" for user_id in sorted(user_ids))
        remains.append(f"Their files in the DeepTutor at {settings.base_url}. Delete {folders} there, and its logs.")
    for data in data_folders:
        for user_id in user_ids:
            for folder in workspace_folders(data / "users" / user_id):
                # Only the path's words are compared, because an aside still has the paths from before the restore.
                if f"/users/{user_id}/" not in f"{folder}/":
                    remains.append(f"Their workspace {folder}, which others may use too.")
            _delete(path for pattern in _FILES_OF_A_USER for path in data.glob(pattern.format(user_id)))
    for each in homes:
        _empty_logs(each)
    return remains


def _empty_logs(home: Path) -> None:
    """Empty the logs. They are not deleted, since DeepTutor has them open."""
    for pattern in _LOGS:
        for log in home.glob(pattern):
            if log.is_file():
                os.truncate(log, 0)


def _erase_our_files(settings: Settings, leaver: Leaver) -> list[str]:
    """Delete the learner's files in the state folder. Return a sentence for each shared ledger, which has to stay."""
    remains = []
    for root in _with_asides(settings.state_dir):
        for learner in learners_with_a_ledger(root):
            if learner.user in leaver.folder_names:
                _delete(waiting_folders_of(root, learner.scope))
        # An index's name does not say whose it is. The other learners' are built again at their next search.
        _delete(index_folder(root).glob("*"))
        _delete(folders_of_users_named(root, leaver.username))
        if (root / LEDGER_FILE).exists():
            remains.append(f"{root / LEDGER_FILE}, in which release 0.3 kept everyone's studies.")
    with changing_access(settings.state_dir):
        for name in leaver.accounts:
            delete_record(account_path(settings, name))
    return remains


def _with_asides(folder: Path) -> list[Path]:
    return [folder, *folder.glob(ASIDES)]


def _delete(paths: Iterable[Path]) -> None:
    """Delete files and folders. For a link to a folder on another disk, that folder is deleted too."""
    for path in list(paths):
        try:
            if path.is_dir():
                shutil.rmtree(path.resolve())
            path.unlink(missing_ok=True)
        except OSError as error:
            raise SetupError(f"Cannot delete {path}: {error.strerror}. Mend that, and run this again.") from error
