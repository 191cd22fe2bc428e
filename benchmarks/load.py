"""Sends prepared requests over kept-alive connections, at a small cost of its own, and checks every answer."""

import asyncio
import contextlib
import re
from collections.abc import Sequence


def send(port: int, requests: Sequence[bytes], total: int, expected: bytes) -> bytes:
    """One connection for each request, all at once, until `total` are answered. Returns the last answer."""
    turns = iter(range(total))

    async def converse(request: bytes) -> bytes:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        body = b""
        with contextlib.closing(writer):
            for _ in turns:
                writer.write(request)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
                assert expected in body, (head, body[:500])
        return body

    async def everyone() -> bytes:
        return max(await asyncio.gather(*map(converse, requests)), key=len)

    return asyncio.run(everyone())
