"""Writes the one file of a multipart form to disk as it arrives. Starlette's parser would keep it in /tmp."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect, Request

from deeptutor_mcp.material.reasons import Reason, UnusableFileError
from deeptutor_mcp.material.uploads import MAX_FILE_BYTES

# How much a form may hold besides the file.
FORM_BYTES = 64 * 1024
UPLOAD_SECONDS = 1800
SILENT_SECONDS = 60


@dataclass
class Form:
    """The parser's callbacks, and what they have gathered."""

    filename: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    unwritten: list[bytes] = field(default_factory=list)
    file_bytes: int = 0
    is_whole: bool = False
    _headers: bytes = b""
    _part_name: bytes = b""

    def on_part_begin(self) -> None:
        self._headers = b""

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end].lower()

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end]

    def on_header_end(self) -> None:
        self._headers += b"\n"

    def on_headers_finished(self) -> None:
        line = self._headers.partition(b"content-disposition")[2].partition(b"\n")[0]
        options = parse_options_header(line)[1]
        self._part_name = options.get(b"name", b"")
        if self._part_name == b"file":
            if self.filename is not None:
                raise UnusableFileError(Reason.NOT_ONE_FILE)
            self.filename = options.get(b"filename", b"").decode(errors="replace")[-200:]

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._part_name == b"file":
            self.unwritten.append(data[start:end])
            self.file_bytes += end - start
        else:
            name = self._part_name.decode(errors="replace")
            self.fields[name] = self.fields.get(name, "") + data[start:end].decode(errors="replace")

    def on_end(self) -> None:
        self.is_whole = True


async def receive_file(request: Request, path: Path) -> Form:
    """Write the form's file to `path`, and return the form.

    A form with an `import_id` needs no file: it chooses the columns of an earlier upload.
    """
    if int(request.headers.get("content-length", 0)) > MAX_FILE_BYTES + FORM_BYTES:
        raise UnusableFileError(Reason.TOO_LARGE)
    form = Form()
    boundary = parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")
    if not boundary:
        raise UnusableFileError(Reason.NOT_ONE_FILE)
    try:
        await _read_into(form, request, boundary, path)
    except (FormParserError, ClientDisconnect, TimeoutError):
        raise UnusableFileError(Reason.CUT_OFF) from None
    except OSError:
        raise UnusableFileError(Reason.NO_ROOM) from None
    if not form.is_whole:
        raise UnusableFileError(Reason.CUT_OFF)
    if form.filename is None and "import_id" not in form.fields:
        raise UnusableFileError(Reason.NOT_ONE_FILE)
    return form


async def _read_into(form: Form, request: Request, boundary: bytes, path: Path) -> None:
    callbacks = {name: getattr(form, name) for name in dir(form) if name.startswith("on_")}
    parser = MultipartParser(boundary, callbacks)  # type: ignore[arg-type]
    received = 0
    clock = asyncio.get_running_loop().time
    deadline = clock() + UPLOAD_SECONDS
    with path.open("wb") as file:
        async with asyncio.timeout(SILENT_SECONDS) as timeout:
            async for chunk in request.stream():
                timeout.reschedule(min(deadline, clock() + SILENT_SECONDS))
                received += len(chunk)
                parser.write(chunk)
                if form.file_bytes > MAX_FILE_BYTES:
                    raise UnusableFileError(Reason.TOO_LARGE)
                if received - form.file_bytes > FORM_BYTES:
                    raise UnusableFileError(Reason.NOT_ONE_FILE)
                await asyncio.to_thread(file.writelines, form.unwritten)
                form.unwritten.clear()
