"""Checks the service on this machine, and a key against it. Each request is bounded in time and size."""

import asyncio
import json
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx

from deeptutor_mcp import __version__
from deeptutor_mcp.auth.credential import verified_id
from deeptutor_mcp.auth.directory import Directory
from deeptutor_mcp.doctor.findings import JOURNAL, RESTART, START, DoctorCheck, Finding
from deeptutor_mcp.errors import shown
from deeptutor_mcp.program import MANAGE, RUN_SERVICE
from deeptutor_mcp.settings import Settings
from deeptutor_mcp.upstream.http import Reply
from deeptutor_mcp.upstream.local import exposed_address

SERVICE = DoctorCheck("service")
KEY = DoctorCheck("key")

# How long a probe and a tool call may take, and how much of an answer is read.
SECONDS = 20
CALL_SECONDS = 60
MAX_BYTES = 1024 * 1024
# Cheap reads that need no id. The first that the key may use is called.
READS = {
    "list_courses": {},
    "list_mastery_paths": {},
    "list_knowledge_bases": {},
    "list_notebooks": {},
    "list_books": {},
    "list_reading_materials": {},
    "list_question_entries": {"limit": 1},
    "practice_queue": {"limit": 1},
    "list_deeptutor_sessions": {"limit": 1},
    "get_due_cards": {"limit": 1},
    "deeptutor_status": {},
}


@dataclass(frozen=True)
class ProbeReply(Reply):
    def at(self, *path: str | int) -> Any:
        """Return the part of the JSON body at that path, or None."""
        try:
            value = self.json()
            for step in path:
                value = value[step]
        except (ValueError, LookupError, TypeError):
            return None
        return value

    def is_our_error(self, status: int) -> bool:
        """Return whether the service itself refused with this status, and not a proxy or another program."""
        return self.status == status and self.at("ok") is False and bool(self.at("error", "code"))

    @property
    def offers_oauth(self) -> bool:
        return "resource_metadata=" in self.headers.get("www-authenticate", "")


class NoAnswerError(Exception):
    """A request got no reply. The message is written to follow an address, as in "takes no connection"."""


async def ask(url: str, body: object = None, headers: dict[str, str] | None = None, seconds: float = 0) -> ProbeReply:
    """Send a GET, or with a body a POST. Redirects are not followed, since MCP clients do not follow them."""
    seconds = seconds or SECONDS
    sent = {"User-Agent": f"deeptutor-mcp/{__version__}", "Accept-Encoding": "identity"} | (headers or {})
    # Trust the system's certificates, as the TLS check does.
    trust = url.startswith("https:") and ssl.create_default_context()
    try:
        async with (
            asyncio.timeout(seconds),
            httpx.AsyncClient(verify=trust, trust_env=False, timeout=None) as client,
            client.stream("GET" if body is None else "POST", url, json=body, headers=sent) as response,
        ):
            content = b""
            async for chunk in response.aiter_raw():
                content += chunk
                if len(content) > MAX_BYTES:
                    break
            return ProbeReply(response.status_code, response.headers, content)
    except TimeoutError:
        raise NoAnswerError(f"gave no answer in {seconds:g} s") from None
    except httpx.ConnectError:
        raise NoAnswerError("takes no connection") from None
    except (httpx.HTTPError, OSError):
        raise NoAnswerError("broke the connection") from None


def rpc(method: str, **params: object) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


async def check_local(settings: Settings) -> list[Finding]:
    url = settings.local_url
    try:
        answer = await ask(f"{url}/mcp", rpc("tools/list"))
        if not answer.is_our_error(401):
            fix = "Set DEEPTUTOR_MCP_LOCAL_URL to the service's address, or move the service: `setup --port`."
            return [SERVICE.fail(f"Another program answers at {url} (HTTP {answer.status}).", fix)]
        hosts = [urlsplit(origin).netloc for origin in settings.public_origins]
        replies = {host: await ask(f"{url}/health", headers={"Host": host}) for host in hosts}
    except NoAnswerError as error:
        fix = f"Start it ({START}, or `{RUN_SERVICE}`). If it stops, read {JOURNAL}."
        return [SERVICE.fail(f"{url} {error}.", fix)]
    outdated = [f"does not accept the name {host}" for host, reply in replies.items() if reply.is_our_error(421)]
    if answer.offers_oauth != settings.oauth:
        outdated.append(f"has OAuth {'on' if answer.offers_oauth else 'off'}")
    if outdated:
        detail = f"The service runs with other settings than these: it {' and '.join(outdated)}."
        return [SERVICE.fail(detail, f"{RESTART}, with this env file.")]
    findings = [SERVICE.ok(f"It answers at {url}, and refuses a request with no key.")]
    exposed = exposed_address(url)
    if exposed:
        detail = f"It listens on {exposed}, where keys cross your network unencrypted."
        findings.append(SERVICE.note(detail, "Start it with `--host 127.0.0.1`, behind the proxy."))
    return findings


async def check_key(settings: Settings, origin: str, key: str) -> Finding:
    """List the tools with the key, and call one that only reads."""
    url = f"{origin}/mcp"
    headers = {"Authorization": f"Bearer {key}"} | _client_id_for(settings, key)
    try:
        listed = await ask(url, rpc("tools/list"), headers)
        if listed.is_our_error(401) or listed.is_our_error(429):
            return KEY.fail(
                f"The key is refused: {listed.at('error', 'message')}",
                f"`{MANAGE} list` shows the clients, and `rotate NAME` makes a new key. If the key works at the "
                "local URL, the proxy drops the Authorization header.",
            )
        tools = listed.at("result", "tools")
        if not isinstance(tools, list):
            return KEY.fail(f"{url} gave no tool list (HTTP {listed.status}).", f"Read the proxy's log and {JOURNAL}.")
        names = {tool["name"] for tool in tools}
        tool = next((name for name in READS if name in names), None)
        if tool is None:
            return KEY.note(f"The key lists {len(tools)} tools at {url}. None is a plain read, so none was called.")
        called = await ask(url, rpc("tools/call", name=tool, arguments=READS[tool]), headers, CALL_SECONDS)
    except NoAnswerError as error:
        return KEY.fail(f"{url} {error}.", f"Read the proxy's log and {JOURNAL}.")
    if called.at("result", "structuredContent") is not None:
        return KEY.ok(f"The key lists {len(tools)} tools at {url}, and {tool} answers.")
    try:
        reason = json.loads(called.at("result", "content", 0, "text"))["error"]["message"]
    except (ValueError, LookupError, TypeError):
        reason = f"HTTP {called.status}, {shown(called.body.decode(errors='replace'))}"
    return KEY.fail(f"The key lists tools, but {tool} fails: {reason}", f"If all else passed: {RESTART}.")


def _client_id_for(settings: Settings, key: str) -> dict[str, str]:
    """Return the client id header that the key's own client would send beside it."""
    for client in Directory(settings).clients().values():
        is_plain = client.plain_key is not None and client.plain_key.text == key
        is_stored = any(each.id and each.id == verified_id(key) for each in client.live_keys)
        if (is_plain or is_stored) and client.credential.client_id:
            return {settings.client_id_header: client.credential.client_id}
    return {}
