import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, Stripped, about
from deeptutor_mcp.catalog.tool import JsonList, JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid, shown
from deeptutor_mcp.material.uploads import file_name
from deeptutor_mcp.text.folding import text_slice
from deeptutor_mcp.text.spacing import one_line
from deeptutor_mcp.tools.support.edits import Clear, changes_from
from deeptutor_mcp.tools.support.params import Id, Label, MaxChars, Offset, Text

reading = Toolset("reading")

MaterialId = Annotated[Id, about("From list_reading_materials")]
AnnotationId = Annotated[Id, about("From list_reading_annotations")]
Locator = Annotated[int, Field(ge=1, le=10**6), about("Page or section number")]
Anchor = Annotated[str, Field(max_length=4096)]


async def _has_annotation(call: Call, arguments: Mapping[str, Any], saved: Any) -> bool:
    return bool(await _stored_annotation(call, arguments["material_id"], saved["annotation_id"]))


@reading.read("List readings")
async def list_reading_materials(call: Call) -> JsonList:
    """List the documents in the learner's reading library."""
    return await call.api.get("/api/reading/materials")


@reading.write("Add a reading", destructive=False)
async def add_reading_material(
    call: Call,
    title: Annotated[str, Field(max_length=60), NotBlank],
    text: Annotated[str, Field(max_length=500_000), NotBlank],
    format: Literal["markdown", "text"] = "markdown",
) -> JsonObject:
    """Add a text to the learner's reading library. For a file or url, use add_material."""
    if re.fullmatch(r"<?https?://\S+", text.strip(), re.IGNORECASE):
        raise invalid("text", "That is an address, and nothing was stored. To add what it leads to, use add_material.")
    filename = file_name(title, ".md" if format == "markdown" else ".txt")
    saved = await call.api.upload("/api/reading/materials", filename=filename, content=text.encode())
    if saved["filename"] != filename:
        saved["notice"] = "The library already has this text, and it keeps its earlier title."
    return saved


@reading.read("Get a reading's outline")
async def get_reading_material(call: Call, material_id: MaterialId) -> JsonObject:
    """Read a document's outline, to find the locator of a page or section."""
    return await call.api.get("/api/reading/materials/{}", material_id)


@reading.read("Read a page or section")
async def get_reading_unit(
    call: Call, material_id: MaterialId, locator: Locator, offset: Offset = 0, max_chars: MaxChars = 12_000
) -> JsonObject:
    """Read the text of one page or section. While has_more is true, go on from a later offset."""
    unit = await call.api.get("/api/reading/materials/{}/units/{}", material_id, locator)
    unit["text_slice"] = text_slice(unit.pop("text"), offset, max_chars)
    return unit


@reading.read("List annotations")
async def list_reading_annotations(call: Call, material_id: MaterialId) -> JsonList:
    """List the learner's highlights and notes in a document."""
    return await call.api.get("/api/reading/materials/{}/annotations", material_id)


@reading.write(
    "Save an annotation",
    destructive=True,
    creates=lambda arguments: not arguments["annotation_id"],
    still_there=_has_annotation,
)
async def save_reading_annotation(
    call: Call,
    material_id: MaterialId,
    locator: Locator,
    kind: Literal["highlight", "underline", "note", "citation"],
    annotation_id: AnnotationId | None = None,
    color: Literal["yellow", "green", "blue", "pink", "purple"] | None = None,
    quote: Annotated[str, Field(max_length=2000), about("Exact text from get_reading_unit")] | None = None,
    note: Text | None = None,
    source_anchor: Anchor | None = None,
    clear: Clear[Literal["quote", "note", "source_anchor"]] = None,
) -> JsonObject:
    """Add a highlight or note, or change one by annotation_id. Omitted fields keep their values."""
    changes = changes_from(
        clear, locator=locator, kind=kind, color=color, quote=quote, note=note, source_anchor=source_anchor
    )
    async with call.lock("annotations", material_id):
        stored = await _stored_annotation(call, material_id, annotation_id) if annotation_id else {}
        # DeepTutor blanks every field that a save leaves out.
        annotation = {"annotation_id": annotation_id or "", "quote": ""} | stored | changes
        if annotation["locator"] != stored.get("locator") or annotation["quote"] != stored.get("quote"):
            await _check_quote(call, material_id, locator, annotation["quote"])
            # These two fields marked where the old quote was.
            annotation |= {"rects": [], "selectors": []}
        return await call.api.put("/api/reading/materials/{}/annotations", material_id, body=annotation)


@reading.write("Delete an annotation", destructive=True)
async def delete_reading_annotation(call: Call, material_id: MaterialId, annotation_id: AnnotationId) -> JsonObject:
    """Delete one highlight or note for good."""
    async with call.lock("annotations", material_id):
        return await call.api.delete("/api/reading/materials/{}/annotations/{}", material_id, annotation_id)


@reading.read("List bookmarks")
async def list_reading_bookmarks(call: Call, material_id: MaterialId) -> JsonObject:
    """List the learner's bookmarks in a document."""
    return await call.api.get("/api/reading/materials/{}/bookmarks", material_id)


@reading.write("Add a bookmark", destructive=False)
async def add_reading_bookmark(
    call: Call,
    material_id: MaterialId,
    locator: Locator,
    label: Annotated[Label, Stripped] = "",
    source_anchor: Anchor = "",
) -> JsonObject:
    """Bookmark a page or section. Each can have only one bookmark."""
    wanted = {"label": label, "source_anchor": source_anchor}
    saved = await call.api.post("/api/reading/materials/{}/bookmarks", material_id, body={"locator": locator} | wanted)
    # Where a bookmark exists, DeepTutor returns it unchanged.
    if any(value and value != saved[name] for name, value in wanted.items()):
        raise ToolError(
            Code.CONFLICT,
            f"This place already has the bookmark {saved['bookmark_id']}, labelled {shown(saved['label'])}, and "
            "nothing was changed. To replace it, call delete_reading_bookmark first.",
            "locator",
        )
    return saved


@reading.write("Delete a bookmark", destructive=True)
async def delete_reading_bookmark(
    call: Call, material_id: MaterialId, bookmark_id: Annotated[Id, about("From list_reading_bookmarks")]
) -> JsonObject:
    """Delete one bookmark."""
    return await call.api.delete("/api/reading/materials/{}/bookmarks/{}", material_id, bookmark_id)


async def _stored_annotation(call: Call, material_id: str, annotation_id: str) -> dict[str, Any]:
    """The annotation as stored. It is empty for an unknown id, under which DeepTutor then stores a new one."""
    rows = await call.api.get("/api/reading/materials/{}/annotations", material_id)
    return next((row for row in rows if row["annotation_id"] == annotation_id), {})


async def _check_quote(call: Call, material_id: str, locator: int, quote: str) -> None:
    """Refuse a quote that is not in the text. DeepTutor would store it, and the learner would see no highlight."""
    if not quote:
        return
    unit = await call.api.get("/api/reading/materials/{}/units/{}", material_id, locator)
    if one_line(quote) not in one_line(unit["text"]):
        raise invalid(
            "quote",
            f"The quote is not in {unit['unit']} {locator}, and nothing was saved. Copy it exactly from "
            "get_reading_unit, or put your own words in note.",
        )
