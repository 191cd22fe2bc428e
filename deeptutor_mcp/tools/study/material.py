"""Bringing material in, and taking cards out."""

import asyncio
from typing import Annotated, Literal

from pydantic import Field, model_validator

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import Stripped, about
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, SetupError, ToolError, invalid
from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.public_fetch import MAX_URL_CHARS
from deeptutor_mcp.state.addresses import origin_for_links
from deeptutor_mcp.state.links import TRANSFER_SECONDS, Links, Purpose
from deeptutor_mcp.study.inputs import Label
from deeptutor_mcp.study.material.receipt_views import MAY_BE_CARDS
from deeptutor_mcp.study.model import Subject
from deeptutor_mcp.study.service.call import Reply, StudyService, with_notices
from deeptutor_mcp.study.service.exports import Format, require_exportable
from deeptutor_mcp.study.service.material import FileRequest, add_address, add_text, finish_table, reply_for
from deeptutor_mcp.tools.study.params import SessionId, SubjectName

material_tools = Toolset("study", is_verbatim=True, works_offline=True)

_ABOUT_EXPORTS = {
    "apkg": 'In Anki, turn on "Import any learning progress" and, for the same retention, "Import any deck presets". '
    "Cards that its collection has already are not doubled: "
    "Anki takes newer words and tags for them, but keeps its own due dates, history and suspension.",
    "csv": "It has the words and tags, but no schedule, history, pictures or sound.",
}

MAX_TEXT_CHARS = 200_000

Url = Annotated[str, Field(max_length=MAX_URL_CHARS), Stripped]
Column = Annotated[int, Field(ge=1, le=100)]
Detail = Annotated[str, Field(max_length=500)]


class Attachment(Arguments):
    """ChatGPT takes a tool only if it declares exactly these."""

    download_url: Url
    file_id: Detail
    mime_type: Detail | None = None
    file_name: Detail | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_apps_send_it(cls, value: object) -> object:
        """Accept an attachment as an object, a URL, or a list of one of these.

        A phone app may send only the file's name. `download_url` is then made empty.
        """
        sent = value[0] if isinstance(value, list) and len(value) == 1 else value
        if isinstance(sent, str):
            sent = {"download_url": sent}
        if not isinstance(sent, dict):
            return value
        given = {name: sent[name] for name in cls.model_fields if sent.get(name) is not None}
        address = given.get("download_url", sent.get("url", ""))
        is_a_mere_name = (
            isinstance(address, str)
            and len(address) <= MAX_URL_CHARS
            and not address.strip().startswith(("https://", "http://"))
        )
        return {"file_id": ""} | given | {"download_url": "" if is_a_mere_name else address}


class Columns(Arguments):
    front: Column
    back: Column
    example: Column | None = None
    has_headings: bool | None = None
    sheet: Detail | None = None
    skips_sheet: bool | None = None
    joins_lines: bool | None = None


@material_tools.write("Add material", destructive=False, open_world=True, meta={"openai/fileParams": ["file"]})
async def add_material(
    call: Call,
    subject: SubjectName | None = None,
    title: Label | None = None,
    url: Url | None = None,
    file: Attachment | None = None,
    text: Annotated[str, Field(max_length=MAX_TEXT_CHARS)] | None = None,
    kind: Literal["cards", "document"] | None = None,
    import_id: Label | None = None,
    columns: Columns | None = None,
    restore_deleted: bool = False,
    reverse: Annotated[bool, about("Also back to front")] = False,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Add a document, web page or deck (Anki, Quizlet, spreadsheet) from a file, a url or pasted text. With none of
    those, you get an upload_url for the learner. If the reply previews a table, call again with its import_id and
    columns."""
    service = await StudyService.open(call, subject, session_id)
    if import_id:
        sides = Sides(**columns.model_dump()) if columns else None
        return reply_for(
            await finish_table(service, import_id, sides, as_document=kind == "document", adds_reverses=reverse)
        )
    if columns:
        raise invalid(
            "columns", "Add the file without columns first. If they are needed, its preview has an import_id."
        )
    if sum(map(bool, (url, file and file.download_url, text))) > 1:
        raise invalid("url", "Send only one of url, file and text.")
    if reverse and kind is None:
        kind = "cards"
    choice = await service.choice()
    warnings = await service.warnings_about(choice)
    wanted = FileRequest(
        choice.subject.id, choice.subject.name, title, kind, restores_deleted=restore_deleted, adds_reverses=reverse
    )
    if text:
        reply = reply_for(await add_text(service, wanted, text))
        if kind is None and reply["kind"] == "document":
            reply = with_notices(reply, MAY_BE_CARDS)
    elif url:
        reply = reply_for(await add_address(service, wanted, url, None, "url"))
    elif file and file.download_url:
        reply = reply_for(await add_address(service, wanted, file.download_url, file.file_name, "file"))
    else:
        advice = "It takes files of up to 100 MiB. Afterwards, start_session lists the files that have arrived."
        reply = await _new_link(
            call, "upload", choice.subject, advice, title=title, kind=kind, restore=restore_deleted, reverse=reverse
        )
        if file:
            reply = with_notices(reply, "The attachment did not reach this service, so nothing is added yet.")
    return with_notices(reply, *warnings)


@material_tools.read("Export cards")
async def export_cards(
    call: Call, subject: SubjectName | None = None, format: Format = "apkg", session_id: SessionId | None = None
) -> JsonObject:
    """Get a link to a subject's cards and mistakes, as an Anki deck or a spreadsheet."""
    service = await StudyService.open(call, subject, session_id)
    choice = await service.choice()
    await require_exportable(service, choice.subject, format)
    reply = await _new_link(call, "download", choice.subject, _ABOUT_EXPORTS[format], format=format)
    return with_notices(reply | {"format": format}, choice.doubt)


async def _new_link(call: Call, purpose: Purpose, subject: Subject, advice: str, **details: object) -> Reply:
    """Store a link for the learner, and make the reply that hands it to the model."""
    settings = call.runtime.settings
    details |= {"subject": subject.name, "subject_id": subject.id}
    try:
        secret = await asyncio.to_thread(
            Links(settings.state_dir).new_transfer_secret, purpose, call.caller.name, call.scope, details
        )
    except SetupError:
        raise ToolError(
            Code.INTERNAL_ERROR, "No link can be stored. The owner should check the state folder."
        ) from None
    notice = f"Give the learner this link. {advice}"
    if not settings.public_origins:
        notice += " It opens only on the service's own machine, while its HTTP server runs."
    link = {"upload_url" if purpose == "upload" else "url": f"{origin_for_links(settings)}/{purpose}/{secret}"}
    return {"subject": subject.name, **link, "minutes_valid": TRANSFER_SECONDS // 60, "notice": notice}
