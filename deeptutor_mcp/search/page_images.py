"""A PDF's page as a picture, since its formulas and figures do not survive as text."""

import asyncio
import shutil

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.errors import invalid
from deeptutor_mcp.material.documents.jobs import draw_page
from deeptutor_mcp.material.reasons import UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.material.uploads import new_folder
from deeptutor_mcp.search.sources.source import Item
from deeptutor_mcp.upstream.api import FilePath


def has_page_image(item: Item) -> bool:
    about = item.metadata
    is_pdf = bool(about.get("is_pdf")) or str(about.get("filename")).lower().endswith(".pdf")
    return is_pdf and str(about.get("page")).isdecimal()


async def page_image(call: Call, item: Item) -> bytes:
    """Draw the item's page. This checks no rights: the caller must have fetched the item."""
    if not has_page_image(item):
        raise invalid("image", "Only a page of a PDF has an image. Fetch this without it.")
    about = item.metadata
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
