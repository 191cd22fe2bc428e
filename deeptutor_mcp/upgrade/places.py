"""Finds the learner whom an earlier release's data belongs to, and gives them their pictures and sounds."""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import DRAFT_PREFIX, keep_owner, make_private_folder
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.learners import LEDGER_FILE, OWNERS_USER, Learner, learner_of, user_folder_name
from deeptutor_mcp.study.ledger.anki import media_in_use
from deeptutor_mcp.study.ledger.database import Transaction
from deeptutor_mcp.upstream.accounts import readable_accounts

# The file name for a learner's second ledger, if release 0.3 kept two. The star stands for that ledger's `author` id.
SECOND_LEDGER_PATTERN = "set-aside-*.sqlite3"


def require_upgraded(state_dir: Path) -> None:
    """Raise while release 0.3's ledger waits to be split, so that no new ledger begins in its place."""
    if (state_dir / LEDGER_FILE).exists():
        raise SetupError(f"{state_dir / LEDGER_FILE} is from an earlier release, and has not been upgraded yet.")


def learner_with_scope(settings: Settings, scope: str, user_id: str | None = None) -> Learner:
    """Find the learner for an earlier release's `scope`: a JSON list of DeepTutor instance, user name and workspace."""
    instance, username, workspace = json.loads(scope)[:3]
    if username is None:
        return learner_of(settings.state_dir, instance, OWNERS_USER, None, workspace)
    for account in readable_accounts(settings).values():
        if account.username == username and user_id in (None, account.user_id):
            return learner_of(settings.state_dir, instance, account.folder_name, account.user_id, workspace)
    return learner_of(settings.state_dir, instance, user_folder_name(user_id, username), user_id, workspace)


def adopt_media(ledger: Transaction, learner: Learner, likeliest_folder: str = "") -> list[Path]:
    """Link or copy the media of the learner's cards from release 0.3's folders, and return the source files.

    A folder's name was a learner's row number, which is unreliable, so all folders are searched. That is safe because a
    file's name is the hash of its content. The source stays, since another learner's cards may use it too.
    """
    folders = sorted((learner.state_dir / "media").glob("[0-9]*"), key=lambda folder: folder.name != likeliest_folder)
    adopted = []
    for name in media_in_use(ledger) if folders else ():
        source = next((folder / name for folder in folders if (folder / name).exists()), None)
        if source:
            _link_or_copy(source, learner.media_folder / name)
            adopted.append(source)
    return adopted


def delete_adopted_media(state_dir: Path, adopted: Iterable[Path]) -> None:
    """Delete these files from release 0.3's folders. Any others may be of a learner whose ledger was lost."""
    for file in adopted:
        file.unlink(missing_ok=True)
    for folder in (*state_dir.glob("media/*"), state_dir / "media"):
        with suppress(OSError):
            folder.rmdir()


def _link_or_copy(source: Path, target: Path) -> None:
    if target.exists():
        return
    make_private_folder(target.parent)
    try:
        os.link(source, target)
    except OSError:
        # The owner has moved one of the folders to another disk, or the disk knows no links.
        draft = Path(shutil.copy(source, target.with_name(f"{DRAFT_PREFIX}{target.name}")))
        keep_owner(draft, like=target.parent)
        draft.rename(target)
