"""One bounded HTTP exchange with DeepTutor, and its failures as errors that a model can act on."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic_core import from_json

from deeptutor_mcp.errors import Code, ToolError, invalid
from deeptutor_mcp.program import MANAGE
from deeptutor_mcp.transport import response_to

MAX_REPLY_BYTES = 32 * 1024 * 1024
# For a reply that is condensed as it arrives, and never held whole.
MAX_CONDENSED_BYTES = 256 * 1024 * 1024
MAX_DEPTH = 200
# DeepTutor is one process, so more would only queue there.
CONNECTIONS = 16
# uvicorn, which serves DeepTutor, closes an idle connection after 5 s.
IDLE_SECONDS = 4
# Once all unfinished replies together exceed SHARED_BYTES, a reply over LARGE_BYTES needs a slot to be read further.
SHARED_BYTES = 48 * 1024 * 1024
LARGE_BYTES = 1024 * 1024
LARGE_AT_ONCE = 2

# Takes a successful reply's body piece by piece, and returns a smaller one.
Condense = Callable[[AsyncIterator[bytes]], Awaitable[bytes]]

MAX_DETAIL_CHARS = 400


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
        """The parsed body. It raises ValueError unless that is JSON within MAX_DEPTH."""
        with suppress(ValueError):
            return from_json(self.body, allow_inf_nan=False, cache_strings="keys")
        # pydantic's parser is faster, but refuses the NaN and the halves of surrogate pairs that DeepTutor can send.
        with suppress(RecursionError):
            value = json.loads(self.body, parse_constant=lambda _: None)
            if _depth_of(value) <= MAX_DEPTH:
                return value
        raise ValueError("nested too deeply")


def _depth_of(value: Any) -> int:
    """How many lists and objects lie inside each other at the deepest point."""
    if not isinstance(value, dict | list):
        return 0
    children = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth_of, children), default=0)


class Connection:
    """httpx's transport without a client: no cookie passes between accounts, and no proxy or redirect is followed."""

    def __init__(self, base_url: str, timeout: float, on_contact: Callable[[bool], None] = lambda _: None) -> None:
        """`on_contact` is called with True on a success and False on a refused connection, and otherwise not at all."""
        self.base_url = base_url
        self._on_contact = on_contact
        self._timeout = timeout
        # Requests wait for a slot here. httpx's own queue is slow, since httpx scans all of it for every request.
        self._connection_slots = asyncio.Semaphore(CONNECTIONS)
        self._large_reply_slots = asyncio.Semaphore(LARGE_AT_ONCE)
        self._held_bytes = 0
        self._transport = httpx.AsyncHTTPTransport(
            # Loading the system's certificates costs time and memory that plain HTTP has no use for.
            verify=base_url.startswith("https:") and ssl.create_default_context(),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS),
        )

    async def exchange(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        condense: Condense | None = None,
        seconds: float = 0,
        **content: Any,
    ) -> Reply:
        """Send one request, and return the reply. `seconds` allows it more than the usual timeout."""
        seconds = max(seconds, self._timeout)
        request = httpx.Request(
            method,
            self.base_url + path,
            headers={"Accept-Encoding": "identity", **headers},
            # Connecting times out first, so that we know that a host which never connected has received nothing.
            extensions={"timeout": {"connect": min(5, self._timeout / 2)}},
            **content,
        )
        try:
            async with (
                self._connection_slots,
                asyncio.timeout(seconds),
                response_to(request, self._transport) as response,
            ):
                if response.is_success:
                    self._on_contact(True)
                if condense and response.is_success:
                    return Reply(response.status_code, response.headers, await condense(_chunks_of(response)))
                return Reply(response.status_code, response.headers, await self._body_of(response))
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.LocalProtocolError, UnicodeError) as error:
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                self._on_contact(False)
            # httpx's error is not chained, because for a header that cannot be sent it quotes the token.
            raise _nothing_sent(error) from None
        except TimeoutError as error:
            cause = f"DeepTutor did not answer within {seconds:g} seconds."
            raise UnansweredError(Code.DEEPTUTOR_TIMEOUT, cause, "Try again shortly.") from error
        except (httpx.TransportError, ssl.SSLError) as error:
            cause = "The connection to DeepTutor broke."
            raise UnansweredError(Code.DEEPTUTOR_UNREACHABLE, cause, "Try again shortly.") from error

    async def close(self) -> None:
        await self._transport.aclose()

    async def _body_of(self, response: httpx.Response) -> bytes:
        """Read the whole body, within the limits on one reply and on all replies under way."""
        body = bytearray()
        has_slot = False
        try:
            async with AsyncExitStack() as slot:
                async for chunk in response.aiter_raw():
                    body += chunk
                    self._held_bytes += len(chunk)
                    if len(body) > MAX_REPLY_BYTES:
                        raise _too_large(MAX_REPLY_BYTES)
                    if len(body) > LARGE_BYTES and self._held_bytes > SHARED_BYTES and not has_slot:
                        await slot.enter_async_context(self._large_reply_slots)
                        has_slot = True
            return bytes(body)
        finally:
            self._held_bytes -= len(body)
            # An error's traceback would keep the body in memory.
            body.clear()


async def _chunks_of(response: httpx.Response) -> AsyncIterator[bytes]:
    async for chunk in response.aiter_raw():
        if response.num_bytes_downloaded > MAX_CONDENSED_BYTES:
            raise _too_large(MAX_CONDENSED_BYTES)
        yield chunk


def _too_large(limit: int) -> UnansweredError:
    cause = f"DeepTutor's reply is larger than {limit >> 20} MiB."
    return UnansweredError(Code.REPLY_TOO_LARGE, cause, "Ask for less, or have the learner open the item in DeepTutor.")


def _nothing_sent(error: Exception) -> ToolError:
    problem = "its TLS certificate is not trusted" if "CERTIFICATE_VERIFY_FAILED" in str(error) else "no connection"
    return ToolError(
        Code.DEEPTUTOR_UNREACHABLE,
        f"DeepTutor cannot be reached ({problem}), and nothing was changed. Try again shortly; if it lasts, the owner "
        "should start DeepTutor or check DEEPTUTOR_BASE_URL.",
    )


def not_deeptutor(status: int) -> UnansweredError:
    return UnansweredError(
        Code.DEEPTUTOR_ERROR,
        f"The answer (HTTP {status}) was not DeepTutor's JSON.",
        "Try again; if it lasts, the owner should check that DEEPTUTOR_BASE_URL names DeepTutor's API server.",
    )


def refusal(reply: Reply, route: str) -> ToolError:
    """The error for a reply that is not a success."""
    status = reply.status
    detail, field = _detail_of(reply)
    if status in (502, 503, 504):
        cause = f"DeepTutor is not available (HTTP {status})."
        return UnansweredError(Code.DEEPTUTOR_UNREACHABLE, cause, "Try again shortly.")
    if status >= 500:
        # The detail is an exception's own text, which can hold anything from DeepTutor's settings.
        cause = f"DeepTutor failed with HTTP {status}."
        return UnansweredError(Code.DEEPTUTOR_ERROR, cause, "If it happens again, its log has the reason.")
    if status == 429:
        return ToolError(Code.DEEPTUTOR_ERROR, "DeepTutor is limiting requests. Try again in a minute.")
    if detail is None:
        error = not_deeptutor(status)
        return ToolError(error.code, error.message)
    if status == 405 or (status == 404 and detail == "Not Found"):
        return ToolError(
            Code.DEEPTUTOR_ROUTE_MISSING,
            f"This DeepTutor version has no route {route}. Do without this tool until the owner upgrades DeepTutor.",
        )
    said = detail.rstrip(".") + "."
    if status == 404 and "workspace" in said.lower():
        return ToolError(
            Code.NOT_FOUND,
            f"{said} Leave workspace_id out, or copy it from a row's content_workspace_id. If you sent none, the "
            f"owner should run `{MANAGE} doctor`.",
            "workspace_id",
        )
    if status == 404:
        return ToolError(Code.NOT_FOUND, said)
    if status == 403 and "learning account" in said:
        return ToolError(
            Code.FORBIDDEN,
            "This DeepTutor account has the learner preset, which bars it from notebooks, books, imports and memory. "
            "Do not retry. Courses, paths, questions and readings work; for the rest, DeepTutor's administrator "
            "must give the learner a standard account.",
        )
    if status == 403:
        return ToolError(
            Code.FORBIDDEN,
            f"The DeepTutor account that this connection uses may not do this: {said} Do not retry; DeepTutor's "
            "administrator can change the account's rights.",
        )
    if status == 409:
        return ToolError(Code.CONFLICT, f"{said} Read the current state, then try again.")
    return invalid(field, f"DeepTutor refused the request: {said} Correct the arguments and call again.")


def _detail_of(reply: Reply) -> tuple[str | None, str | None]:
    """FastAPI's `detail` as text, and the field that it blames."""
    field = None
    try:
        detail: Any = reply.json()["detail"]
        if isinstance(detail, list):
            field = ".".join(map(str, detail[0]["loc"][1:]))
            detail = f"{field}: {detail[0]['msg']}"
        elif isinstance(detail, dict):
            detail = detail.get("message") or detail.get("code")
    except (ValueError, LookupError, TypeError):
        return None, None
    return str(detail)[:MAX_DETAIL_CHARS], field
