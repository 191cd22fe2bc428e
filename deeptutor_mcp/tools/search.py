from typing import Annotated

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, Stripped, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.search.fetching import fetch_part
from deeptutor_mcp.search.ranking import search_everything
from deeptutor_mcp.text.query import Query
from deeptutor_mcp.tools.support.params import SearchText

searching = Toolset("search")

# ChatGPT's deep research needs these fields at the top level of a result, which is what `bare` declares.
_CITED = {name: {"type": "string"} for name in ("id", "title", "url")}
_LISTED = {"type": "object", "properties": _CITED, "required": list(_CITED)}


@searching.read("Search everything", bare={"results": {"type": "array", "items": _LISTED}})
async def search(call: Call, query: SearchText) -> JsonObject:
    """Search all of the learner's material, notes, questions and chats. Read a result with fetch. The field incomplete
    says what could not be searched."""
    return await search_everything(call, Query(query))


@searching.read("Fetch a search result", bare=_CITED | {"text": {"type": "string"}, "metadata": {"type": "object"}})
async def fetch(
    call: Call,
    id: Annotated[str, Field(max_length=4000), NotBlank, Stripped, about("From search")],
    image: bool = False,
) -> JsonObject:
    """Read a search result in full. A long text comes in parts: fetch metadata.next_id for more. For a PDF's formulas
    and figures, set image to see the page too."""
    return await fetch_part(call, id, with_image=image)
