"""How a subject and its records are stored as a notebook in DeepTutor. Later releases must still read this format.

Our marks are tags in square brackets in a notebook's description. They hold the subject's id, its aliases and whether
it is archived.
"""

import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

import ijson
from pydantic import TypeAdapter, ValidationError

from deeptutor_mcp.publish.entry_format import Row
from deeptutor_mcp.study.days import LATEST_TIME
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.records import Record, RecordData
from deeptutor_mcp.upstream.api import Api
from deeptutor_mcp.upstream.verbatim import as_summary, as_written

METADATA_KEY = "deeptutor_mcp"
# The last line of each of our records, which says who reported it. A search leaves it out.
RECORD_SIGNATURE = re.compile(r"Session .* reported it\.|Set through .*|As .* reported it\..*|A check of .*")
MAX_TEXT_CHARS = 50_000
BATCH_BYTES = 256 * 1024

_DESCRIPTION = "Goals, debriefs and benchmarks from outside chats."
_MARK = re.compile(r"\[study-1:([0-9a-f]{10})\]")
_ALIASES = re.compile(r" ?\[study-aliases: (\[.*\])\]")
_ARCHIVED = " [study-archived]"
_NAMES = TypeAdapter(tuple[str, ...])
_RECORD_DATA: TypeAdapter[RecordData] = TypeAdapter(RecordData)


@dataclass
class Notebook:
    """A notebook as DeepTutor lists it."""

    id: str
    # Empty if the description has no mark of ours.
    subject_id: str
    name: str
    description: str
    created_at: float
    updated_at: float
    record_count: int


def description_for(subject: Subject, stored: str | None) -> str:
    """Return the notebook's description: the learner's own words from `stored`, and then our marks."""
    own_words = _DESCRIPTION if stored is None else without_marks(stored)
    marks = f"[study-1:{subject.id}]"
    if subject.is_archived:
        marks += _ARCHIVED
    if subject.aliases:
        marks += f" [study-aliases: {json.dumps(subject.aliases, ensure_ascii=False)}]"
    return f"{own_words} {marks}".strip()


def is_archived_in(description: str) -> bool:
    return _ARCHIVED in _ALIASES.sub("", description)


def without_marks(description: str) -> str:
    return _MARK.sub("", _ALIASES.sub("", description).replace(_ARCHIVED, "")).strip()


def aliases_in(description: str) -> tuple[str, ...]:
    match = _ALIASES.search(description)
    try:
        return _NAMES.validate_json(match[1]) if match else ()
    except ValidationError:
        return ()


def notebook_in(row: Row) -> Notebook:
    description = row.get("description") or ""
    mark = _MARK.search(description)
    times = (row["created_at"], row["updated_at"])
    return Notebook(row["id"], mark[1] if mark else "", row["name"], description, *times, row.get("record_count", 0))


async def list_notebooks(api: Api) -> list[Notebook]:
    """Every notebook, the most recently changed first."""
    return sorted(map(notebook_in, (await api.get("/api/notebooks"))["notebooks"]), key=lambda each: -each.updated_at)


def body_for(record: Record) -> Row:
    metadata = {METADATA_KEY: record.data.model_dump(mode="json", exclude_none=True)}
    texts = {"title": record.title, "summary": as_summary(record.summary), "user_query": "", "output": record.text}
    return texts | {"metadata": metadata}


def record_in(row: Row) -> Record | None:
    """The record that a row is the copy of. None if the row is the learner's, damaged, or from a later release."""
    metadata = row.get("metadata")
    try:
        data = _RECORD_DATA.validate_python(metadata.get(METADATA_KEY) if isinstance(metadata, dict) else None)
    except ValidationError:
        return None
    if not 0 <= data.at <= LATEST_TIME:
        return None
    summary = as_written(row.get("summary") or row["output"])
    return Record(data, row["title"], summary, row["output"])


async def our_rows(api: Api, notebook_id: str) -> list[Row]:
    """The records that have our metadata, in the order in which they were stored."""
    rows: list[Row] = await api.get_condensed("/api/notebooks/{}", notebook_id, condense=_only_ours)
    return rows


async def _only_ours(chunks: AsyncIterator[bytes]) -> bytes:
    """Parse a notebook as it streams in, and return our records as JSON. DeepTutor serves even a huge one whole."""
    parsed = ijson.sendable_list()
    parser = ijson.items_coro(parsed, "records.item")
    kept: list[Row] = []

    def keep_ours() -> None:
        for row in parsed:
            if isinstance(row, dict) and isinstance(row.get("metadata"), dict) and METADATA_KEY in row["metadata"]:
                named = {name: row.get(name) for name in ("id", "title", "summary", "metadata")}
                kept.append(named | {"output": row.get("output", "")[:MAX_TEXT_CHARS]})
        parsed.clear()

    waiting = bytearray()
    batch_bytes = BATCH_BYTES
    try:
        async for chunk in chunks:
            if len(waiting) >= batch_bytes:
                parser.send(bytes(waiting))
                waiting.clear()
                # The parser rereads an unfinished string with each batch, so double the batch until a record ends.
                batch_bytes = BATCH_BYTES if parsed else 2 * batch_bytes
                keep_ours()
            waiting += chunk
        if waiting:
            parser.send(bytes(waiting))
        parser.close()
    except ijson.JSONError:
        return b""
    keep_ours()
    return json.dumps(kept, default=float).encode()
