"""Reads a search result in parts, and draws a PDF's page, since formulas and figures do not survive as text."""

import asyncio
import shutil
from typing import Any

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.cleaning import compact
from deeptutor_mcp.catalog.tool import AS_AN_IMAGE
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.material.documents.jobs import IMAGE_TYPE, draw_page
from deeptutor_mcp.material.reasons import UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.material.uploads import new_folder
from deeptutor_mcp.search.ranking import FETCH_CHARS, ROOM_CHARS, id_of, parse_id, start_of, title_of, url_of
from deeptutor_mcp.search.sources.source import SearchItem
from deeptutor_mcp.upstream.api import FilePath


async def fetch_part(call: Call, result_id: str, *, with_image: bool) -> dict[str, Any]:
    """Return as much of a search result's text as fits in a reply.

    The text begins at the offset in the id (`...@1200`). With no offset, it begins a little before the search's match.
    """
    source, key, offset = parse_id(result_id)
    audience = source.audience_of(call)
    if not audience:
        raise ToolError(Code.FORBIDDEN, f"This connection may not read a {source.kind}. The owner can change that.")
    item = await source.fetch(call, audience, *key)
    if offset is None:
        offset = start_of(item.start)
    picture = {AS_AN_IMAGE: (IMAGE_TYPE, await _page_image(call, item))} if with_image else {}
    length = FETCH_CHARS
    while True:
        end = offset + length
        metadata = {"source": source.kind, **item.metadata, "offset": offset, "total_chars": len(item.text)}
        if offset:
            metadata["first_id"] = f"{id_of(source.kind, item)}@0"
        if end < len(item.text):
            metadata["next_id"] = f"{id_of(source.kind, item)}@{end}"
        result = {"id": result_id, "title": title_of(item), "text": item.text[offset:end], "url": url_of(call, item)}
        if len(compact([result, metadata])) <= ROOM_CHARS or length == 1:
            return result | {"metadata": metadata} | picture
        length //= 2


async def _page_image(call: Call, item: SearchItem) -> bytes:
    """Download the PDF that the item is a page of, and return that page as an image."""
    about = item.metadata
    is_pdf = about.get("is_pdf") or str(about.get("filename")).lower().endswith(".pdf")
    if not (is_pdf and str(about.get("page")).isdecimal()):
        raise invalid("image", "Only a page of a PDF has an image. Call again without image.")
    try:
        path = await asyncio.to_thread(new_folder, call.runtime.settings.state_dir) / THE_FILE
        try:
            if "material_id" in about:
                await call.api.download("/api/reading/materials/{}/raw", about["material_id"], into=path)
            else:
                await call.api.download(
                    "/api/knowledge-bases/{}/files/{}", about["kb_name"], FilePath(about["filename"]), into=path
                )
            async with call.lock("drawing a page"):
                await draw_page(path, int(about["page"]))
            return await asyncio.to_thread(path.read_bytes)
        finally:
            await asyncio.to_thread(shutil.rmtree, path.parent, ignore_errors=True)
    except UnusableFileError as error:
        raise invalid("image", f"The page cannot be drawn. {error} Fetch this without image.") from None
