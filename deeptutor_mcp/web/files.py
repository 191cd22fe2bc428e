"""The pages behind an upload link and a download link."""

import asyncio
import shutil
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.limits import InFlight, RateLimit
from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.errors import ToolError
from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.serving import THE_FILE
from deeptutor_mcp.material.uploads import file_name, new_folder
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.database import StorageError
from deeptutor_mcp.state.transfers import Purpose, TransferLink, Transfers
from deeptutor_mcp.study.ledger.receipts import FileReceipt
from deeptutor_mcp.study.material.add_file import FileRequest
from deeptutor_mcp.study.material.adding import add_upload, go_on_with
from deeptutor_mcp.study.material.exporting import export_subject
from deeptutor_mcp.study.reports.receipts import receipts
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.tools import CATALOG
from deeptutor_mcp.web.multipart import receive_file
from deeptutor_mcp.web.pages import caller_named, failure_page, language_of, page, words_in

VIEWS_PER_MINUTE = 60
# Uploads under way at once. One client may have half of them.
FILES_AT_ONCE = 4
FILES_PER_LINK = 20
EXPORT_SECONDS = 300

_TOOLS = {"upload": "add_material", "download": "export_cards"}
_STATUSES = {Reason.TOO_LARGE: 413, Reason.NO_ROOM: 507, Reason.LINK_USED_UP: 429}


class FilePages:
    def __init__(self, settings: Settings, runner: Runner) -> None:
        self._settings = settings
        self._runner = runner
        self._directory = Directory(settings)
        self._transfers = Transfers(settings.state_dir)
        self._views = RateLimit(settings.rate_limit and VIEWS_PER_MINUTE, "This page was opened too often.")
        self._in_flight = InFlight(FILES_AT_ONCE)

    async def upload(self, request: Request) -> Response:
        link, caller = await self._behind("upload", request)
        refusal = None
        status = 200
        try:
            service = StudyService(await self._runner.checked_call_for(caller))
            added = await receipts(service, link=link.digest)
        except ToolError as error:
            return failure_page(request, error)
        if request.method == "POST":
            try:
                if (
                    sum(each["status"] != "needs_choice" for each in added) >= FILES_PER_LINK
                    or len(added) > FILES_PER_LINK
                ):
                    raise UnusableFileError(Reason.LINK_USED_UP)
                with self._in_flight.place_for(caller.name):
                    await self._take_form(request, link, added)
            except UnusableFileError as error:
                refusal, status = error.reason, _STATUSES.get(error.reason, 400)
            except ToolError as error:
                if error.field != "columns":
                    return failure_page(request, error)
                refusal, status = Reason.WRONG_COLUMNS, 400
            added = await receipts(service, link=link.digest)
            if not refusal and added and "code" in added[0]:
                status = 400 if added[0]["code"] in ("INVALID_ARGUMENT", "FORBIDDEN") else 503
        language = language_of(request)
        response = page(
            "upload.html",
            status,
            words=words_in(language),
            reasons={each.name: each.said_in(language) for each in Reason},
            subject=link.details["subject"],
            kind=link.details["kind"],
            refusal=refusal and refusal.name,
            added=added,
        )
        response.headers["Content-Security-Policy"] += "; form-action 'self'"
        response.headers.update({"Vary": "Accept-Language"} | ({"Connection": "close"} if refusal else {}))
        return response

    async def download(self, request: Request) -> Response:
        link, caller = await self._behind("download", request)
        details = link.details
        work = partial(
            export_subject, name=details["subject"], subject_id=details["subject_id"], format=details["format"]
        )
        try:
            with self._in_flight.place_for(caller.name):
                content = await self._runner.run_for(caller, "export_cards", work, EXPORT_SECONDS)
        except ToolError as error:
            return failure_page(request, error)
        name = quote(file_name(details["subject"], f".{details['format']}"), safe="")
        headers = {
            "Content-Disposition": f"attachment; filename=cards.{details['format']}; filename*=UTF-8''{name}",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "X-Robots-Tag": "noindex",
        }
        return Response(
            content,
            headers=headers,
            media_type="text/csv" if details["format"] == "csv" else "application/octet-stream",
        )

    async def _take_form(self, request: Request, link: TransferLink, added: list[FileReceipt]) -> None:
        path = await asyncio.to_thread(new_folder, self._settings.state_dir) / THE_FILE
        try:
            form = await receive_file(request, path)
            # An upload can take long enough for its client to be revoked.
            caller = self._caller_of("upload", link)
        except BaseException:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise
        if form.filename is None:
            shutil.rmtree(path.parent, ignore_errors=True)
            if any(each["id"] == form.fields["import_id"] for each in added):
                await self._runner.run_for(caller, "add_material", partial(_take_choice, fields=form.fields))
            return
        details = link.details
        kind: Any = form.fields.get("kind") if form.fields.get("kind") in ("cards", "document") else details["kind"]
        wanted = FileRequest(details["subject_id"], details["subject"], details["title"], kind, link.digest)
        try:
            await self._runner.run_for(
                caller, "add_material", partial(add_upload, wanted=wanted, path=path, name=form.filename)
            )
        except ToolError:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise

    async def _behind(self, purpose: Purpose, request: Request) -> tuple[TransferLink, Caller]:
        try:
            link = await asyncio.to_thread(self._transfers.link, purpose, request.path_params["secret"])
        except StorageError:
            raise HTTPException(503) from None
        if link is None:
            raise HTTPException(404)
        caller = self._caller_of(purpose, link)
        self._views.count(caller.name)
        return link, caller

    def _caller_of(self, purpose: Purpose, link: TransferLink) -> Caller:
        """The link's client, if it still has that right over that data."""
        caller = caller_named(link.client, self._directory, self._settings)
        with suppress(ToolError):
            if CATALOG.allows(caller, _TOOLS[purpose]) and self._runner.call_for(caller).scope == link.scope:
                return caller
        raise HTTPException(404)


async def _take_choice(call: Call, fields: dict[str, str]) -> None:
    front, back, example = (
        int(each) if (each := fields.get(name, "")[:3]).isdecimal() else 0 for name in ("front", "back", "example")
    )
    as_document = fields.get("kind") == "document"
    sides = None if as_document else Sides(front, back, example or None, "has_headings" in fields)
    await go_on_with(await StudyService.open(call), fields["import_id"], sides, as_document=as_document)
