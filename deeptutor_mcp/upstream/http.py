"""One bounded HTTP exchange with DeepTutor, over a shared pool."""

import asyncio
import json
import ssl
from dataclasses import dataclass
from typing import Any

import httpx

from deeptutor_mcp.errors import Code, ToolError

MAX_REPLY_BYTES = 32 * 1024 * 1024
# httpcore scans its whole pool and queue for every request, so the pool is small and callers queue in front of it.
CONNECTIONS = 16


class UnansweredError(ToolError):
    """The request may have reached DeepTutor, but no usable answer came back."""

    def __init__(self, code: Code, cause: str, advice: str) -> None:
        super().__init__(code, f"{cause} {advice}")
        self.cause = cause


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes

    def json(self) -> Any:
        """Raises ValueError unless the body is JSON."""
        try:
            return json.loads(self.body, parse_constant=lambda _: None)
        except RecursionError:
            raise ValueError("nested too deeply") from None


class Connection:
    """Uses httpx's transport without its client, so there is no cookie jar, proxy variable or redirect."""

    def __init__(self, base_url: str, timeout: float) -> None:
        self.base_url = base_url
        self._timeout = timeout
        self._free = asyncio.Semaphore(CONNECTIONS)
        # Loading the system's certificates costs time and memory that plain HTTP has no use for.
        secure = base_url.startswith("https:")
        self._transport = httpx.AsyncHTTPTransport(
            verify=ssl.create_default_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            limits=httpx.Limits(max_connections=CONNECTIONS, keepalive_expiry=4),
            trust_env=False,
        )

    async def exchange(self, method: str, path: str, headers: dict[str, str], **content: Any) -> Reply:
        request = httpx.Request(
            method,
            self.base_url + path,
            headers={"Accept-Encoding": "identity", **headers},
            # Shorter than the whole, so that a host that never connects is known not to have been written to.
            extensions={"timeout": {"connect": min(5, self._timeout / 2)}},
            **content,
        )
        try:
            async with self._free, asyncio.timeout(self._timeout):
                return await self._read(await self._transport.handle_async_request(request))
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            problem = "its TLS certificate is not trusted" if "CERTIFICATE" in str(error) else "no connection"
            raise ToolError(
                Code.DEEPTUTOR_UNREACHABLE,
                f"DeepTutor cannot be reached ({problem}), and nothing was changed. Try again shortly; if it "
                "lasts, the owner should start DeepTutor or check DEEPTUTOR_BASE_URL.",
            ) from error
        except (TimeoutError, httpx.TimeoutException) as error:
            cause = f"DeepTutor did not answer within {self._timeout:g} seconds."
            raise UnansweredError(Code.DEEPTUTOR_TIMEOUT, cause, "Try again shortly.") from error
        except httpx.TransportError as error:
            cause = "The connection to DeepTutor broke."
            raise UnansweredError(Code.DEEPTUTOR_UNREACHABLE, cause, "Try again shortly.") from error

    async def _read(self, response: httpx.Response) -> Reply:
        body = bytearray()
        try:
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise UnansweredError(
                        Code.REPLY_TOO_LARGE,
                        f"DeepTutor's reply is larger than {MAX_REPLY_BYTES >> 20} MiB.",
                        "Ask for less, or have the learner open the item in DeepTutor.",
                    )
        finally:
            await response.aclose()
        return Reply(response.status_code, response.headers, bytes(body))

    async def close(self) -> None:
        await self._transport.aclose()
