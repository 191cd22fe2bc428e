"""Runs under an interpreter that has the 1.x SDK."""

import asyncio
import json
import os
from importlib.metadata import version

import httpx
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


async def main():
    assert version("mcp").startswith("1.")
    async with (
        httpx.AsyncClient(headers={"Authorization": f"Bearer {os.environ['MCP_KEY']}"}, trust_env=False) as http,
        streamable_http_client(os.environ["MCP_URL"], http_client=http) as (incoming, outgoing, _),
        ClientSession(incoming, outgoing) as session,
    ):
        await session.initialize()
        tools = (await session.list_tools()).tools
        created = await session.call_tool("create_notebook", {"name": "From a peer", "confirm": True})
        readings = await session.call_tool("list_reading_materials")
    print(json.dumps([len(tools), created.structuredContent, readings.structuredContent]))


asyncio.run(main())
