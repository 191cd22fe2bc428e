"""Passes bytes between two ports on loopback: `python relay.py PORT TARGET_PORT`.

It prints each request as `METHOD PATH`, and the size of each piece of an answer as a number.
"""

import asyncio
import contextlib
import re
import sys
from collections.abc import Callable

REQUEST_LINE = re.compile(rb"([A-Z]+ /\S*) HTTP/1\.1\r\n")


def print_request(piece: bytes) -> None:
    request = REQUEST_LINE.match(piece)
    if request:
        print(request[1].decode(), flush=True)


def print_size(piece: bytes) -> None:
    print(len(piece), flush=True)


async def pass_on(source: asyncio.StreamReader, target: asyncio.StreamWriter, report: Callable[[bytes], None]) -> None:
    with contextlib.closing(target), contextlib.suppress(ConnectionError):
        while True:
            piece = await source.read(1 << 20)
            if not piece:
                return
            report(piece)
            target.write(piece)
            await target.drain()


async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    from_server, to_server = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))
    await asyncio.gather(pass_on(from_client, to_server, print_request), pass_on(from_server, to_client, print_size))


async def main() -> None:
    server = await asyncio.start_server(connect, "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


asyncio.run(main())
