"""The tables of the grant store. This is stored user data: a change adds a migration. All of it runs on SQLite 3.34."""

import sqlite3

from deeptutor_mcp.auth.keys import new_secret


def _create(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE page_key (value TEXT NOT NULL)")
    db.execute("INSERT INTO page_key VALUES (?)", (new_secret(),))
    db.execute(
        "CREATE TABLE apps (id TEXT PRIMARY KEY, info TEXT NOT NULL, seen REAL NOT NULL, approved INTEGER NOT NULL)"
    )
    db.execute("""
        CREATE TABLE grants (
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
        )""")
    db.execute("""
        CREATE TABLE access_tokens (
            hash TEXT PRIMARY KEY,
            grant_id INTEGER NOT NULL REFERENCES grants ON DELETE CASCADE,
            scope TEXT NOT NULL,
            expires REAL NOT NULL
        )""")


def _keep_earlier_refresh_tokens(db: sqlite3.Connection) -> None:
    db.execute("""
        CREATE TABLE refresh_tokens (
            hash TEXT PRIMARY KEY,
            grant_id INTEGER NOT NULL REFERENCES grants ON DELETE CASCADE,
            parent_hash TEXT,
            issued REAL NOT NULL,
            replaced REAL,
            has_used_successor INTEGER NOT NULL DEFAULT 0,
            salt TEXT
        )""")
    db.execute("CREATE INDEX refresh_tokens_by_grant ON refresh_tokens (grant_id)")
    db.execute(
        "INSERT INTO refresh_tokens (hash, grant_id, parent_hash, issued) "
        "SELECT refresh_hash, id, spent_hash, renewed FROM grants WHERE refresh_hash IS NOT NULL"
    )
    db.execute(
        "INSERT INTO refresh_tokens (hash, grant_id, issued, replaced, salt) "
        "SELECT spent_hash, id, created, renewed, salt FROM grants WHERE spent_hash != code_hash"
    )
    # The columns stay, because this SQLite cannot drop one.
    db.execute("UPDATE grants SET refresh_hash = NULL, spent_hash = NULL, salt = NULL")
    db.execute("ALTER TABLE grants ADD COLUMN consent_id TEXT")
    # Until that time an unknown token is no sign of theft, because format 1 kept only a grant's last two tokens.
    db.execute("ALTER TABLE grants ADD COLUMN forgetful_until REAL NOT NULL DEFAULT 0")
    db.execute("UPDATE grants SET forgetful_until = renewed + 3600")


_MIGRATIONS = (_create, _keep_earlier_refresh_tokens)
FORMAT = len(_MIGRATIONS)


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        for migration in _MIGRATIONS[format_of(db) :]:
            migration(db)
        db.execute(f"PRAGMA user_version = {FORMAT}")
