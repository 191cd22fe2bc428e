"""DeepTutor's HTTP API, for one tool call. Ids are checked, so that none can lead to another route or item."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from deeptutor_mcp.errors import Code, ToolError, invalid, outcome_unknown, shown
from deeptutor_mcp.upstream.http import Condense, Reply, UnansweredError, not_deeptutor, refusal
from deeptutor_mcp.upstream.login import Login

RouteId = str | int

# The most rows that DeepTutor lists at once.
PAGE = 200
FILE_SECONDS = 600

# Words that DeepTutor reads as a route, or as its own index file, where an id belongs.
RESERVED_IDS = {
    "/api/knowledge-bases/{}": {
        "configs",
        "default",
        "embedding-usage",
        "health",
        "kiwix-articles",
        "kiwix-catalog",
        "rag-providers",
        "supported-file-types",
    },
    "/api/notebooks/{}": {"health", "statistics", "actions", "notebooks_index"},
    "/api/mastery-paths/topics/{}": {"index", "draft"},
    "/api/reading/workspaces/{}": {"index"},
    "/api/books/{}": {"health", "estimate-basis", "block-types"},
    "/api/sessions/{}": {"capabilities", "submission-replacement", "search", "recycle-bin"},
}

MAX_FILE_NAME_BYTES = 255
# Under these routes, DeepTutor makes an id into a file's name.
_ROUTES_WITH_FILE_IDS = ("/api/notebooks/", "/api/mastery-paths/")

_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f]")


class Api:
    """Routes are literal templates with `{}` for each id. A query value of None is left out."""

    def __init__(self, login: Login, workspace: str | None = None) -> None:
        self.login = login
        self.workspace = workspace
        self.headers = {"X-DeepTutor-Workspace": workspace} if workspace else {}
        self.began_writing = False

    async def get(self, route: str, /, *ids: RouteId, **query: object) -> Any:
        return _payload(await self._read("GET", route, ids, params=given(**query)))

    async def get_text(self, route: str, /, *ids: RouteId) -> str:
        return (await self.get_bytes(route, *ids)).decode(errors="replace")

    async def get_bytes(self, route: str, /, *ids: RouteId) -> bytes:
        return (await self._read("GET", route, ids)).body

    async def get_condensed(self, route: str, /, *ids: RouteId, condense: Condense, **query: object) -> Any:
        """GET a reply that may be very large, and return what `condense` keeps of it as it arrives."""
        return _payload(await self._read("GET", route, ids, condense=condense, params=given(**query)))

    async def download(self, route: str, /, *ids: RouteId, into: Path) -> None:
        """Write a reply to a file as it arrives, so that it is never held whole."""

        async def write(chunks: AsyncIterator[bytes]) -> bytes:
            with into.open("wb") as file:
                async for chunk in chunks:
                    await asyncio.to_thread(file.write, chunk)
            return b""

        await self._read("GET", route, ids, condense=write, seconds=FILE_SECONDS)

    async def post_form(self, route: str, /, *ids: RouteId, form: dict[str, str]) -> Any:
        return await self._write("POST", route, ids, data=form)

    async def ask(self, route: str, /, *ids: RouteId, body: object) -> Any:
        """Send a POST that stores nothing, and so is safe to send again."""
        return _payload(await self._read("POST", route, ids, json=body))

    async def post(self, route: str, /, *ids: RouteId, body: object) -> Any:
        return await self._write("POST", route, ids, json=body)

    async def upload(self, route: str, /, *ids: RouteId, filename: str, content: bytes) -> Any:
        return await self._write("POST", route, ids, files={"file": (filename, content)})

    async def send_file(
        self,
        route: str,
        /,
        *ids: RouteId,
        field: str,
        filename: str,
        file: BinaryIO,
        form: dict[str, str] | None = None,
    ) -> Any:
        """Upload a file as a stream. The wait is long, as DeepTutor may read all of a document before it answers."""
        return await self._write("POST", route, ids, files={field: (filename, file)}, data=form, seconds=FILE_SECONDS)

    async def put(self, route: str, /, *ids: RouteId, body: object) -> Any:
        return await self._write("PUT", route, ids, json=body)

    async def put_unread(self, route: str, /, *ids: RouteId, body: object) -> None:
        """A PUT whose reply is thrown away, because it may be large and is of no use."""
        await self._write("PUT", route, ids, json=body, condense=_discard)

    async def patch(self, route: str, /, *ids: RouteId, body: object) -> Any:
        return await self._write("PATCH", route, ids, json=body)

    async def delete(self, route: str, /, *ids: RouteId) -> Any:
        return await self._write("DELETE", route, ids)

    async def _read(self, method: str, route: str, ids: tuple[RouteId, ...], **content: Any) -> Reply:
        """Send a request that stores nothing, and send it once more if the connection broke."""
        try:
            return await self._send(method, route, ids, content)
        except UnansweredError as error:
            # A pooled connection may have died while it was idle.
            if error.code is not Code.DEEPTUTOR_UNREACHABLE:
                raise
        return await self._send(method, route, ids, content)

    async def _write(self, method: str, route: str, ids: tuple[RouteId, ...], **content: Any) -> Any:
        """Send a request that stores something, once. With no answer, the error says that the outcome is unknown."""
        self.began_writing = True
        try:
            return _payload(await self._send(method, route, ids, content))
        except UnansweredError as error:
            raise outcome_unknown(error.cause, is_outage=error.is_outage) from error

    async def _send(self, method: str, route: str, ids: tuple[RouteId, ...], content: dict[str, Any]) -> Reply:
        reply = await self.login.exchange(method, fill(route, ids), self.headers, **content)
        if reply.status >= 300:
            raise refusal(reply, f"{method} {route}")
        return reply


async def _discard(chunks: AsyncIterator[bytes]) -> bytes:
    """Read a reply to its end, and return JSON's null in its place."""
    async for _ in chunks:
        pass
    return b"null"


def _payload(reply: Reply) -> Any:
    if reply.status == 204:
        return None
    try:
        return reply.json()
    except ValueError:
        raise not_deeptutor(reply.status) from None


def given(**values: Any) -> dict[str, Any]:
    """The values that are not None."""
    return {name: value for name, value in values.items() if value is not None}


async def paged_through(read: Callable[..., Awaitable[Any]], key: str, most: int) -> Any:
    """Read a listing page by page. Return the first page, with up to about `most` rows gathered under `key`."""
    listing = await read(limit=min(most, PAGE), offset=0)
    for offset in range(PAGE, most, PAGE):
        if len(listing[key]) < offset:
            break
        listing[key] += (await read(limit=PAGE, offset=offset))[key]
    return listing


async def if_found(read: Awaitable[Any]) -> Any:
    """The result of a read, or None if DeepTutor has no such item."""
    return await none_on(read, Code.NOT_FOUND)


async def if_offered(read: Awaitable[Any]) -> Any:
    """The result of a read, or None if a restricted account or another DeepTutor version does not offer it."""
    return await none_on(read, Code.FORBIDDEN, Code.DEEPTUTOR_ROUTE_MISSING)


async def none_on(request: Awaitable[Any], *codes: Code) -> Any:
    """The result of a request, or None if it fails with one of these codes."""
    try:
        return await request
    except ToolError as error:
        if error.code in codes:
            return None
        raise


class FilePath(str):
    """An id in a route that, unlike other ids, may contain slashes."""


def check_id(value: str) -> str:
    # HTTP clients collapse dots even when quoted, and DeepTutor decodes %2F before it routes.
    if not value.strip(". ") or _UNSAFE.search(value):
        raise ValueError("must be an id as DeepTutor gave it: not empty, not dots alone, and with no slash")
    return value


def check_file_path(value: str) -> FilePath:
    try:
        for part in value.split("/"):
            check_id(part)
    except ValueError:
        raise ValueError("must be a file's name as listed, such as notes/week1.md, with no '..' in it") from None
    return FilePath(value)


def check_unreserved(template: str, value: str) -> None:
    """Refuse an id that DeepTutor would read as a route, or that is too long for a file's name."""
    if isinstance(value, FilePath):
        is_too_long = any(len(part.encode()) > MAX_FILE_NAME_BYTES for part in value.split("/"))
    else:
        # DeepTutor adds a suffix, such as .json, so 20 bytes are left for that.
        is_too_long = template.startswith(_ROUTES_WITH_FILE_IDS) and len(value.encode()) > MAX_FILE_NAME_BYTES - 20
    if is_too_long or value.casefold() in RESERVED_IDS.get(template, ()):
        raise ToolError(Code.NOT_FOUND, f"Nothing has the id {shown(value)}.")


def fill(template: str, ids: tuple[str | int, ...]) -> str:
    """The path for a route template, with each id checked and quoted."""
    path, *rest = template.split("{}")
    for value, following in zip(ids, rest, strict=True):
        text = value if isinstance(value, str) else str(value)
        check_unreserved(template, text)
        try:
            if isinstance(value, FilePath):
                check_file_path(text)
            else:
                check_id(text)
        except ValueError as error:
            raise invalid(None, f"{shown(text)} {error}.") from None
        path += quote(text) + following
    return path
