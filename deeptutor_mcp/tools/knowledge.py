from typing import Annotated

from pydantic import AfterValidator, Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.rights import outside_workspace
from deeptutor_mcp.catalog.tool import JsonList, JsonObject, Toolset
from deeptutor_mcp.tools.params import Id, Label, Limit, MaxChars, NotBlank, Offset, about, clamped
from deeptutor_mcp.tools.text import literal_matches, text_slice
from deeptutor_mcp.upstream.routes import FilePath, check_file_path

knowledge = Toolset("knowledge")

BaseName = Annotated[Id, about("From list_knowledge_bases")]
FileName = Annotated[str, Field(max_length=1000), AfterValidator(check_file_path), about("From list_knowledge_files")]

_BASE_FIELDS = ("id", "name", "is_default", "statistics", "status", "source", "read_only", "available")


@knowledge.read("List knowledge bases")
async def list_knowledge_bases(call: Call) -> JsonList:
    """List the learner's collections of source documents."""
    return [{name: base.get(name) for name in _BASE_FIELDS} for base in await call.api.get("/api/knowledge-bases")]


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
    await _check_reach(call, kb_name)
    matches = [
        file
        for file in (await call.api.get("/api/knowledge-bases/{}/files", kb_name))["files"]
        if file["type"] == "file"
        and name_contains.casefold() in file["name"].casefold()
        and file["name"].casefold().endswith(suffix.casefold())
        and (include_hidden or "/." not in f"/{file['name']}")
    ]
    return {"total_matches": len(matches), "offset": offset, "files": matches[offset : offset + limit]}


@knowledge.read("Read a knowledge file")
async def read_knowledge_file(
    call: Call, kb_name: BaseName, filename: FileName, offset: Offset = 0, max_chars: MaxChars = 12_000
) -> JsonObject:
    """Read a source file as text. While has_more is true, go on from a later offset."""
    text = await _text_of(call, kb_name, filename)
    return {"kb_name": kb_name, "filename": filename} | text_slice(text, offset, max_chars)


@knowledge.read("Search a knowledge file")
async def search_knowledge_file(
    call: Call,
    kb_name: BaseName,
    filename: FileName,
    query: Annotated[str, Field(max_length=1000), NotBlank],
    limit: Annotated[int, clamped(1, 10), about("1-10")] = 5,
) -> JsonObject:
    """Find an exact phrase in one file, ignoring case. Pass a match's offset to read_knowledge_file."""
    text = await _text_of(call, kb_name, filename)
    matches = literal_matches(text, query, limit)
    return {"kb_name": kb_name, "filename": filename, "query": query, "matches": matches, "source_chars": len(text)}


async def _text_of(call: Call, kb_name: str, filename: str) -> str:
    await _check_reach(call, kb_name)
    return await call.api.get_text("/api/knowledge-bases/{}/file-preview-text/{}", kb_name, FilePath(filename))


async def _check_reach(call: Call, kb_name: str) -> None:
    """An id such as workspace:<id>:kb:<name> reaches its base whichever workspace the request is for."""
    if call.caller.workspace and ":" in kb_name:
        listed = await call.api.get("/api/knowledge-bases")
        if not any(kb_name in (base["id"], base["name"]) for base in listed):
            raise outside_workspace("kb_name", "Take kb_name from list_knowledge_bases.")
