"""Writes the one file of a multipart form to disk as it arrives.

Starlette's parser would keep the file in /tmp, which may be memory. It also sets no limit on a file's size, and takes
a form that was cut off for a whole one.
"""

import asyncio
import re
from pathlib import Path
from typing import IO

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


class Form:
    """The parser's callbacks, and what they have gathered."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.filename: str | None = None
        self.fields: dict[str, str] = {}
        self.is_whole = False
        self._headers = b""
        self._part_name = ""

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end]

    on_header_value = on_header_field

    def on_header_end(self) -> None:
        self._headers += b"\n"

    def on_headers_finished(self) -> None:
        disposition = re.search(rb"(?im)^content-disposition(.*)", self._headers)
        options = parse_options_header(disposition[1])[1] if disposition else {}
        self._headers = b""
        self._part_name = options.get(b"name", b"").decode(errors="replace")
        if self._part_name == "file":
            if self.filename is not None:
                raise UnusableFileError(Reason.NOT_ONE_FILE)
            self.filename = options.get(b"filename", b"").decode(errors="replace")[-200:]

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        name = self._part_name
        if name == "file":
            self.file.write(data[start:end])
        else:
            self.fields[name] = self.fields.get(name, "") + data[start:end].decode(errors="replace")

    def on_end(self) -> None:
        self.is_whole = True


async def receive_file(request: Request, path: Path) -> Form:
    """Write the form's file to `path`, and return the form.

    A form with an `import_id` needs no file: it chooses the columns of an earlier upload.
    """
    if int(request.headers.get("content-length", 0)) > MAX_FILE_BYTES + FORM_BYTES:
        raise UnusableFileError(Reason.TOO_LARGE)
    boundary = parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")
    if not boundary:
        raise UnusableFileError(Reason.NOT_ONE_FILE)
    try:
        with path.open("wb") as file:
            form = Form(file)
            await _read_into(form, request, boundary)
    except (FormParserError, ClientDisconnect, TimeoutError):
        raise UnusableFileError(Reason.CUT_OFF) from None
    except OSError:
        raise UnusableFileError(Reason.NO_ROOM) from None
    if not form.is_whole:
        raise UnusableFileError(Reason.CUT_OFF)
    if form.filename is None and "import_id" not in form.fields:
        raise UnusableFileError(Reason.NOT_ONE_FILE)
    return form


async def _read_into(form: Form, request: Request, boundary: bytes) -> None:
    callbacks = {name: getattr(form, name) for name in dir(form) if name.startswith("on_")}
    parser = MultipartParser(boundary, callbacks)  # type: ignore[arg-type]
    received = 0
    async with asyncio.timeout(UPLOAD_SECONDS), asyncio.timeout(SILENT_SECONDS) as silence:
        async for chunk in request.stream():
            silence.reschedule(asyncio.get_running_loop().time() + SILENT_SECONDS)
            received += len(chunk)
            await asyncio.to_thread(parser.write, chunk)
            if form.file.tell() > MAX_FILE_BYTES:
                raise UnusableFileError(Reason.TOO_LARGE)
            if received - form.file.tell() > FORM_BYTES:
                raise UnusableFileError(Reason.NOT_ONE_FILE)
