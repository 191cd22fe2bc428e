"""Reads and adds documents ("readings") in DeepTutor's reading library. A document's "units" are its pages or sections.

For search by meaning, each reading has a copy in a knowledge base, named "<first 8 characters of its id>/<title>".
"""

import asyncio
import re
import time
from pathlib import Path, PurePosixPath
from typing import Any

from deeptutor_mcp.upstream.api import Api

POLL_SECONDS = 1
READING_SECONDS = 120
UNITS_LOOKED_AT = 10
BASE_SUFFIX = " (from chats)"

# DeepTutor puts this note ("picture N: file") into a document's text in place of each picture.
_PICTURE_NOTE = re.compile(r"\[图片 \d+: \S+\]")
_FILENAME_OF_A_COPY = re.compile(r"(\w{8})/([^/]+)")

Row = dict[str, Any]


async def library(api: Api) -> dict[str, Row]:
    """The library's documents by id, including those that are still being imported."""
    return {each["material_id"]: each for each in (await api.get("/api/reading/library/materials"))["materials"]}


async def can_be_read(api: Api, suffix: str) -> bool:
    return suffix in (await api.get("/api/reading/supported-formats"))["extensions"]


async def delete_reading(api: Api, material_id: str) -> None:
    await api.delete("/api/reading/materials/{}", material_id)


async def add_reading(api: Api, path: Path, filename: str) -> Row:
    """Upload a file. If the library has the same bytes already, DeepTutor returns that document."""
    with path.open("rb") as file:
        return dict(await api.send_file("/api/reading/materials", field="file", filename=filename, file=file))


async def import_web_page(api: Api, collection_id: str, url: str) -> Row:
    body = {"urls": [url], "workspace_id": collection_id}
    (row,) = (await api.post("/api/reading/library/import-urls", body=body))["materials"]
    return await wait_until_read(api, row)


async def wait_until_read(api: Api, row: Row) -> Row:
    """Wait a while for DeepTutor to import or transcribe a document, and return the document's latest row."""
    deadline = time.monotonic() + READING_SECONDS
    while row["status"] in ("queued", "processing") and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
        row = (await library(api)).get(row["material_id"], row)
    return row


async def has_text(api: Api, material_id: str) -> bool:
    """Whether a sample of the document's pages has text. A scan has only DeepTutor's notes of its pictures."""
    count = (await api.get("/api/reading/materials/{}", material_id))["unit_count"]
    for locator in range(1, count + 1, max(1, count // UNITS_LOOKED_AT)):
        if (await _text_of_unit(api, material_id, locator)).strip():
            return True
    return False


async def whole_text(api: Api, material_id: str) -> str:
    count = (await api.get("/api/reading/materials/{}", material_id))["unit_count"]
    return "\n\n".join([await _text_of_unit(api, material_id, locator) for locator in range(1, count + 1)])


def folder_of_copy(material_id: str) -> str:
    """The folder of a reading's copy in a knowledge base. Each gets its own, since two readings may share a title."""
    return f"{material_id[:8]}/"


def copy_in(base_name: str, filename: str) -> tuple[str, str] | None:
    """For a file that is our copy of a reading, the start of the reading's id and its title. Otherwise None."""
    match = _FILENAME_OF_A_COPY.fullmatch(filename) if base_name.endswith(BASE_SUFFIX) else None
    return (match[1], PurePosixPath(match[2]).stem) if match else None


async def _text_of_unit(api: Api, material_id: str, locator: int) -> str:
    return _PICTURE_NOTE.sub("", (await api.get("/api/reading/materials/{}/units/{}", material_id, locator))["text"])
