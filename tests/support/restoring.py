"""Backs up and restores one workspace of the running DeepTutor: its entries, chats and notebooks."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.deeptutor import ENTRIES


def data_folder_of(api):
    listed = api.get("/api/settings/workspace/registrations")["workspaces"]
    return Path(next(each["path"] for each in listed if each["workspace_id"] == api.workspace))


def database_of(api):
    """The file with the workspace's entries, categories and chats. DeepTutor makes it at the first request."""
    api.get(ENTRIES, limit=1)
    (database,) = data_folder_of(api).rglob("chat_history.db")
    return database


def back_up_deeptutor(api, tmp_path):
    """Copy the data of `api`'s workspace, and return a function that puts it back. That can be called many times."""
    backup = Path(tempfile.mkdtemp(dir=tmp_path))
    database = database_of(api)
    api.get("/api/notebooks")
    (notebooks,) = (each for each in data_folder_of(api).rglob("notebook") if each.is_dir())
    shutil.copytree(notebooks, backup / "notebooks")
    copy_database(database, backup / "database")

    def restore():
        shutil.rmtree(notebooks)
        shutil.copytree(backup / "notebooks", notebooks)
        copy_database(backup / "database", database)

    return restore


def copy_database(source, target):
    """Copy through SQLite, which is safe while other programs have either file open."""
    with closing(sqlite3.connect(source, timeout=30)) as one, closing(sqlite3.connect(target, timeout=30)) as other:
        one.backup(other)
