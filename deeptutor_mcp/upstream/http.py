"""One bounded HTTP exchange with DeepTutor, over a shared pool."""

import asyncio
import json
import ssl
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic_core import from_json

from deeptutor_mcp.errors import Code, ToolError
from deeptutor_mcp.upstream.pool import BrokenError, NotConnectedError, Pool, TooLargeError

MAX_REPLY_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 200
# DeepTutor is one process, so more would only queue there.
CONNECTIONS = 16


class UnansweredError(ToolError):
    """The request may have reached DeepTutor, but no usable answer came back."""

    def __init__(self, code: Code, cause: str, advice: str) -> None:
        super().__init__(code, f"{cause} {advice}")
        self.cause = cause


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx2.Headers
    body: bytes

    def json(self) -> Any:
        """Raises ValueError unless the body is JSON within MAX_DEPTH."""
        with suppress(ValueError):
            return from_json(self.body, allow_inf_nan=False, cache_strings="keys")
        # That parser is faster and has the same limit, but DeepTutor can send NaN and halves of surrogate pairs.
        with suppress(RecursionError):
            if _depth_of(value := json.loads(self.body, parse_constant=lambda _: None)) <= MAX_DEPTH:
                return value
        raise ValueError("nested too deeply")


def _depth_of(value: Any) -> int:
    depth, level = 0, [value]
    while containers := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [child for each in containers for child in (each.values() if isinstance(each, dict) else each)]
    return depth


class Connection:
    def __init__(self, base_url: str, timeout: float) -> None:
        self.base_url = base_url
        self._timeout = timeout
        self._free = asyncio.Semaphore(CONNECTIONS)
        # Connecting gets less than the whole, so that a host that never connects is known not to have been written to.
        self._pool = Pool(base_url, connect_seconds=min(5, timeout / 2), max_body_bytes=MAX_REPLY_BYTES)

    async def exchange(self, method: str, path: str, headers: dict[str, str], **content: Any) -> Reply:
        request = httpx2.Request(
            method, self.base_url + path, headers={"Accept-Encoding": "identity", **headers}, **content
        )
        try:
            async with self._free, asyncio.timeout(self._timeout):
                head, body = await self._pool.send(request)
        except NotConnectedError as error:
            is_untrusted = isinstance(error.__cause__, ssl.SSLCertVerificationError)
            problem = "its TLS certificate is not trusted" if is_untrusted else "no connection"
            raise ToolError(
                Code.DEEPTUTOR_UNREACHABLE,
                f"DeepTutor cannot be reached ({problem}), and nothing was changed. Try again shortly; if it "
                "lasts, the owner should start DeepTutor or check DEEPTUTOR_BASE_URL.",
            ) from error
        except TimeoutError as error:
            cause = f"DeepTutor did not answer within {self._timeout:g} seconds."
            raise UnansweredError(Code.DEEPTUTOR_TIMEOUT, cause, "Try again shortly.") from error
        except BrokenError as error:
            cause = "The connection to DeepTutor broke."
            raise UnansweredError(Code.DEEPTUTOR_UNREACHABLE, cause, "Try again shortly.") from error
        except TooLargeError as error:
            cause = f"DeepTutor's reply is larger than {MAX_REPLY_BYTES >> 20} MiB."
            advice = "Ask for less, or have the learner open the item in DeepTutor."
            raise UnansweredError(Code.REPLY_TOO_LARGE, cause, advice) from error
        return Reply(head.status_code, httpx2.Headers(list(head.headers)), body)

    async def close(self) -> None:
        await self._pool.close()
