"""The SDK's real client, behind a synchronous face that checks what every reply must satisfy."""

import asyncio
import json
from contextlib import asynccontextmanager, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from deeptutor_mcp.catalog.cleaning import compact
from tests.support.service import NO_TRUST

# The tools that have answered without an error during the present test.
SUCCEEDED = set()


class SyncClient:
    def __init__(self, portal, client):
        self.portal = portal
        self.client = client

    def tools(self):
        return self.portal.call(self.client.list_tools).tools

    def tool_names(self):
        return {tool.name for tool in self.tools()}

    def reply(self, tool, /, **arguments):
        reply = self.portal.call(self.client.call_tool, tool, arguments)
        if not reply.is_error:
            SUCCEEDED.add(tool)
        return reply

    def at_once(self, calls):
        async def gather():
            return await asyncio.gather(*(self.client.call_tool(tool, arguments) for tool, arguments in calls))

        return self.portal.call(gather)

    def call(self, tool, /, **arguments):
        return structured(self.reply(tool, **arguments))["result"]

    def bare(self, tool, /, **arguments):
        """For search and fetch."""
        reply = self.reply(tool, **arguments)
        assert not reply.is_error, reply.content[0].text
        (block,) = reply.content
        assert json.loads(block.text) == reply.structured_content
        assert len(block.text) <= 30_000
        return reply.structured_content

    def write(self, tool, /, **arguments):
        return self.call(tool, confirm=True, **arguments)

    def error(self, tool, /, **arguments):
        return error_of(self.reply(tool, **arguments))

    def pages(self, tool, /, **arguments):
        pages = [structured(self.reply(tool, **arguments))]
        while cursor := pages[-1].get("page", {}).get("next_cursor"):
            pages.append(structured(self.reply(tool, cursor=cursor, **arguments)))
        return pages


def structured(reply):
    assert not reply.is_error, reply.content[0].text
    content = reply.structured_content
    assert len(compact(content)) <= 30_000
    assert [block.text for block in reply.content] == [compact(value) for value in content.values()]
    return content


def error_of(reply):
    assert reply.is_error, reply.content[0].text
    body = json.loads(reply.content[0].text)
    assert body == {"ok": False, "error": body["error"]}
    assert {"code", "message"} <= set(body["error"]) <= {"code", "message", "field"}
    return body["error"]


@contextmanager
def connected(server, **options):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server, **options)) as client:
        yield SyncClient(portal, client)


def over_http(url, key=None, *, headers=None, auth=None, **options):
    @asynccontextmanager
    async def transport():
        sent = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        async with (
            httpx2.AsyncClient(headers=sent, auth=auth, timeout=60, trust_env=False, verify=NO_TRUST) as http,
            streamable_http_client(url, http_client=http) as streams,
        ):
            yield streams

    return connected(transport(), **options)
