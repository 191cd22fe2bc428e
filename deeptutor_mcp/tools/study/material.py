"""Bringing material in, and taking cards out."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import Field

from deeptutor_mcp.catalog.arguments import Arguments
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.constraints import Stripped
from deeptutor_mcp.catalog.tool import JsonObject, Toolset
from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.public_fetch import MAX_URL_CHARS
from deeptutor_mcp.state.addresses import origin_for_links
from deeptutor_mcp.state.database import JournalError
from deeptutor_mcp.state.transfers import LINK_SECONDS, Purpose
from deeptutor_mcp.study.inputs import Label
from deeptutor_mcp.study.material.adding import Wanted, add_address
from deeptutor_mcp.study.material.exporting import Format, nothing_to_export
from deeptutor_mcp.study.sessions.added_material import receipt_view
from deeptutor_mcp.study.sessions.current_subject import about_subject, open_study
from deeptutor_mcp.study.sessions.placing import Place
from deeptutor_mcp.study.store import bank
from deeptutor_mcp.study.store.subject import Study
from deeptutor_mcp.tools.study.params import SessionId, Subject

material_tools = Toolset("study", is_verbatim=True)

Url = Annotated[str, Field(max_length=MAX_URL_CHARS), Stripped]
Detail = Annotated[str, Field(max_length=500)]


class Attachment(Arguments):
    """ChatGPT takes a tool only if it declares exactly these."""

    download_url: Url
    file_id: Detail
    mime_type: Detail | None = None
    file_name: Detail | None = None


@material_tools.write("Add material", destructive=False, open_world=True, meta={"openai/fileParams": ["file"]})
async def add_material(
    call: Call,
    subject: Subject | None = None,
    title: Label | None = None,
    url: Url | None = None,
    file: Attachment | None = None,
    kind: Literal["cards", "document"] | None = None,
    session_id: SessionId | None = None,
) -> JsonObject:
    """Add a document, web page or deck (Anki, Quizlet, CSV) from a file or a url. With neither, you get an upload_url
    for the learner."""
    if url and file:
        raise invalid("url", "Send url or file, not both.")
    _, study, place = await open_study(call, subject, session_id)
    about, wanted = about_subject(study, place), Wanted(Place(study.subject.name, study.subject.id), title, kind)
    if not (address := file.download_url if file else url):
        link = await _new_link(call, "upload", study, title=title, kind=kind)
        advice = (
            "Give the learner this link. It takes files of up to 100 MiB. Afterwards start_session shows what came."
        )
        return _with_link(call, about | {"upload_url": link}, advice)
    receipt = await add_address(call, wanted, address, file.file_name if file else None, "file" if file else "url")
    if "code" in receipt:
        raise ToolError(Code(receipt["code"]), receipt["message"], receipt.get("field"))
    view = receipt_view(receipt)
    return view | {"notice": " ".join(filter(None, (place.doubt, view["notice"])))}


@material_tools.read("Export cards")
async def export_cards(
    call: Call, subject: Subject | None = None, format: Format = "apkg", session_id: SessionId | None = None
) -> JsonObject:
    """Get a link to a subject's cards and mistakes, as an Anki deck or a spreadsheet."""
    _, study, place = await open_study(call, subject, session_id)
    if not (await bank.cards(study, 1) or await bank.mistakes(study, 1)):
        raise nothing_to_export(study)
    link = await _new_link(call, "download", study, format=format)
    advice = "Give the learner this link. Review history stays in DeepTutor: in Anki the cards start as new."
    return _with_link(call, about_subject(study, place) | {"url": link, "format": format}, advice)


async def _new_link(call: Call, purpose: Purpose, study: Study, **details: Any) -> str:
    details |= {"subject": study.subject.name, "subject_id": study.subject.id}
    try:
        secret = await asyncio.to_thread(
            call.backend.transfers.new_link, purpose, call.caller.name, call.scope, details
        )
    except JournalError:
        raise ToolError(
            Code.INTERNAL_ERROR, "No link can be stored. The owner should check the state folder."
        ) from None
    return f"{origin_for_links(call.backend.settings)}/{purpose}/{secret}"


def _with_link(call: Call, reply: dict[str, Any], advice: str) -> dict[str, Any]:
    where = "It opens only on the service's own machine, while its HTTP server runs."
    notices = (reply.get("notice"), advice, None if call.backend.settings.public_origins else where)
    return reply | {"minutes_valid": LINK_SECONDS // 60, "notice": " ".join(filter(None, notices))}
