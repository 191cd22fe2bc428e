"""Short-lived links by which a file comes in or goes out, and what became of each file that came in.

This is stored user data: a change of schema raises FORMAT and migrates.
"""

import hashlib
import json
import secrets
import time
from pathlib import Path
from typing import Any, Literal, NamedTuple

from deeptutor_mcp.state.database import Database

FORMAT = 1
LINK_SECONDS = 30 * 60
# For each client, and for each account and workspace. The oldest go first.
MAX_LINKS, MAX_RECEIPTS = 20, 50

_TABLES = """
CREATE TABLE IF NOT EXISTS links (
    digest TEXT PRIMARY KEY, purpose TEXT NOT NULL, client TEXT NOT NULL, scope TEXT NOT NULL, made_at REAL NOT NULL,
    details TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS receipts (id TEXT PRIMARY KEY, scope TEXT NOT NULL, link TEXT, body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS batches (
    receipt TEXT NOT NULL, number INTEGER NOT NULL, added INTEGER NOT NULL, already_there INTEGER NOT NULL,
    PRIMARY KEY (receipt, number)
);
CREATE TABLE IF NOT EXISTS shared (receipt TEXT NOT NULL, card TEXT NOT NULL, PRIMARY KEY (receipt, card));
"""

Purpose = Literal["upload", "download"]


class Link(NamedTuple):
    digest: str
    client: str
    scope: str
    details: dict[str, Any]


class Transfers(Database):
    name, format, tables = "the links and imports in", FORMAT, _TABLES

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir / "transfers.sqlite3")

    def new_link(self, purpose: Purpose, client: str, scope: str, details: dict[str, Any]) -> str:
        """The secret, of which only a hash is kept."""
        secret = secrets.token_hex(24)
        with self._transaction() as db:
            row = (_digest_of(secret), purpose, client, scope, time.time(), json.dumps(details))
            db.execute("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?)", row)
            oldest = "SELECT rowid FROM links WHERE client = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
            db.execute(
                f"DELETE FROM links WHERE rowid IN ({oldest}) OR made_at < ?",
                (client, MAX_LINKS, time.time() - LINK_SECONDS),
            )
        return secret

    def link(self, purpose: Purpose, secret: str) -> Link | None:
        # Either way, since a clock can step back.
        query = (
            "SELECT digest, client, scope, details FROM links WHERE digest = ? AND purpose = ? AND abs(? - made_at) < ?"
        )
        for *row, details in self._read(query, _digest_of(secret), purpose, time.time(), LINK_SECONDS):
            return Link(row[0], row[1], row[2], json.loads(details))
        return None

    def end_links_of(self, client: str) -> None:
        if self._read("SELECT 1 FROM links WHERE client = ?", client):
            with self._transaction() as db:
                db.execute("DELETE FROM links WHERE client = ?", (client,))

    def save_receipt(self, scope: str, link: str | None, receipt: dict[str, Any]) -> None:
        with self._transaction() as db:
            db.execute("REPLACE INTO receipts VALUES (?, ?, ?, ?)", (receipt["id"], scope, link, json.dumps(receipt)))
            oldest = "SELECT id FROM receipts WHERE scope = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
            for table in ("batches", "shared"):
                db.execute(f"DELETE FROM {table} WHERE receipt IN ({oldest})", (scope, MAX_RECEIPTS))
            db.execute(f"DELETE FROM receipts WHERE id IN ({oldest})", (scope, MAX_RECEIPTS))

    def note_batch(self, receipt_id: str, number: int, added: int, already_there: int, shared: list[str]) -> None:
        """`shared` are the keys of its cards that another import had brought."""
        with self._transaction() as db:
            db.execute("REPLACE INTO batches VALUES (?, ?, ?, ?)", (receipt_id, number, added, already_there))
            db.executemany("REPLACE INTO shared VALUES (?, ?)", [(receipt_id, key) for key in shared])

    def shared_cards(self, scope: str) -> dict[str, str]:
        return dict(self._read("SELECT card, receipt FROM shared JOIN receipts ON id = receipt WHERE scope = ?", scope))

    def receipt_ids(self, scope: str) -> set[str]:
        return {each for (each,) in self._read("SELECT id FROM receipts WHERE scope = ?", scope)}

    def receipts(
        self, scope: str, *, link: str | None = None, only: str | None = None, most: int = MAX_RECEIPTS
    ) -> list[dict[str, Any]]:
        """The latest first. A deck's has how many cards were `added` and `already_there` so far."""
        query = (
            "SELECT body, total(added), total(already_there) FROM receipts LEFT JOIN batches ON receipt = id "
            "WHERE scope = ? AND (? IS NULL OR link = ?) AND id = coalesce(?, id) "
            "GROUP BY id ORDER BY receipts.rowid DESC LIMIT ?"
        )
        rows = self._read(query, scope, link, link, only, most)
        return [json.loads(body) | {"added": int(added), "already_there": int(there)} for body, added, there in rows]

    def remove_receipt(self, scope: str, receipt_id: str) -> None:
        with self._transaction() as db:
            if db.execute("DELETE FROM receipts WHERE scope = ? AND id = ?", (scope, receipt_id)).rowcount:
                for table in ("batches", "shared"):
                    db.execute(f"DELETE FROM {table} WHERE receipt = ?", (receipt_id,))


def _digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
