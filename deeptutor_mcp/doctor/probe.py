"""One bounded request to the service, or to whatever answers in its place."""

import asyncio
import ssl
from dataclasses import dataclass
from typing import Any

import httpx

from deeptutor_mcp import __version__
from deeptutor_mcp.upstream.http import Reply

SECONDS = 20
MAX_BYTES = 1024 * 1024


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
    """The message completes "<address> ..."."""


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
