"""Apps, grants and their tokens, in SQLite.

A grant is one approval of an app with a client's key. The app exchanges the grant's authorization code for an access
token and a refresh token. Each refresh replaces the refresh token with a successor. All refresh tokens of a grant share
a prefix, their family. A consent is one browser's answer to one request on the consent page.
"""

import hmac
import secrets
import sqlite3
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from pathlib import Path

from deeptutor_mcp.auth.credential import PREFIX
from deeptutor_mcp.errors import SetupError
from deeptutor_mcp.files import digest_of
from deeptutor_mcp.state.audit import SignInEvents
from deeptutor_mcp.state.database import connect, migrate, version_of

ACCESS_PREFIX = f"{PREFIX}access_"
REFRESH_PREFIX = f"{PREFIX}refresh_"
# OAuth's scopes.
READ = "read"
WRITE = "write"
OFFLINE = "offline_access"
SCOPES = (READ, WRITE, OFFLINE)

CODE_SECONDS = 300
ACCESS_SECONDS = 3600
# Refreshes with the same token within this time get the same new tokens.
REPEAT_SECONDS = 30
# A replaced refresh token works for this long, because an app's parallel sessions may still send it.
LATE_SECONDS = 3600
IDLE_GRANT_SECONDS = 180 * 86400
UNUSED_APP_SECONDS = 86400
MAX_IDLE_APPS = 500
MAX_GRANTS_PER_CLIENT = 20
MAX_TOKENS_PER_GRANT = 2000

# This is stored user data: a change adds a migration. All of it runs on SQLite 3.34.
_MIGRATIONS = {
    "apps_and_grants": """
        CREATE TABLE page_key (value TEXT NOT NULL);
        INSERT INTO page_key VALUES (new_secret());
        CREATE TABLE apps (id TEXT PRIMARY KEY, info TEXT NOT NULL, seen REAL NOT NULL, approved INTEGER NOT NULL);
        CREATE TABLE grants (
            id INTEGER PRIMARY KEY AUTOINCREMENT, app_id TEXT NOT NULL REFERENCES apps, client TEXT NOT NULL,
            key_reference TEXT NOT NULL, resource TEXT NOT NULL, scope TEXT NOT NULL, request TEXT NOT NULL,
            code_hash TEXT NOT NULL UNIQUE, created REAL NOT NULL, renewed REAL NOT NULL,
            family_hash TEXT UNIQUE, refresh_hash TEXT, spent_hash TEXT, salt TEXT
        );
        CREATE TABLE access_tokens (
            hash TEXT PRIMARY KEY, grant_id INTEGER NOT NULL REFERENCES grants ON DELETE CASCADE,
            scope TEXT NOT NULL, expires REAL NOT NULL
        );
    """,
    "earlier_refresh_tokens": """
        CREATE TABLE refresh_tokens (
            hash TEXT PRIMARY KEY, grant_id INTEGER NOT NULL REFERENCES grants ON DELETE CASCADE, parent_hash TEXT,
            issued REAL NOT NULL, replaced REAL, has_used_successor INTEGER NOT NULL DEFAULT 0, salt TEXT
        );
        CREATE INDEX refresh_tokens_by_grant ON refresh_tokens (grant_id);
        INSERT INTO refresh_tokens (hash, grant_id, parent_hash, issued)
            SELECT refresh_hash, id, spent_hash, renewed FROM grants WHERE refresh_hash IS NOT NULL;
        INSERT INTO refresh_tokens (hash, grant_id, issued, replaced, salt)
            SELECT spent_hash, id, created, renewed, salt FROM grants WHERE spent_hash != code_hash;
        -- The columns stay, because this SQLite cannot drop one.
        UPDATE grants SET refresh_hash = NULL, spent_hash = NULL, salt = NULL;
        ALTER TABLE grants ADD COLUMN consent_id TEXT;
        -- Until that time an unknown token is no sign of theft, because format 1 kept only a grant's last two tokens.
        ALTER TABLE grants ADD COLUMN forgetful_until REAL NOT NULL DEFAULT 0;
        UPDATE grants SET forgetful_until = renewed + 3600;
    """,
}

# A refresh token is stale once a successor has been used and its hour of grace has passed.
_IS_STALE = "(has_used_successor AND replaced < :too_late)"
# Selects a grant's stale tokens beyond the newest :most. With NOT in the braces, it does so for the working tokens.
_SURPLUS = (
    f"SELECT hash FROM refresh_tokens WHERE grant_id = :grant AND {{}} {_IS_STALE} "
    "ORDER BY coalesce(replaced, issued) DESC LIMIT -1 OFFSET :most"
)
# The statements that issue a grant's next pair of tokens, in order.
_RENEWAL = (
    "DELETE FROM grants WHERE id != :grant AND consent_id = (SELECT consent_id FROM grants WHERE id = :grant)",
    "UPDATE grants SET family_hash = :family, renewed = :now WHERE id = :grant",
    # A replaced token's hour of grace starts anew only while none of its successors was used.
    "UPDATE refresh_tokens SET salt = :salt, replaced = IIF(has_used_successor, replaced, :now) WHERE hash = :spent",
    "UPDATE refresh_tokens SET has_used_successor = 1 "
    "WHERE hash = (SELECT parent_hash FROM refresh_tokens WHERE hash = :spent)",
    "INSERT INTO refresh_tokens (hash, grant_id, parent_hash, issued) VALUES (:refresh, :grant, :spent, :now)",
    "INSERT INTO access_tokens VALUES (:access, :grant, :scope, :expires)",
    # If working tokens are about to be deleted, an unknown token is no longer a sign of theft.
    f"UPDATE grants SET forgetful_until = :idle_after WHERE id = :grant AND EXISTS ({_SURPLUS.format('NOT')})",
    f"DELETE FROM refresh_tokens WHERE hash IN ({_SURPLUS.format('NOT')})",
    f"DELETE FROM refresh_tokens WHERE hash IN ({_SURPLUS.format('')})",
    "DELETE FROM access_tokens WHERE expires < :now OR hash IN (SELECT hash FROM access_tokens "
    "WHERE grant_id = :grant ORDER BY expires DESC LIMIT -1 OFFSET :most)",
)


class Ending(StrEnum):
    """Why a grant ended."""

    CODE_REUSED = "its authorization code was used twice"
    REPLAYED = "a refresh token came again over an hour after its replacement, as a stolen one would"
    REVOKED = "the app disconnected"
    CANCELLED = "Cancel was pressed on the consent page"
    UNCLAIMED = "the app never collected its tokens"
    IDLE = "it was not used for 180 days"
    DISPLACED = "the client has too many connections, and this was the idlest"
    KEY_GONE = "the key that approved it was rotated or revoked"
    KEY_IN_GRACE = "the key that approved it was rotated, with effect from the end of its grace"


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
    family_hash: str | None

    @property
    def is_exchanged(self) -> bool:
        """Whether the app has exchanged the authorization code for tokens."""
        return self.family_hash is not None


_GRANT_COLUMNS = ", ".join(f"grants.{field.name}" for field in fields(Grant))


@dataclass(frozen=True)
class Tokens:
    access: str
    refresh: str
    scope: str


def scopes_for(requested: Iterable[str]) -> list[str]:
    """The scopes to grant. Unknown ones are ignored, and `write` is left out only if `read` is asked without it."""
    asked = set(requested)
    scopes = [READ]
    if WRITE in asked or READ not in asked:
        scopes.append(WRITE)
    if OFFLINE in asked:
        scopes.append(OFFLINE)
    return scopes


def store_path(state_dir: Path) -> Path:
    return state_dir / "oauth.sqlite3"


class GrantStore:
    """One connection, for one thread at a time.

    A command that only lists grants passes `upgrade=False`: the service that is running may be the earlier release.
    """

    def __init__(self, path: Path, *, upgrade: bool = True) -> None:
        self._events = SignInEvents(path.parent)
        try:
            with ExitStack() as on_failure:
                self._db = on_failure.enter_context(closing(connect(path)))
                version = version_of(self._db, len(_MIGRATIONS), path)
                # An app waits only 10 s for its tokens, and must be told in time to try again.
                self._db.executescript(
                    "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;"
                )
                if upgrade or not version:
                    self._db.create_function("new_secret", 0, _new_secret)
                    migrate(self._db, _MIGRATIONS, path)
                on_failure.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"Cannot use {path}: {error}. Without this file, each app signs in again.") from error
        # This makes each `with self._db` block one transaction.
        self._db.isolation_level = "DEFERRED"

    def close(self) -> None:
        self._db.close()

    def page_key(self) -> str:
        """The secret that signs the consent page's requests. It gives no access by itself."""
        return str(self._db.execute("SELECT value FROM page_key").fetchone()[0])

    def app(self, app_id: str) -> str | None:
        """The app's registration as JSON. A registration expires after a day unless the app is approved."""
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

    def approve(
        self,
        *,
        app_id: str,
        info: str,
        client: str,
        key_reference: str,
        resource: str,
        scope: str,
        request: str,
        consent_id: str,
    ) -> str | None:
        """Store a grant, and return its authorization code. None if the app has this consent's tokens for this key.

        One consent can have several grants. The first whose code is exchanged deletes the others. Approving again with
        another key or scope deletes the earlier grants at once.
        """
        if any(
            each.is_exchanged and each.key_reference == key_reference for each in self.grants_of_consent(consent_id)
        ):
            return None
        code = _new_secret()
        now = time.time()
        with self._db:
            # The app is inserted if need be: `_prune` may have deleted it while the learner was on the consent page.
            self._db.execute(
                "INSERT INTO apps VALUES (?, ?, ?, 1) "
                "ON CONFLICT (id) DO UPDATE SET info = excluded.info, seen = excluded.seen, approved = 1",
                (app_id, info, now),
            )
            self._db.execute(
                "DELETE FROM grants WHERE consent_id = ? AND (key_reference != ? OR scope != ?)",
                (consent_id, key_reference, scope),
            )
            self._db.execute(
                "INSERT INTO grants (app_id, client, key_reference, resource, scope, request, code_hash, created, "
                "renewed, consent_id) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (app_id, client, key_reference, resource, scope, request, digest_of(code), now, now, consent_id),
            )
        self._prune()
        return code

    def grants(self) -> list[Grant]:
        """The grants whose code has been exchanged."""
        return self._grants_where("family_hash IS NOT NULL ORDER BY id")

    def grants_of_consent(self, consent_id: str) -> list[Grant]:
        return self._grants_where("consent_id = ?", consent_id)

    def cancel(self, consent_id: str) -> None:
        self._end_where(Ending.CANCELLED, "consent_id = ?", consent_id)

    def grant_of_code(self, code: str) -> Grant | None:
        return next(iter(self._grants_where("code_hash = ?", digest_of(code))), None)

    def grant_of_refresh(self, token: str) -> Grant | None:
        """The grant of a refresh token, whether current or spent."""
        return next(iter(self._grants_where("family_hash = ?", digest_of(_family_of(token)))), None)

    def grant_of_access(self, token: str) -> Grant | None:
        """The grant of an access token. Its `scope` is the token's own scope, which a refresh may have narrowed."""
        row = self._db.execute(
            f"SELECT {_GRANT_COLUMNS}, access_tokens.scope FROM access_tokens JOIN grants ON grants.id = grant_id "
            "WHERE hash = ? AND expires > ?",
            (digest_of(token), time.time()),
        ).fetchone()
        return replace(Grant(*row[:-1]), scope=row[-1]) if row else None

    def spend_code(self, code: str) -> Tokens | None:
        """Exchange a code for tokens. A second use means that the code was stolen, and ends the grant."""
        grant = self.grant_of_code(code)
        if grant and not grant.is_exchanged:
            return self._renew(grant, _new_secret(), code, grant.scope)
        if grant:
            self.end(grant.id, Ending.CODE_REUSED)
        return None

    def spend_refresh(self, token: str, asked: list[str]) -> Tokens | None:
        """Exchange a refresh token for new tokens. A stale or unknown token of a grant ends that grant.

        A token works until a successor has been used, and for at least an hour after its replacement. A session that
        sends it late gets tokens of its own, so that two sessions cannot make each other's tokens stale.
        """
        grant = self.grant_of_refresh(token)
        if grant is None:
            return None
        now = time.time()
        values = {"hash": digest_of(token), "too_late": now - LATE_SECONDS}
        known = self._db.execute(f"SELECT salt, {_IS_STALE} FROM refresh_tokens WHERE hash = :hash", values).fetchone()
        if known is None:
            may_be_forgotten = self._grants_where("id = ? AND forgetful_until > ?", grant.id, now)
            if not may_be_forgotten:
                self.end(grant.id, Ending.REPLAYED)
            return None
        salt, is_stale = known
        if is_stale:
            self.end(grant.id, Ending.REPLAYED)
            return None
        scope = " ".join(name for name in grant.scope.split() if name != WRITE or WRITE in scopes_for(asked))
        return self._just_issued_for(token, salt, scope) or self._renew(grant, _family_of(token), token, scope)

    def end(self, grant_id: int, ending: Ending) -> None:
        self._end_where(ending, "id = ?", grant_id)

    def log_ending(self, grant: Grant, ending: Ending) -> None:
        self._events.record(
            grant.client, "GRANT_ENDED", f"An OAuth connection ended: {ending}.", grant_id=str(grant.id)
        )

    def _end_where(self, ending: Ending, condition: str, *values: object) -> None:
        for row in self._db.execute(f"SELECT {_GRANT_COLUMNS} FROM grants WHERE {condition}", values).fetchall():
            grant = Grant(*row)
            with self._db:
                self._db.execute("DELETE FROM grants WHERE id = ?", (grant.id,))
            self.log_ending(grant, ending)

    def _grants_where(self, condition: str, *values: object) -> list[Grant]:
        query = f"SELECT {_GRANT_COLUMNS} FROM grants WHERE renewed > ? AND {condition}"
        return [Grant(*row) for row in self._db.execute(query, (time.time() - IDLE_GRANT_SECONDS, *values))]

    def _just_issued_for(self, token: str, salt: str | None, scope: str) -> Tokens | None:
        """The tokens that this same refresh token got a moment ago, if they are still unused."""
        if salt is None:
            return None
        access, refresh = _token_pair(_family_of(token), token, salt)
        is_fresh = self._db.execute(
            "SELECT 1 FROM refresh_tokens, access_tokens WHERE refresh_tokens.hash = ? AND replaced IS NULL "
            "AND issued > ? AND access_tokens.hash = ? AND scope = ?",
            (digest_of(refresh), time.time() - REPEAT_SECONDS, digest_of(access), scope),
        ).fetchone()
        return Tokens(access, refresh, scope) if is_fresh else None

    def _renew(self, grant: Grant, family: str, spent: str, scope: str) -> Tokens:
        """Issue new tokens in place of the code or refresh token `spent`."""
        salt = _new_secret()
        now = time.time()
        access, refresh = _token_pair(family, spent, salt)
        values = {
            "grant": grant.id,
            "now": now,
            "salt": salt,
            "scope": scope,
            "most": MAX_TOKENS_PER_GRANT,
            "family": digest_of(family),
            "spent": digest_of(spent),
            "access": digest_of(access),
            "refresh": digest_of(refresh),
            "expires": now + ACCESS_SECONDS,
            "too_late": now - LATE_SECONDS,
            "idle_after": now + IDLE_GRANT_SECONDS,
        }
        with self._db:
            for statement in _RENEWAL:
                self._db.execute(statement, values)
        self._prune()
        return Tokens(access, refresh, scope)

    def _prune(self) -> None:
        """Delete old and surplus grants and apps. Unapproved apps have their own cap, and displace no approved app."""
        now = time.time()
        # The caller's change is committed already, so a full disk here must not turn its reply into an error.
        with suppress(sqlite3.OperationalError):
            self._end_where(Ending.UNCLAIMED, "family_hash IS NULL AND renewed < ?", now - CODE_SECONDS)
            self._end_where(Ending.IDLE, "renewed < ?", now - IDLE_GRANT_SECONDS)
            self._end_where(
                Ending.DISPLACED,
                "id IN (SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY client, family_hash IS NULL "
                "ORDER BY renewed DESC) AS place FROM grants) WHERE place > ?)",
                MAX_GRANTS_PER_CLIENT,
            )
            with self._db:
                self._db.execute(
                    "DELETE FROM apps WHERE (NOT approved AND seen < ?) OR id IN (SELECT id FROM "
                    "(SELECT id, row_number() OVER (PARTITION BY approved ORDER BY seen DESC) AS place FROM apps "
                    "WHERE id NOT IN (SELECT app_id FROM grants)) WHERE place > ?)",
                    (now - UNUSED_APP_SECONDS, MAX_IDLE_APPS),
                )


def _new_secret() -> str:
    return secrets.token_hex(32)


def _family_of(refresh_token: str) -> str:
    """The part that all refresh tokens of one grant share. It leads to the grant even from a token no longer stored."""
    return refresh_token.removeprefix(REFRESH_PREFIX).partition("_")[0]


def _token_pair(family: str, spent: str, salt: str) -> tuple[str, str]:
    """Derive a new access token and refresh token from `spent`, the code or refresh token that is being exchanged.

    Deriving them lets a repeated request get the same pair, although only their hashes are stored.
    """
    access = hmac.digest(spent.encode(), f"{salt}a".encode(), "sha256").hex()
    refresh = hmac.digest(spent.encode(), f"{salt}r".encode(), "sha256").hex()
    return f"{ACCESS_PREFIX}{access}", f"{REFRESH_PREFIX}{family}_{refresh}"
