from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import NotBlank, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.tools.support.edits import Clear, required_changes
from deeptutor_mcp.tools.support.params import Id, Label, NotebookId, Text
from deeptutor_mcp.upstream.api import check_unreserved, given
from deeptutor_mcp.upstream.verbatim import as_summary

notebooks = Toolset("notebooks")

RecordId = Annotated[Id, about("From get_notebook")]
Title = Annotated[str, Field(max_length=500)]
Output = Annotated[str, Field(max_length=200_000)]

_JOINED = (
    "DeepTutor cuts a summary at the text <think, so an invisible character (U+2060) was put after that <. The "
    "summary is whole."
)


async def _has_notebook(call: Call, _: Mapping[str, Any], created: Any) -> bool:
    return any(each["id"] == created["notebook"]["id"] for each in (await call.api.get("/api/notebooks"))["notebooks"])


async def _has_record(call: Call, arguments: Mapping[str, Any], added: Any) -> bool:
    notebook = await call.api.get("/api/notebooks/{}", arguments["notebook_id"])
    return any(each["id"] == added["record"]["id"] for each in notebook["records"])


def _summary_notice(summary: str | None) -> dict[str, str]:
    """A `notice` field if `as_summary` changes the summary to keep DeepTutor from cutting it. Otherwise empty."""
    if summary and as_summary(summary.strip()) != summary.strip():
        return {"notice": _JOINED}
    return {}


@notebooks.read("List notebooks")
async def list_notebooks(call: Call) -> JsonObject:
    """List the learner's notebooks with their record counts."""
    return await call.api.get("/api/notebooks")


@notebooks.read("Get a notebook")
async def get_notebook(call: Call, notebook_id: NotebookId) -> JsonObject:
    """Read a notebook's saved records, oldest first."""
    return await call.api.get("/api/notebooks/{}", notebook_id)


@notebooks.write("Create a notebook", destructive=False, creates=True, still_there=_has_notebook)
async def create_notebook(
    call: Call,
    name: Annotated[Label, NotBlank],
    description: Annotated[str, Field(max_length=2000)] | None = None,
    color: Annotated[str, Field(max_length=40), about("Such as #3B82F6")] | None = None,
    icon: Annotated[str, Field(max_length=40)] | None = None,
) -> JsonObject:
    """Create an empty notebook. Names can repeat, so check list_notebooks first."""
    return await call.api.post("/api/notebooks", body=given(name=name, description=description, color=color, icon=icon))


@notebooks.write("Add a notebook record", destructive=False, creates=True, still_there=_has_record)
async def add_notebook_record(
    call: Call,
    notebook_id: NotebookId,
    title: Annotated[Title, NotBlank],
    user_query: Annotated[Text, about("What the learner asked")],
    output: Annotated[Output, about("The content, in Markdown")],
    # For a blank summary DeepTutor would call its model to write one.
    summary: Annotated[Text, NotBlank],
    record_type: Literal["chat", "question", "research", "solve", "reading"] = "chat",
) -> JsonObject:
    """Save an explanation, solution or session notes in a notebook."""
    check_unreserved("/api/notebooks/{}", notebook_id)
    record = {"title": title, "user_query": user_query, "output": output, "summary": as_summary(summary.strip())}
    body = record | {"notebook_ids": [notebook_id], "record_type": record_type}
    saved = await call.api.post("/api/notebooks/actions/add-record", body=body)
    # DeepTutor reports success for a notebook that is unknown or damaged.
    if notebook_id not in saved["added_to_notebooks"]:
        raise ToolError(Code.NOT_FOUND, "There is no such readable notebook, and nothing was saved.")
    return saved | _summary_notice(summary)


@notebooks.write("Update a notebook record", destructive=True)
async def update_notebook_record(
    call: Call,
    notebook_id: NotebookId,
    record_id: RecordId,
    title: Title | None = None,
    summary: Text | None = None,
    user_query: Text | None = None,
    output: Output | None = None,
    clear: Clear[Literal["title", "summary", "user_query", "output"]] = None,
) -> JsonObject:
    """Overwrite the given fields of a record. The others keep their values."""
    changes = required_changes(
        clear, title=title, summary=summary and as_summary(summary.strip()), user_query=user_query, output=output
    )
    saved = await call.api.put("/api/notebooks/{}/records/{}", notebook_id, record_id, body=changes)
    return saved | _summary_notice(summary)


@notebooks.write("Delete a notebook record", destructive=True)
async def delete_notebook_record(call: Call, notebook_id: NotebookId, record_id: RecordId) -> JsonObject:
    """Delete one saved record for good."""
    return await call.api.delete("/api/notebooks/{}/records/{}", notebook_id, record_id)


@notebooks.write("Delete a notebook", destructive=True)
async def delete_notebook(call: Call, notebook_id: NotebookId) -> JsonObject:
    """Delete a whole notebook with every record in it, for good."""
    return await call.api.delete("/api/notebooks/{}", notebook_id)
