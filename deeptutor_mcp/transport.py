"""Sends one request through httpx's bare transport, so that a broken connection is always an httpx error."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import httpx


@asynccontextmanager
async def response_to(request: httpx.Request, transport: httpx.AsyncHTTPTransport) -> AsyncIterator[httpx.Response]:
    try:
        async with aclosing(await transport.handle_async_request(request)) as response:
            yield response
    except AttributeError as error:
        # uvloop drops its socket as soon as the other side resets it, and anyio then asks None for the peer's name.
        if error.name != "getpeername":
            raise
        raise httpx.ReadError("The connection was reset.") from error
