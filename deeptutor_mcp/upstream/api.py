"""DeepTutor's HTTP API, as one tool call sees it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, BinaryIO

from deeptutor_mcp.errors import Code, ToolError, outcome_unknown
from deeptutor_mcp.upstream.http import Condense, Reply, UnansweredError
from deeptutor_mcp.upstream.login import Login
from deeptutor_mcp.upstream.refusals import not_deeptutor, refusal
from deeptutor_mcp.upstream.routes import fill

RouteId = str | int

# The most rows that DeepTutor lists at once.
PAGE = 200
FILE_SECONDS = 600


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
        """A POST that stores nothing."""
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
    try:
        return await read
    except ToolError as error:
        if error.code is Code.NOT_FOUND:
            return None
        raise


async def if_offered(read: Awaitable[Any]) -> Any:
    """The result of a read, or None if a restricted account or another DeepTutor version does not offer it."""
    try:
        return await read
    except ToolError as error:
        if error.code in (Code.FORBIDDEN, Code.DEEPTUTOR_ROUTE_MISSING):
            return None
        raise
