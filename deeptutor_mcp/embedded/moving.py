"""Corrects the absolute paths in a stopped DeepTutor's data after it has moved. DeepTutor has no command for that."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import write_private

_REGISTRY = "user/.runtime/workspaces.sqlite3"
# A knowledge base's index has paths too. They are left alone, because retrieval uses only the part inside the base.
_FILES_WITH_PATHS = ("kb_config.json", "content_workspace.json")


def workspace_folders(data: Path) -> list[Path]:
    """Return the workspaces' folders that are registered in DeepTutor's data folder, or in one user's part of it."""
    return [Path(row["path"]) for registry in _registries(data) for row in _workspaces_in(registry)]


def follow_move(data: Path) -> None:
    """Correct the paths if `data` has moved. The stored path of the system workspace shows where `data` was."""
    for row in _workspaces_in(data / _REGISTRY):
        old, separator, _ = row["path"].rpartition("/user/workspaces/")
        if row.get("kind") == "system" and separator and (data / "user/workspaces" / row["workspace_id"]).is_dir():
            move_paths(data, Path(old), data.resolve())


def move_paths(data: Path, old: Path, new: Path) -> None:
    """In the files under `data`, turn each path within `old` into the same path within `new`."""
    if old == new:
        return
    for name in _FILES_WITH_PATHS:
        for path in data.rglob(name):
            # A file that DeepTutor cannot read holds no path that it would use.
            with suppress(ValueError):
                write_private(path, _moved(path.read_text(encoding="utf-8"), old, new))
    # The administrator's registry comes last, so that `follow_move` repeats a correction that was cut off.
    for registry in _registries(data):
        try:
            with closing(sqlite3.connect(registry)) as db, db:
                db.create_function("moved", 1, lambda text: _moved(text, old, new))
                db.execute("UPDATE workspaces SET payload = moved(payload)")
                db.execute("UPDATE metadata SET value = moved(value)")
        except sqlite3.Error as error:
            raise SetupError(f"Cannot correct the paths in {registry}: {error}.") from error


def _registries(data: Path) -> list[Path]:
    return [*data.glob(f"users/*/{_REGISTRY}"), *data.glob(_REGISTRY)]


def _workspaces_in(registry: Path) -> list[dict[str, Any]]:
    with (
        suppress(sqlite3.Error, ValueError),
        closing(sqlite3.connect(f"{registry.absolute().as_uri()}?mode=ro", uri=True)) as db,
    ):
        return [json.loads(payload) for (payload,) in db.execute("SELECT payload FROM workspaces")]
    return []


def _moved(json_text: str, old: Path, new: Path) -> str:
    def move(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: move(child) for name, child in value.items()}
        if isinstance(value, list):
            return [move(child) for child in value]
        if isinstance(value, str) and f"{value}/".startswith(f"{old}/"):
            return f"{new}{value.removeprefix(str(old))}"
        return value

    return json.dumps(move(json.loads(json_text)))
