"""Answers every request with one recorded reply, as cheaply as it can: `python replay.py FILE PORT`."""

import asyncio
import contextlib
import sys
from pathlib import Path

body = Path(sys.argv[1]).read_bytes()
reply = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(reply)


async def main() -> None:
    await (await asyncio.start_server(answer, "127.0.0.1", int(sys.argv[2]))).serve_forever()


asyncio.run(main())
