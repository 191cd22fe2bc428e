"""A full-text index of one account's workspace. It can be deleted at any time, and is built again.

A container is something that DeepTutor lists with a version, such as a notebook or a conversation, and `kind` says
which. Its text is stored as pieces. The pieces' words are spread over shards: small FTS5 tables named `words_<id>`.
"""

import re
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from deeptutor_mcp.files import digest_of, path_exists
from deeptutor_mcp.state.database import StorageError, connection_to, migrate
from deeptutor_mcp.text.folding import fold

# FTS5 keeps deleted words until their whole table is rewritten. Small shards keep that rewrite quick.
SHARD_CHARS = 400_000
# An index that has not changed for this long is deleted, since its account may be gone.
KEPT_DAYS = 60

_MIGRATIONS = {
    # Format 1 is not carried over: its tables are dropped, and the index is built again.
    "one_table_of_words": "",
    "shards": """
        DROP TABLE IF EXISTS containers;
        DROP TABLE IF EXISTS pieces;
        DROP TABLE IF EXISTS words;
        CREATE TABLE containers (kind TEXT NOT NULL, id TEXT NOT NULL, version TEXT NOT NULL, PRIMARY KEY (kind, id));
        CREATE TABLE pieces (
            number INTEGER PRIMARY KEY, kind TEXT NOT NULL, container TEXT NOT NULL, digest TEXT NOT NULL,
            shard INTEGER NOT NULL, about TEXT NOT NULL, title TEXT NOT NULL, text TEXT NOT NULL
        );
        CREATE INDEX pieces_by_container ON pieces (kind, container);
        CREATE TABLE shards (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, chars INTEGER NOT NULL);
    """,
}
_RUN = re.compile(r"[a-z0-9]+|[^\x00-\x7f\s\ud800-\udfff]+")


class Piece(NamedTuple):
    """An item, or a part of a long one."""

    # Whatever the search needs to show the piece. It is stored, and not searched.
    about: str
    title: str
    text: str


def index_folder(state_dir: Path) -> Path:
    return state_dir / "index"


class SearchIndex:
    """Each method uses a connection of its own, and may wait for the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, state_dir: Path, scope: str) -> Self:
        return cls(index_folder(state_dir) / f"{digest_of(scope)[:24]}.sqlite3")

    def versions(self, kind: str) -> dict[str, str]:
        return dict(self._read("SELECT id, version FROM containers WHERE kind = ?", kind))

    def save(
        self, kind: str, containers: Iterable[tuple[str, str, Sequence[Piece]]], gone: Collection[str] = ()
    ) -> None:
        """Store the containers, each given as its id, version and pieces, and remove those that are `gone`."""
        with self._transaction() as db:
            shards_to_rewrite = {shard for each in gone for shard in _replace(db, kind, each, ())}
            db.executemany("DELETE FROM containers WHERE kind = ? AND id = ?", [(kind, each) for each in gone])
            for container, version, pieces in containers:
                shards_to_rewrite |= _replace(db, kind, container, pieces)
                db.execute("REPLACE INTO containers VALUES (?, ?, ?)", (kind, container, version))
            for shard in shards_to_rewrite:
                db.execute(f"INSERT INTO words_{shard} (words_{shard}) VALUES ('optimize')")

    def erase(self, kind: str, titles: Mapping[str, str | None]) -> None:
        """Remove containers by id. Where a title is given, the container is removed only if it has that title."""
        query = "SELECT 1 FROM pieces WHERE kind = ? AND container = ? AND title = coalesce(?, title)"
        gone = [container for container, title in titles.items() if self._read(query, kind, container, title)]
        if gone:
            self.save(kind, (), gone)

    def outdate(self, kind: str, container: str) -> None:
        """Have the next search read the container again."""
        if self.path.exists():
            with self._transaction() as db:
                db.execute("UPDATE containers SET version = '' WHERE kind = ? AND id = ?", (kind, container))

    def find(
        self, kind: str, stems: Sequence[str], most: int, is_wanted: Callable[[str, str], bool]
    ) -> list[tuple[str, Piece]]:
        """The best pieces with any of the word stems, each with its container's id.

        `is_wanted` filters by a piece's container id and `about`. If no stem can be indexed, the first is sought as is.
        """
        stem_queries = [f"({' AND '.join(tokens)})" for tokens in map(_tokens_to_find, stems) if tokens]
        if stem_queries:
            rows = self._matching(kind, stem_queries)
        else:
            query = "SELECT number, container, about FROM pieces WHERE kind = ? AND instr(title || text, ?)"
            rows = self._read(query, kind, stems[0].encode(errors="replace").decode())
        numbers = [number for number, container, about in rows if is_wanted(container, about)][:most]
        query = (
            f"SELECT number, container, about, title, text FROM pieces WHERE number IN ({','.join(map(str, numbers))})"
        )
        found = {number: (container, Piece(*piece)) for number, container, *piece in self._read(query)}
        return [found[number] for number in numbers if number in found]

    def _matching(self, kind: str, stem_queries: list[str]) -> list[tuple[int, str, str]]:
        """The number, container and `about` of each piece that matches any of the queries.

        Pieces that match more queries come first. FTS5's rank only breaks ties, as it is not comparable across shards.
        """
        if not self.path.exists():
            return []
        with self._transaction("DEFERRED") as db:
            stems_matched: Counter[int] = Counter()
            ranked = []
            for (shard,) in db.execute("SELECT id FROM shards WHERE kind = ?", (kind,)).fetchall():
                matches = f"FROM words_{shard} WHERE words_{shard} MATCH ?"
                # CROSS JOIN makes SQLite start from the matches, and not from all the pieces.
                rows = db.execute(
                    f"SELECT rank, number, container, about FROM (SELECT rank, rowid AS found {matches}) "
                    "CROSS JOIN pieces ON number = found",
                    (" OR ".join(stem_queries),),
                ).fetchall()
                if rows and len(stem_queries) > 1:
                    for query in stem_queries:
                        stems_matched.update(number for (number,) in db.execute(f"SELECT rowid {matches}", (query,)))
                ranked += rows
        return [row[1:] for row in sorted(ranked, key=lambda row: (-stems_matched[row[1]], row[0]))]

    def has_any(self, kind: str, in_about: str) -> bool:
        return bool(self._read("SELECT 1 FROM pieces WHERE kind = ? AND instr(about, ?) LIMIT 1", kind, in_about))

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def discard_old_ones(self) -> None:
        with suppress(OSError):
            for file in self.path.parent.iterdir():
                if file != self.path and time.time() - file.stat().st_mtime > KEPT_DAYS * 86400:
                    file.unlink()

    def _read(self, query: str, *values: object) -> list[Any]:
        """The query's rows. Reading never creates the file."""
        if not path_exists(self.path):
            return []
        with self._transaction("DEFERRED") as db:
            return db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self, mode: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
        with connection_to(self.path, "the search index") as db:
            # With a rollback journal and not WAL, no second file keeps a copy of what was erased.
            db.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = OFF;")
            migrate(db, _MIGRATIONS, self.path)
            with db:
                db.execute(f"BEGIN {mode}")
                yield db


def erase_everywhere(state_dir: Path, kind: str, titles: Mapping[str, str | None]) -> None:
    """Erase containers from every index, since a workspace can go by two names and so have two indexes."""
    for index in map(SearchIndex, index_folder(state_dir).glob("*.sqlite3")):
        try:
            index.erase(kind, titles)
        except StorageError:
            index.discard()


def _replace(db: sqlite3.Connection, kind: str, container: str, pieces: Sequence[Piece]) -> set[int]:
    """Store a container's pieces, without rewriting unchanged ones. Return the shards that lost a piece."""
    clean = (Piece(*(part.encode(errors="replace").decode() for part in each)) for each in pieces)
    wanted = {digest_of(repr(each))[:32]: each for each in clean}
    query = "SELECT digest, number, shard, length(text) FROM pieces WHERE kind = ? AND container = ?"
    stored = {digest: rest for digest, *rest in db.execute(query, (kind, container))}
    outdated = [each for digest, each in stored.items() if digest not in wanted]
    for number, shard, chars in outdated:
        db.execute("DELETE FROM pieces WHERE number = ?", (number,))
        db.execute(f"DELETE FROM words_{shard} WHERE rowid = ?", (number,))
        db.execute("UPDATE shards SET chars = chars - ? WHERE id = ?", (chars, shard))
    for digest, piece in wanted.items():
        if digest not in stored:
            shard = _shard_with_room(db, kind, len(piece.text))
            row = db.execute(
                "INSERT INTO pieces VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (kind, container, digest, shard, *piece)
            )
            db.execute(f"INSERT INTO words_{shard} (rowid, tokens) VALUES (?, ?)", (row.lastrowid, _tokens_in(piece)))
    return {shard for _, shard, _ in outdated}


def _shard_with_room(db: sqlite3.Connection, kind: str, chars: int) -> int:
    """A shard with room for `chars` characters, which are then counted as used."""
    found = db.execute("SELECT id FROM shards WHERE kind = ? AND chars < ?", (kind, SHARD_CHARS)).fetchone()
    if found:
        shard = found[0]
    else:
        shard = db.execute("INSERT INTO shards VALUES (NULL, ?, 0)", (kind,)).lastrowid
        db.execute(f"CREATE VIRTUAL TABLE words_{shard} USING fts5(tokens, tokenize = 'ascii')")
    db.execute("UPDATE shards SET chars = chars + ? WHERE id = ?", (chars, shard))
    return int(shard or 0)


def _tokens_in(piece: Piece) -> str:
    """The text to index: ASCII words whole, and other scripts as overlapping pairs of characters.

    The pairs let a search find a word in a script that has no spaces, such as Chinese.
    """
    tokens = []
    for run in _RUN.findall(fold(f"{piece.title} {piece.text}")):
        if run.isascii():
            tokens.append(run)
        else:
            tokens += [run[at : at + 2] for at in range(len(run))]
    return " ".join(tokens)


def _tokens_to_find(stem: str) -> list[str]:
    """The FTS5 terms that must all match: a prefix for an ASCII word or one character, else pairs of characters."""
    tokens = []
    for run in _RUN.findall(stem):
        if run.isascii() or len(run) == 1:
            tokens.append(f'"{run}"*')
        else:
            tokens += [f'"{run[at : at + 2]}"' for at in range(len(run) - 1)]
    return tokens
