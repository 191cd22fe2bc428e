"""A knowledge base's files and their text."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.rights import outside_workspace
from deeptutor_mcp.courses.readings import copy_in, whole_text
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.material.formats import decoded
from deeptutor_mcp.upstream.routes import RESERVED_IDS, FilePath

PREVIEW_CHARS = 200_000

_PLAIN = (".md", ".markdown", ".txt")
_EXTRACTED = (".pdf", ".docx", ".xlsx", ".pptx", ".epub")
_CONNECTED = ("obsidian", "linked", "subagent", "lightrag_server", "ima", "weknora", "marginnote4", "kiwix")
_CUT = re.compile(r"\.\.\. \(truncated, ([0-9]+) chars total\)")


@dataclass(frozen=True)
class FileText:
    text: str
    # The whole file's length, if `text` is only its start.
    whole_chars: int | None = None

    @property
    def shortfall(self) -> dict[str, Any]:
        """The fields that tell a caller that the text is cut short. Empty if it is whole."""
        if self.whole_chars is None:
            return {}
        return {
            "truncated": True,
            "notice": f"Only the first {len(self.text)} of this file's {self.whole_chars} characters can be read here: "
            "DeepTutor extracts no more. search_vector_knowledge covers all of it.",
        }


async def check_reach(call: Call, kb_name: str) -> None:
    """Keep a caller that is tied to one workspace out of the others, which workspace:<id>:kb:<name> would reach."""
    if call.caller.workspace and ":" in kb_name:
        listed = await call.api.get("/api/knowledge-bases")
        if not any(kb_name in (base["id"], base["name"]) for base in listed):
            raise outside_workspace("kb_name", "Take kb_name from list_knowledge_bases.")


async def base_of(call: Call, kb_name: str) -> Any:
    """DeepTutor's details of the knowledge base."""
    await check_reach(call, kb_name)
    if kb_name.casefold() in RESERVED_IDS["/api/knowledge-bases/{}"]:
        # A base may be called "health", which is also a route. Its id is not.
        listed = await call.api.get("/api/knowledge-bases")
        kb_name = next((base["id"] for base in listed if base["name"] == kb_name), kb_name)
    return await call.api.get("/api/knowledge-bases/{}", kb_name)


async def files_of(call: Call, kb_name: str) -> list[dict[str, Any]]:
    await check_reach(call, kb_name)
    listed = await call.api.get("/api/knowledge-bases/{}/files", kb_name)
    return [file for file in listed["files"] if file["type"] == "file"]


def why_unreadable(base: dict[str, Any]) -> str | None:
    """Why we cannot read the base, if it is connected to an outside source. DeepTutor lists such a base as empty."""
    kind = (base.get("metadata") or {}).get("type")
    if kind in _CONNECTED:
        return f"{base['name']} is a connected base ({kind}), a kind that only DeepTutor's own tutor can read."
    return None


def is_hidden(name: str) -> bool:
    return "/." in f"/{name}"


async def text_of(call: Call, kb_name: str, filename: str) -> FileText:
    """A knowledge file's text, or as much of it as DeepTutor gives."""
    await check_reach(call, kb_name)
    path = FilePath(filename)
    # The preview starts a process in DeepTutor and takes up to seconds, so plain text skips it.
    is_plain = filename.lower().endswith(_PLAIN)
    if is_plain:
        whole = await _raw_text(call, kb_name, path)
        if whole:
            return whole
    preview = await call.api.get_text("/api/knowledge-bases/{}/file-preview-text/{}", kb_name, path)
    cut = _CUT.fullmatch(preview, PREVIEW_CHARS)
    if cut is None:
        return FileText(preview.removeprefix("\ufeff"))
    copy = copy_in(kb_name, filename)
    if copy:
        # A document that was added from a chat is also in the reading library, which has all of its text.
        for material in await call.api.get("/api/reading/materials"):
            if material["material_id"].startswith(copy[0]):
                return FileText(await whole_text(call.api, material["material_id"]))
    if not is_plain and not filename.lower().endswith(_EXTRACTED):
        whole = await _raw_text(call, kb_name, path)
        if whole:
            return whole
    return FileText(preview[:PREVIEW_CHARS], int(cut[1]))


async def _raw_text(call: Call, kb_name: str, path: FilePath) -> FileText | None:
    """The file's own bytes as text. None if it is too large, or is not text."""
    try:
        data = await call.api.get_bytes("/api/knowledge-bases/{}/files/{}", kb_name, path)
    except ToolError as error:
        if error.code is Code.REPLY_TOO_LARGE:
            return None
        raise
    content = await asyncio.to_thread(decoded, data)
    return content and FileText(content.text)
