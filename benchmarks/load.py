"""Sends prepared requests over kept-alive connections, at a small cost of its own, and checks every answer."""

import asyncio
import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

PROTOCOLS = ("2025-11-25", "2026-07-28")


def request_for(protocol: str, key: str, method: str, **params: Any) -> bytes:
    headers = {
        "Host": "127.0.0.1",
        "Authorization": f"Bearer {key}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": protocol,
    }
    if protocol == PROTOCOLS[-1]:
        headers |= {"Mcp-Method": method} | ({"Mcp-Name": params["name"]} if "name" in params else {})
        envelope = {"protocolVersion": protocol, "clientCapabilities": {}, "clientInfo": {"name": "b", "version": "1"}}
        params["_meta"] = {f"io.modelcontextprotocol/{name}": value for name, value in envelope.items()}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | {"Content-Length": len(body)}).items())
    return f"POST /mcp HTTP/1.1\r\n{lines}\r\n{body}".encode()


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
