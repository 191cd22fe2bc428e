"""Bringing material in, and taking cards out."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import Stripped
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.formats import has_anki
from deeptutor_mcp.material.reasons import Reason
from deeptutor_mcp.public_fetch import MAX_URL_CHARS
from deeptutor_mcp.state.addresses import origin_for_links
from deeptutor_mcp.state.database import StorageError
from deeptutor_mcp.state.transfers import LINK_SECONDS, Purpose
from deeptutor_mcp.study.inputs import Label
from deeptutor_mcp.study.ledger.items import has_items
from deeptutor_mcp.study.ledger.receipts import FileReceipt
from deeptutor_mcp.study.material.add_file import FileRequest
from deeptutor_mcp.study.material.adding import add_address, add_text, go_on_with
from deeptutor_mcp.study.material.exporting import Format, nothing_to_export
from deeptutor_mcp.study.model import Subject as StoredSubject
from deeptutor_mcp.study.reports.added_material import receipt_view
from deeptutor_mcp.study.service.call import StudyService, with_notices
from deeptutor_mcp.tools.study.params import SessionId, Subject

material_tools = Toolset("study", is_verbatim=True, works_offline=True)

_ABOUT_EXPORTS = {
    "apkg": 'In Anki, turn on "Import any learning progress". Cards that its collection has already are not doubled: '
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
        """Phone apps send a mere name, and others more than was declared. What has no address gets the upload link."""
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


@material_tools.write("Add material", destructive=False, open_world=True, meta={"openai/fileParams": ["file"]})
async def add_material(
    call: Call,
    subject: Subject | None = None,
    title: Label | None = None,
    url: Url | None = None,
    file: Attachment | None = None,
    text: Annotated[str, Field(max_length=MAX_TEXT_CHARS)] | None = None,
    kind: Literal["cards", "document"] | None = None,
    import_id: Label | None = None,
    columns: Columns | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Add a document, web page or deck (Anki, Quizlet, spreadsheet) from a file, a url or pasted text. With none, you
    get an upload_url for the learner. After a table's preview, send its import_id and columns."""
    if import_id:
        sides = Sides(**columns.model_dump()) if columns else None
        return _view(await go_on_with(await StudyService.open(call), import_id, sides, as_document=kind == "document"))
    if columns:
        raise invalid(
            "columns", "Add the file without columns first. If they are needed, its preview has an import_id."
        )
    if sum(map(bool, (url, file and file.download_url, text))) > 1:
        raise invalid("url", "Send only one of url, file and text.")
    service = await StudyService.open(call, subject, session_id)
    choice = await service.choice()
    chosen, guesses = choice.subject, [choice.doubt, choice.assumption]
    wanted = FileRequest(chosen.id, chosen.name, title, kind)
    if text:
        return with_notices(_view(await add_text(service, wanted, text)), *guesses)
    if not (address := url or (file and file.download_url)):
        guesses += ["The attachment did not reach this service, so nothing is added yet."] if file else []
        link = await _new_link(call, "upload", chosen, title=title, kind=kind)
        advice = (
            "Give the learner this link. It takes files of up to 100 MiB. Afterwards start_session shows what came."
        )
        return _with_link(call, with_notices({"subject": chosen.name, "upload_url": link}, *guesses), advice)
    receipt = await add_address(service, wanted, address, file.file_name if file else None, "url" if url else "file")
    return with_notices(_view(receipt), *guesses)


@material_tools.read("Export cards")
async def export_cards(
    call: Call, subject: Subject | None = None, format: Format = "apkg", session_id: SessionId | None = None
) -> JsonObject:
    """Get a link to a subject's cards and mistakes, as an Anki deck or a spreadsheet."""
    service = await StudyService.open(call, subject, session_id)
    choice = await service.choice()
    if not await service.read(lambda ledger: has_items(ledger, choice.subject.id)):
        raise nothing_to_export(choice.subject)
    if format == "apkg" and not has_anki():
        raise invalid("format", Reason.NO_ANKI.said_in("en"))
    link = await _new_link(call, "download", choice.subject, format=format)
    advice = f"Give the learner this link. {_ABOUT_EXPORTS[format]}"
    return _with_link(
        call, with_notices({"subject": choice.subject.name, "url": link, "format": format}, choice.doubt), advice
    )


def _view(receipt: FileReceipt) -> dict[str, Any]:
    if "code" in receipt:
        raise ToolError(Code(receipt["code"]), receipt["message"], receipt.get("field"))
    return receipt_view(receipt)


async def _new_link(call: Call, purpose: Purpose, subject: StoredSubject, **details: Any) -> str:
    details |= {"subject": subject.name, "subject_id": subject.id}
    try:
        secret = await asyncio.to_thread(
            call.runtime.transfers.new_link, purpose, call.caller.name, call.scope, details
        )
    except StorageError:
        raise ToolError(
            Code.INTERNAL_ERROR, "No link can be stored. The owner should check the state folder."
        ) from None
    return f"{origin_for_links(call.runtime.settings)}/{purpose}/{secret}"


def _with_link(call: Call, reply: dict[str, Any], advice: str) -> dict[str, Any]:
    where = "It opens only on the service's own machine, while its HTTP server runs."
    notices = (reply.get("notice"), advice, None if call.runtime.settings.public_origins else where)
    return reply | {"minutes_valid": LINK_SECONDS // 60, "notice": " ".join(filter(None, notices))}
