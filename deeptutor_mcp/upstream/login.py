"""Stays signed in to DeepTutor as one account."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any

from deeptutor_mcp.errors import Code, SetupError, ToolError
from deeptutor_mcp.upstream.http import Connection, Reply, UnansweredError, refusal

# For this long after a failed sign-in, calls get the same error, so that a wrong password is not sent for each.
RETRY_SIGN_IN_SECONDS = 2
TELL_THE_OWNER = "Tell the owner: "


def sign_in_failed(cause: str) -> ToolError:
    return ToolError(
        Code.DEEPTUTOR_SIGN_IN_FAILED,
        f"The service could not sign in to DeepTutor, and nothing was changed. {TELL_THE_OWNER}{cause}",
    )


async def log_in(connection: Connection, username: str, password: str, fix: str) -> str | None:
    """A fresh token, or None if this DeepTutor has sign-in turned off."""
    try:
        reply = await connection.exchange(
            "POST", "/api/auth/login", {}, json={"username": username, "password": password}
        )
        if reply.status == 401:
            raise sign_in_failed(f"DeepTutor refused the user name or password. {fix}")
        if reply.status == 403:
            raise sign_in_failed("DeepTutor allows no direct sign-in. Check private_login_hosts in its auth.json.")
        if reply.status != 200:
            raise refusal(reply, "POST /api/auth/login")
    except UnansweredError as error:
        # UnansweredError would tell the caller that its write may have happened, but that write was never sent.
        raise ToolError(error.code, error.message) from error
    cookies = (re.match(r'dt_token="?([^";]+)', header) for header in reply.headers.get_list("set-cookie"))
    return next((cookie[1] for cookie in cookies if cookie), None)


class Login:
    """Sends requests with a token. When DeepTutor refuses the token, all waiting requests share one renewal."""

    def __init__(
        self,
        connection: Connection,
        renew: Callable[[str | None], Awaitable[str | None]],
        *,
        has_credentials: bool = True,
    ) -> None:
        """`renew` takes the refused token, and returns a new one.

        With `has_credentials`, a token is fetched before the first request, and not only after a refusal.
        """
        self.connection = connection
        self._signs_in_first = has_credentials
        self._renew = renew
        self.token: str | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._failed_at: float | None = None

    async def exchange(self, method: str, path: str, headers: dict[str, str], **content: Any) -> Reply:
        if self._signs_in_first:
            # No token has been refused yet, so this gets the first one.
            await self.replace(None)
            self._signs_in_first = False
        # A refused request did nothing, so sending it again is safe even for a write. The three tries are at most:
        # with no token, with an expired token that `renew` found in the settings, and after a fresh sign-in.
        for _ in range(3):
            token = self.token
            signed = headers | {"Authorization": f"Bearer {token}"} if token else headers
            reply = await self.connection.exchange(method, path, signed, **content)
            if reply.status != 401:
                return reply
            await self.replace(token)
        raise sign_in_failed("DeepTutor refuses even a fresh token. Its log may say why.")

    async def replace(self, refused: str | None) -> None:
        """Get a new token in place of the refused one, unless another request has already done so."""
        if self.token != refused:
            return
        has_just_failed = self._failed_at is not None and time.monotonic() - self._failed_at < RETRY_SIGN_IN_SECONDS
        if self._renewal is None or (self._renewal.done() and not has_just_failed):
            self._renewal = asyncio.create_task(self._run_renewal(refused))
        await asyncio.shield(self._renewal)

    async def _run_renewal(self, refused: str | None) -> None:
        self._failed_at = None
        try:
            self.token = await self._renew(refused)
        except SetupError as error:
            self._failed_at = time.monotonic()
            raise sign_in_failed(str(error)) from error
        except ToolError as error:
            if error.code is Code.DEEPTUTOR_SIGN_IN_FAILED:
                self._failed_at = time.monotonic()
            raise
