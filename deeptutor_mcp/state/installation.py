"""Tells this state folder from every other, so that a restore knows whether a backup was made here."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.state.records import Record, locked

INSTALLATION_FILE = "installation.json"
# What the state folder holds on who may come in, and on who did.
ACCESS_FOLDERS = ("clients", "accounts", "links", "retired", "usage", "secrets")
ACCESS_FILES = ("oauth.sqlite3*", "transfers.sqlite3*", "audit.*")


class Installation(Record):
    # Its own id, and those of the installations whose backups were restored into it.
    ids: tuple[str, ...] = ()
    # It was in use before release 0.3, or took over from one that was. Backups of that time have no id.
    predates_ids: bool = False

    @classmethod
    def of(cls, state_dir: Path) -> Self:
        if (path := state_dir / INSTALLATION_FILE).exists():
            return cls.read(path)
        in_use = (any(state_dir.glob(pattern)) for pattern in (*ACCESS_FOLDERS, *ACCESS_FILES))
        return cls(predates_ids=any(in_use))

    def has_made(self, backed_up: "Installation") -> bool:
        return bool(set(self.ids) & set(backed_up.ids)) if backed_up.ids else self.predates_ids

    def taking_over_from(self, other: "Installation") -> "Installation":
        ids = tuple(dict.fromkeys((*self.ids, *other.ids))) or (secrets.token_hex(8),)
        return Installation(ids=ids, predates_ids=self.predates_ids or other.predates_ids or not other.ids)


def identify(state_dir: Path) -> None:
    """Give the folder an id, before its first key, call or backup. Revoking and backing up must work on a full disk."""
    with suppress(SetupError, OSError):
        if state_dir.is_dir() and not (path := state_dir / INSTALLATION_FILE).exists():
            Installation.of(state_dir).model_copy(update={"ids": (secrets.token_hex(8),)}).write(path)


@contextmanager
def changing_access(state_dir: Path) -> Iterator[None]:
    with locked(state_dir):
        identify(state_dir)
        yield
