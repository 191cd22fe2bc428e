"""Apps and grants in SQLite. This is stored user data: a change of schema raises FORMAT and migrates."""

import os
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path

from deeptutor_mcp.auth.keys import digest_of
from deeptutor_mcp.auth.oauth.tokens import WRITE, family_of, new_secret, scopes_for, token_pair
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import keep_owner, make_private_folder

FORMAT = 1

CODE_SECONDS = 300
ACCESS_SECONDS = 3600
REPEAT_SECONDS = 30
IDLE_GRANT_SECONDS = 180 * 86400
UNUSED_APP_SECONDS = 86400
MAX_IDLE_APPS = 500
MAX_GRANTS_PER_CLIENT = 20

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS page_key (value TEXT NOT NULL);
INSERT INTO page_key SELECT '{{page_key}}' WHERE NOT EXISTS (SELECT 1 FROM page_key);
CREATE TABLE IF NOT EXISTS apps (
    id TEXT PRIMARY KEY,
    info TEXT NOT NULL,
    seen REAL NOT NULL,
    approved INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS grants (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    app_id TEXT NOT NULL REFERENCES apps,
    client TEXT NOT NULL,
    key_reference TEXT NOT NULL,
    resource TEXT NOT NULL,
    scope TEXT NOT NULL,
    request TEXT NOT NULL,
    code_hash TEXT NOT NULL UNIQUE,
    created REAL NOT NULL,
    renewed REAL NOT NULL,
    family_hash TEXT UNIQUE,
    refresh_hash TEXT,
    spent_hash TEXT,
    salt TEXT
);
CREATE TABLE IF NOT EXISTS access_tokens (
    hash TEXT PRIMARY KEY,
    grant_id INTEGER NOT NULL REFERENCES grants ON DELETE CASCADE,
    scope TEXT NOT NULL,
    expires REAL NOT NULL
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(frozen=True)
class Grant:
    id: int
    app_id: str
    client: str
    key_reference: str
    resource: str
    scope: str
    # The authorization request, against which the SDK checks PKCE and the redirect URI.
    request: str
    code_hash: str
    created: float
    renewed: float
    # None until the code has been exchanged.
    family_hash: str | None
    refresh_hash: str | None
    spent_hash: str | None
    salt: str | None


@dataclass(frozen=True)
class Tokens:
    access: str
    refresh: str
    scope: str


def store_path(state_dir: Path) -> Path:
    return state_dir / "oauth.sqlite3"


class GrantStore:
    """One connection, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        make_private_folder(path.parent)
        try:
            if not path.exists():
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
                keep_owner(path, like=path.parent)
            self._db = sqlite3.connect(path, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"Cannot open {path}: {error}.") from error
        try:
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                self.close()
                raise SetupError(f"{path} has format {version}, from a later release. Upgrade deeptutor-mcp.")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;")
            if version < FORMAT:
                self._db.executescript(_SCHEMA.format(page_key=new_secret()))
        except sqlite3.Error as error:
            self.close()
            raise SetupError(f"Cannot use {path}: {error}. Without this file, each app signs in again.") from error

    def close(self) -> None:
        self._db.close()

    def page_key(self) -> str:
        """Signs the consent page's requests. It opens nothing."""
        return str(self._db.execute("SELECT value FROM page_key").fetchone()[0])

    def app(self, app_id: str) -> str | None:
        row = self._db.execute(
            "SELECT info FROM apps WHERE id = ? AND (approved OR seen > ?)", (app_id, time.time() - UNUSED_APP_SECONDS)
        ).fetchone()
        return row[0] if row else None

    def was_approved(self, app_id: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM apps WHERE id = ? AND approved", (app_id,)).fetchone())

    def add_app(self, app_id: str, info: str) -> None:
        with self._db:
            self._db.execute("INSERT INTO apps VALUES (?, ?, ?, 0)", (app_id, info, time.time()))
            self._prune()

    def approve(self, *, app_id: str, info: str, client: str, key_reference: str, terms: tuple[str, str, str]) -> str:
        """Returns the authorization code. `terms` are the resource, the scope and the request."""
        code, now = new_secret(), time.time()
        with self._db:
            # A flood of registrations may have pushed this one out while the learner was on the page.
            self._db.execute(
                "INSERT INTO apps VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET seen = excluded.seen, approved = 1",
                (app_id, info, now),
            )
            self._db.execute(
                "INSERT INTO grants (app_id, client, key_reference, resource, scope, request, code_hash, created, "
                "renewed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (app_id, client, key_reference, *terms, digest_of(code), now, now),
            )
            self._prune()
        return code

    def grants(self) -> list[Grant]:
        """The grants whose code has been exchanged."""
        return self._grants_where("family_hash IS NOT NULL ORDER BY id")

    def grant_of_code(self, code: str) -> Grant | None:
        return next(iter(self._grants_where("code_hash = ?", digest_of(code))), None)

    def grant_of_refresh(self, token: str) -> Grant | None:
        """The grant of a refresh token, whether current or spent."""
        return next(iter(self._grants_where("family_hash = ?", digest_of(family_of(token)))), None)

    def grant_of_access(self, token: str) -> tuple[Grant, str] | None:
        """The grant of an access token, and the token's own scope, which a refresh may have narrowed."""
        row = self._db.execute(
            "SELECT grants.*, access_tokens.scope FROM access_tokens JOIN grants ON grants.id = grant_id "
            "WHERE hash = ? AND expires > ?",
            (digest_of(token), time.time()),
        ).fetchone()
        return (Grant(*row[:-1]), row[-1]) if row else None

    def spend_code(self, code: str) -> Tokens | None:
        """A second use means that the code was stolen, and ends the grant."""
        grant = self.grant_of_code(code)
        if grant and grant.family_hash is None:
            return self._renew(grant, new_secret(), code, grant.scope)
        if grant:
            self.end(grant.id)
        return None

    def spend_refresh(self, token: str, asked: list[str]) -> Tokens | None:
        """A spent token gets its answer again for a short while; after that it counts as stolen and ends the grant."""
        grant = self.grant_of_refresh(token)
        if grant is None:
            return None
        if digest_of(token) == grant.refresh_hash:
            scope = " ".join(name for name in grant.scope.split() if name != WRITE or WRITE in scopes_for(asked))
            return self._renew(grant, family_of(token), token, scope)
        if digest_of(token) == grant.spent_hash and time.time() - grant.renewed < REPEAT_SECONDS:
            access, refresh = token_pair(family_of(token), token, str(grant.salt))
            issued = self.grant_of_access(access)
            return Tokens(access, refresh, issued[1]) if issued else None
        self.end(grant.id)
        return None

    def end(self, grant_id: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM grants WHERE id = ?", (grant_id,))

    def _grants_where(self, condition: str, *values: object) -> list[Grant]:
        query = f"SELECT * FROM grants WHERE renewed > ? AND {condition}"
        return [Grant(*row) for row in self._db.execute(query, (time.time() - IDLE_GRANT_SECONDS, *values))]

    def _renew(self, grant: Grant, family: str, spent: str, scope: str) -> Tokens:
        salt, now = new_secret(), time.time()
        access, refresh = token_pair(family, spent, salt)
        with self._db:
            self._db.execute(
                "UPDATE grants SET family_hash = ?, refresh_hash = ?, spent_hash = ?, salt = ?, renewed = ? "
                "WHERE id = ?",
                (digest_of(family), digest_of(refresh), digest_of(spent), salt, now, grant.id),
            )
            # The token before this one stays, for requests that are already on their way.
            self._db.execute(
                "DELETE FROM access_tokens WHERE hash IN "
                "(SELECT hash FROM access_tokens WHERE grant_id = ? ORDER BY expires DESC LIMIT -1 OFFSET 1)",
                (grant.id,),
            )
            self._db.execute(
                "INSERT INTO access_tokens VALUES (?, ?, ?, ?)",
                (digest_of(access), grant.id, scope, now + ACCESS_SECONDS),
            )
            self._prune()
        return Tokens(access, refresh, scope)

    def _prune(self) -> None:
        """Strangers can only add unapproved apps, and those compete with nothing but each other."""
        now = time.time()
        self._db.execute(
            "DELETE FROM grants WHERE renewed < ? - IIF(family_hash IS NULL, ?, ?) OR id IN (SELECT id FROM "
            "(SELECT id, row_number() OVER (PARTITION BY client, family_hash IS NULL ORDER BY renewed DESC) AS place "
            "FROM grants) WHERE place > ?)",
            (now, CODE_SECONDS, IDLE_GRANT_SECONDS, MAX_GRANTS_PER_CLIENT),
        )
        self._db.execute(
            "DELETE FROM apps WHERE (NOT approved AND seen < ?) OR id IN (SELECT id FROM "
            "(SELECT id, row_number() OVER (PARTITION BY approved ORDER BY seen DESC) AS place FROM apps "
            "WHERE id NOT IN (SELECT app_id FROM grants)) WHERE place > ?)",
            (now - UNUSED_APP_SECONDS, MAX_IDLE_APPS),
        )
