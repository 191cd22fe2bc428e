import asyncio
from typing import Annotated

from pydantic import AfterValidator, Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import about, clamped
from deeptutor_mcp.catalog.tool import JsonList, JsonObject, Toolset
from deeptutor_mcp.search.knowledge_bases import base_of, files_of, is_hidden, retrieve, text_of, why_unreadable
from deeptutor_mcp.text.folding import literal_matches, text_slice
from deeptutor_mcp.tools.support.params import Id, Label, Limit, MaxChars, Offset, SearchText
from deeptutor_mcp.upstream.api import check_file_path, given

knowledge = Toolset("knowledge")

BaseName = Annotated[Id, about("From list_knowledge_bases")]
FileName = Annotated[str, Field(max_length=1000), AfterValidator(check_file_path), about("From list_knowledge_files")]
FewResults = Annotated[int, clamped(1, 10), about("1-10")]

_BASE_FIELDS = ("id", "name", "is_default", "statistics", "status", "source", "read_only", "available")


@knowledge.read("List knowledge bases")
async def list_knowledge_bases(call: Call) -> JsonList:
    """List the learner's collections of source documents."""
    bases = await call.api.get("/api/knowledge-bases")
    return [{name: base.get(name) for name in _BASE_FIELDS} | given(notice=why_unreadable(base)) for base in bases]


@knowledge.read("List a knowledge base's files")
async def list_knowledge_files(
    call: Call,
    kb_name: BaseName,
    name_contains: Label = "",
    suffix: Annotated[Label, about("Such as .pdf")] = "",
    include_hidden: bool = False,
    limit: Limit = 30,
    offset: Offset = 0,
) -> JsonObject:
    """Find files in a knowledge base by name."""
    files = await files_of(call, kb_name)
    why = None if files else why_unreadable(await base_of(call, kb_name))
    matches = [
        file
        for file in files
        if name_contains.casefold() in file["name"].casefold()
        and file["name"].casefold().endswith(suffix.casefold())
        and (include_hidden or not is_hidden(file["name"]))
    ]
    listing = {"total_matches": len(matches), "offset": offset, "files": matches[offset : offset + limit]}
    return listing | given(notice=why)


@knowledge.read("Read a knowledge file")
async def read_knowledge_file(
    call: Call, kb_name: BaseName, filename: FileName, offset: Offset = 0, max_chars: MaxChars = 12_000
) -> JsonObject:
    """Read a source file as text. While has_more is true, go on from a later offset."""
    file = await text_of(call, kb_name, filename)
    return (
        {"kb_name": kb_name, "filename": filename} | text_slice(file.text, offset, max_chars) | file.truncation_fields
    )


@knowledge.read("Search a knowledge file")
async def search_knowledge_file(
    call: Call,
    kb_name: BaseName,
    filename: FileName,
    query: SearchText,
    limit: FewResults = 5,
) -> JsonObject:
    """Find an exact phrase in one file, ignoring case and accents. Pass a match's offset to read_knowledge_file."""
    file = await text_of(call, kb_name, filename)
    matches = await asyncio.to_thread(literal_matches, file.text, query, limit)
    found = {"query": query, "matches": matches, "source_chars": len(file.text)}
    return {"kb_name": kb_name, "filename": filename} | found | file.truncation_fields


@knowledge.read("Search a knowledge base by meaning")
async def search_vector_knowledge(
    call: Call, kb_name: BaseName, query: SearchText, top_k: FewResults = 5
) -> JsonObject:
    """Get the passages of a knowledge base nearest to a question, to teach from and cite. Judge their relevance
    yourself."""
    return {"kb_name": kb_name, "query": query} | await retrieve(call, kb_name, query, top_k, call.seconds_left)
