"""The pages behind an upload link and a download link."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.auth.limits import InFlight, RateLimit
from deeptutor_mcp.caller import Caller
from deeptutor_mcp.catalog.call import Call
from deeptutor_mcp.catalog.runner import Runner
from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.formats import Kind
from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.uploads import file_name, temporary_file
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.state.links import Links, Purpose, TransferLink
from deeptutor_mcp.study.service.call import StudyService
from deeptutor_mcp.study.service.exports import export_subject
from deeptutor_mcp.study.service.intake import subject_for
from deeptutor_mcp.study.service.material import (
    FileReceipt,
    FileRequest,
    add_upload,
    finish_table,
    receipts,
)
from deeptutor_mcp.tools import CATALOG
from deeptutor_mcp.web.multipart import receive_file
from deeptutor_mcp.web.pages import failure_page, language_of, page, words_in

VIEWS_PER_MINUTE = 60
# Uploads under way at once. One client may have half of them.
FILES_AT_ONCE = 4
FILES_PER_LINK = 20
EXPORT_SECONDS = 300

_TOOLS = {"upload": "add_material", "download": "export_cards"}
_KINDS: dict[str, Kind] = {"cards": "cards", "document": "document"}
_MEDIA_TYPES = {"csv": "text/csv", "apkg": "application/octet-stream"}
_STATUSES = {Reason.TOO_LARGE: 413, Reason.NO_ROOM: 507, Reason.LINK_USED_UP: 429}
# Why a choice of columns was refused, by the argument that the error names.
_REASON_BY_FIELD = {"columns": Reason.WRONG_COLUMNS, "import_id": Reason.CHOSEN_ALREADY}


class FilePages:
    def __init__(self, settings: Settings, runner: Runner) -> None:
        self._settings = settings
        self._runner = runner
        self._directory = Directory(settings)
        self._links = Links(settings.state_dir)
        self._views = RateLimit(settings.rate_limit and VIEWS_PER_MINUTE, "This page was opened too often.")
        self._in_flight = InFlight(FILES_AT_ONCE)

    async def upload(self, request: Request) -> Response:
        # A program such as curl gets the receipt as the answer to its post.
        if request.method == "POST" and "text/html" in request.headers.get("accept", ""):
            return await self._redirect_after_post(request)
        link, caller = self._link_and_caller("upload", request)
        try:
            refusal = await self._take_post(request, link, caller) if request.method == "POST" else None
            return await self._upload_page(request, link, caller, refusal)
        except ToolError as error:
            return failure_page(request, error)

    async def download(self, request: Request) -> Response:
        link, caller = self._link_and_caller("download", request)
        subject = link.details["subject"]
        file_format = link.details["format"]
        work = partial(export_subject, name=subject, subject_id=link.details["subject_id"], format=file_format)
        try:
            with self._in_flight.place_for(caller.name):
                export = await self._runner.run_for(caller, "export_cards", work, EXPORT_SECONDS)
        except ToolError as error:
            return failure_page(request, error)
        name = quote(file_name(subject, f".{file_format}"), safe="")
        headers = {
            "Content-Disposition": f"attachment; filename=cards.{file_format}; filename*=UTF-8''{name}",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "X-Robots-Tag": "noindex",
        }
        return Response(export.content, headers=headers, media_type=_MEDIA_TYPES[file_format])

    async def _redirect_after_post(self, request: Request) -> Response:
        """Take a browser's post and send the browser back to the page, so that reload and Back never post again."""
        try:
            refusal = await self._take_post(request, *self._link_and_caller("upload", request))
        except HTTPException as error:
            # If the link has ended, the page itself says so.
            refusal = None if error.status_code == 404 else Reason.BUSY
        except ToolError as error:
            refusal = Reason.OUTAGE if error.is_outage else Reason.BROKEN
        address = f"./{quote(request.path_params['secret'], safe='')}"
        if refusal:
            return RedirectResponse(f"{address}?refused={refusal.name}", 303, {"Connection": "close"})
        return RedirectResponse(address, 303)

    async def _upload_page(
        self, request: Request, link: TransferLink, caller: Caller, refusal: Reason | None
    ) -> Response:
        """Show the link's receipts and its form. `refusal` is why this request's post was refused."""
        service = StudyService(await self._runner.checked_call_for(caller))
        added = await receipts(service, link.digest)
        subject = await service.read(partial(subject_for, _wanted_by(link)))
        if not added and link.details["kind"] != "document":
            service.call.runtime.deck_reader.expect_a_file()
        language = language_of(request)
        response = page(
            "upload.html",
            _status_after_post(refusal, added) if request.method == "POST" else 200,
            words=words_in(language),
            reasons={each.name: each.said_in(language) for each in Reason},
            subject=subject,
            kind=link.details["kind"],
            refusal=refusal.name if refusal else request.query_params.get("refused"),
            added=added,
        )
        response.headers["Content-Security-Policy"] += "; form-action 'self'"
        response.headers["Vary"] = "Accept-Language"
        if refusal:
            # The rest of a refused file is not read.
            response.headers["Connection"] = "close"
        return response

    async def _take_post(self, request: Request, link: TransferLink, caller: Caller) -> Reason | None:
        """Take a file, or the choice of columns for a table that was uploaded before. Return the reason if refused."""
        call = await self._runner.checked_call_for(caller)
        added = await receipts(StudyService(call), link.digest)
        # A receipt of the kind "table" still waits for its columns. The link's last file must be able to get them.
        finished_files = sum(each.kind != "table" for each in added)
        if len(added) > FILES_PER_LINK or finished_files >= FILES_PER_LINK:
            return Reason.LINK_USED_UP
        try:
            with self._in_flight.place_for(caller.name):
                if link.details["kind"] != "document":
                    call.runtime.deck_reader.expect_a_file()
                await self._take_form(request, link, added)
        except UnusableFileError as error:
            return error.reason
        except ToolError as error:
            if error.field not in _REASON_BY_FIELD:
                raise
            return _REASON_BY_FIELD[error.field]
        return None

    async def _take_form(self, request: Request, link: TransferLink, added: list[FileReceipt]) -> None:
        async with temporary_file(self._settings.state_dir) as path:
            form = await receive_file(request, path)
            # An upload can take long enough for its client to be revoked.
            caller = self._caller_of("upload", link)
            if form.filename is not None:
                kind = _KINDS.get(form.fields.get("kind", ""), link.details["kind"])
                wanted = replace(_wanted_by(link), kind=kind)
                work = partial(add_upload, wanted=wanted, path=path, name=form.filename)
                await self._runner.run_for(caller, "add_material", work)
            elif any(each.id == form.fields["import_id"] for each in added):
                await self._runner.run_for(caller, "add_material", partial(_take_column_choice, fields=form.fields))
            else:
                raise UnusableFileError(Reason.NOT_KEPT)

    def _link_and_caller(self, purpose: Purpose, request: Request) -> tuple[TransferLink, Caller]:
        link = self._links.find(TransferLink, request.path_params["secret"])
        if link is None or link.purpose != purpose or link.has_expired:
            raise HTTPException(404)
        caller = self._caller_of(purpose, link)
        self._views.count(caller.name)
        return link, caller

    def _caller_of(self, purpose: Purpose, link: TransferLink) -> Caller:
        """The link's client. Raise a 404 if it has lost the tool, or now has another account or workspace."""
        caller = self._directory.caller_named(link.client)
        with suppress(ToolError):
            if caller and CATALOG.allows(caller, _TOOLS[purpose]) and self._runner.call_for(caller).scope == link.scope:
                return caller
        raise HTTPException(404)


def _wanted_by(link: TransferLink) -> FileRequest:
    details = link.details
    return FileRequest(
        details["subject_id"],
        details["subject"],
        details["title"],
        details["kind"],
        link.digest,
        restores_deleted=details.get("restore", False),
        adds_reverses=details.get("reverse", False),
    )


def _status_after_post(refusal: Reason | None, added: list[FileReceipt]) -> int:
    if refusal:
        return _STATUSES.get(refusal, 400)
    # The latest receipt comes first, and has an error `code` if its file could not be added.
    code = getattr(added[0], "code", None) if added else None
    if code is None:
        return 200
    return 400 if code in (Code.INVALID_ARGUMENT, Code.FORBIDDEN) else 503


async def _take_column_choice(call: Call, fields: dict[str, str]) -> None:
    def column(side: str) -> int:
        number = fields.get(side, "")[:3]
        return int(number) if number.isdecimal() else 0

    sides = None
    if fields.get("kind") != "document":
        ticks = {name: name in fields for name in ("has_headings", "skips_sheet", "joins_lines")}
        front = column("front")
        back = column("back")
        # The form suggests an example. If the learner makes that column a side, the cards have no example.
        example = None if column("example") in (0, front, back) else column("example")
        sides = Sides(front, back, example, sheet=fields.get("sheet"), **ticks)
    await finish_table(await StudyService.open(call), fields["import_id"], sides, as_document=sides is None)
