"""Short-lived links by which a file comes in or goes out."""

import json
import secrets
import time
from pathlib import Path
from typing import Any, Literal, NamedTuple

from deeptutor_mcp.files import digest_of
from deeptutor_mcp.state.database import Database

LINK_SECONDS = 30 * 60
# For each client. The oldest links are deleted first.
MAX_LINKS = 20

_MIGRATIONS = {
    "links": """
        CREATE TABLE links (
            digest TEXT PRIMARY KEY, purpose TEXT NOT NULL, client TEXT NOT NULL, scope TEXT NOT NULL,
            made_at REAL NOT NULL, details TEXT NOT NULL
        );
    """
}

Purpose = Literal["upload", "download"]


class TransferLink(NamedTuple):
    digest: str
    client: str
    scope: str
    details: dict[str, Any]


class Transfers(Database):
    name = "the store of links"
    migrations = _MIGRATIONS

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir / "transfers.sqlite3")

    def new_link(self, purpose: Purpose, client: str, scope: str, details: dict[str, Any]) -> str:
        """Store a link, and return its secret. Only the secret's hash is kept."""
        secret = secrets.token_hex(24)
        with self._transaction() as db:
            row = (digest_of(secret), purpose, client, scope, time.time(), json.dumps(details))
            db.execute("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?)", row)
            oldest = "SELECT rowid FROM links WHERE client = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
            db.execute(
                f"DELETE FROM links WHERE rowid IN ({oldest}) OR made_at < ?",
                (client, MAX_LINKS, time.time() - LINK_SECONDS),
            )
        return secret

    def link(self, purpose: Purpose, secret: str) -> TransferLink | None:
        """The link with that secret, unless it has expired."""
        # The age counts in both directions, since a clock can step back.
        query = "SELECT client, scope, details FROM links WHERE digest = ? AND purpose = ? AND abs(? - made_at) < ?"
        for client, scope, details in self._read(query, digest_of(secret), purpose, time.time(), LINK_SECONDS):
            return TransferLink(digest_of(secret), client, scope, json.loads(details))
        return None

    def end_links_of(self, client: str) -> None:
        if self._read("SELECT 1 FROM links WHERE client = ?", client):
            with self._transaction() as db:
                db.execute("DELETE FROM links WHERE client = ?", (client,))
