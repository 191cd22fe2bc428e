"""Reads notebooks, and remembers what is ours in each for as long as DeepTutor's list shows it unchanged."""

import json
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, Self

import ijson

from deeptutor_mcp.study.store.formats import METADATA_KEY, StudyRecord, aliases_in, marked_subject, parse_record
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.verbatim import as_written

MAX_SUMMARY_CHARS = 20_000
BATCH_BYTES = 256 * 1024
# An edit in DeepTutor in the same second as a write of ours can pass for part of that write, until this is over.
TRUST_SECONDS = 3600


@dataclass
class Notebook:
    """A row of DeepTutor's list."""

    id: str
    name: str
    description: str
    created_at: float
    updated_at: float
    record_count: int

    @classmethod
    def of(cls, row: dict[str, Any]) -> Self:
        description, count = row.get("description") or "", row.get("record_count", 0)
        return cls(row["id"], row["name"], description, row["created_at"], row["updated_at"], count)

    @property
    def marked_subject(self) -> str | None:
        return marked_subject(self.description)

    @property
    def aliases(self) -> tuple[str, ...]:
        return aliases_in(self.description)

    @property
    def version(self) -> tuple[float, int]:
        return self.updated_at, self.record_count


@dataclass(frozen=True)
class StoredRecord:
    notebook_id: str
    id: str
    # The learner may have edited these two.
    title: str
    summary: str
    data: StudyRecord

    @classmethod
    def of(cls, notebook_id: str, row: dict[str, Any], data: StudyRecord) -> Self:
        return cls(notebook_id, row["id"], row["title"], as_written(row.get("summary") or row["output"]), data)


@dataclass(frozen=True)
class Contents:
    """Our records in one version of a notebook, in the order in which they were stored."""

    version: tuple[float, int]
    records: list[StoredRecord]
    read_at: float = field(default_factory=time.monotonic)

    def is_current(self, notebook: Notebook) -> bool:
        return self.version == notebook.version and time.monotonic() - self.read_at < TRUST_SECONDS


async def list_notebooks(api: Api) -> list[Notebook]:
    """Every notebook, the most recently changed first."""
    rows = (await api.get("/api/notebooks"))["notebooks"]
    return sorted(map(Notebook.of, rows), key=lambda each: -each.updated_at)


async def read_contents(api: Api, notebook: Notebook) -> Contents:
    rows = await api.get_condensed("/api/notebooks/{}", notebook.id, condense=_our_records)
    records = [StoredRecord.of(notebook.id, row, data) for row in rows if (data := parse_record(row))]
    return Contents(notebook.version, records)


async def _our_records(chunks: AsyncIterator[bytes]) -> bytes:
    """Our records without their long text, as JSON. DeepTutor serves a notebook only whole, however large it is."""
    parsed, kept = ijson.sendable_list(), []
    parser = ijson.items_coro(parsed, "records.item")

    def take() -> None:
        for row in parsed:
            if isinstance(row, dict) and isinstance(metadata := row.get("metadata"), dict) and METADATA_KEY in metadata:
                output = "" if row.get("summary") else row.get("output", "")[:MAX_SUMMARY_CHARS]
                kept.append(
                    {name: row.get(name) for name in ("id", "title", "summary", "metadata")} | {"output": output}
                )
        parsed.clear()

    waiting, batch_bytes = bytearray(), BATCH_BYTES
    try:
        async for chunk in chunks:
            if len(waiting) >= batch_bytes:
                parser.send(bytes(waiting))
                waiting.clear()
                # The parser reads an unfinished text again with each batch, so batches grow while one goes on.
                batch_bytes = BATCH_BYTES if parsed else 2 * batch_bytes
                take()
            waiting += chunk
        if waiting:
            parser.send(bytes(waiting))
        parser.close()
    except ijson.JSONError:
        return b""
    take()
    return json.dumps(kept, default=float).encode()
